"""`fedsilo-operator SETTINGS`."""

import asyncio
import logging

from prometheus_client import REGISTRY

from fedsilo.cluster.api import Api
from fedsilo.monitoring import days_until, serve_metrics
from fedsilo.program import run_program
from fedsilo_operator import metrics
from fedsilo_operator.controller import Controller
from fedsilo_operator.settings import OperatorSettings
from fedsilo_operator.signer import Signer
from fedsilo_operator.store import ModelStore
from fedsilo_operator.store_server import serving_store
from fedsilo_operator.watches import watch

log = logging.getLogger(__name__)


async def serve(settings: OperatorSettings) -> None:
    api = Api.connect(settings.namespace)
    signer = Signer(api, settings)
    store = ModelStore.at(settings.store)
    controller = Controller(api, settings, signer, store)
    REGISTRY.register(controller.inventory)
    metrics.CA_DAYS_LEFT.set_function(
        lambda: days_until(signer.authority.certificate.not_valid_after_utc)
    )
    serve_metrics(settings.metrics_port, "operator", signer.credentials, metrics.ERROR_KINDS)
    async with (
        serving_store(store, settings.store.port),
        controller.desk.open(settings.services, signer.authority),
        asyncio.TaskGroup() as tasks,
    ):
        chores = [
            tasks.create_task(controller.agenda.work()),
            tasks.create_task(controller.keep_resyncing()),
        ]
        log.info("Watching the namespace %s.", settings.namespace)
        # Kopf cancels whatever tasks began after it did, so these must have begun.
        await asyncio.sleep(0)
        await watch(settings, controller.notice)
        for chore in chores:
            chore.cancel()


def main() -> None:
    run_program("Run the operator for one namespace.", OperatorSettings, serve)
