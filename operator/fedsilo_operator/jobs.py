"""Reconciles a FederatedJob: starts it, keeps its aggregator there, and clears up after it."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import (
    CLAIM,
    CONFIG_MAP,
    DEPLOYMENT,
    JOB,
    POD,
    SECRET,
    SERVICE,
    SILO,
    Object,
)
from fedsilo.identity.principal import Role
from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.job import Arrangements
from fedsilo.spec.progress import Phase, Progress, QuorumFigures, SiloState
from fedsilo.spec.quorum import Quorum
from fedsilo.spec.settings import AggregatorSettings
from fedsilo.spec.status import JobStatus, now
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.spec.terms import Terms
from fedsilo_operator import children, pods
from fedsilo_operator.diagnosis import STARTING, Obstacle, diagnose, one_line
from fedsilo_operator.follower import News, Target
from fedsilo_operator.reporting import Answers, Pass
from fedsilo_operator.settings import OperatorSettings
from fedsilo_operator.signer import Signer, host_of
from fedsilo_operator.starting import NotYet, choose_members, choose_start, find_earlier
from fedsilo_operator.store import STORE_RETRY, ModelStore

_DATA_FOLDER = Path("/data")
_REASONS = {
    Phase.PENDING: "SupplyingModel",
    Phase.APPROVING: "AwaitingApproval",
    Phase.WAITING: "WaitingForSilos",
}
_UNHAPPY = (Phase.FAILED, Phase.ENDED_EARLY)
_VOLUME_LOST = (
    "The aggregator's volume was deleted, and silos never repeat a step. Create the job anew."
)


class JobPass(Pass[JobStatus]):
    """One look at one job. `target` is then the aggregator to follow, if there is one."""

    def __init__(
        self, api: Api, settings: OperatorSettings, signer: Signer, store: ModelStore, job: Object
    ) -> None:
        super().__init__(api, JOB, job, kinds.job_status(job))
        self.target: Target | None = None
        self._settings = settings
        self._signer = signer
        self._store = store
        self._is_reached = False

    def run(self, news: News | None) -> datetime | None:
        """Returns when to look again, if nothing happens before."""
        due = None
        try:
            if not self.status.phase.is_final:
                due = self._advance(news)
        except NotYet as wait:
            self._stall(wait.obstacle)
            due = now() + STORE_RETRY if wait.obstacle.reason == "StoreFailed" else None
        except ApiError as error:
            if error.is_refusal:
                self._stall(Obstacle("KubernetesRefused", str(error)))
                self._report()
            raise
        # The end is on record before the aggregator that could repeat it is removed.
        self._report()
        return self._clear_up() if self.status.phase.is_final else due

    def _stall(self, obstacle: Obstacle) -> None:
        phase = Phase.WAITING if self.status.charter else Phase.PENDING
        self._change(
            phase=phase, reason=obstacle.reason, message=obstacle.message, seconds_left=None
        )

    def _end(self, phase: Phase, reason: str, message: str) -> None:
        self._change(
            phase=phase,
            reason=reason,
            message=message,
            aggregator=None,
            seconds_left=None,
            completion_time=now(),
        )

    def _part_of_spec[T: BaseModel](self, model: type[T]) -> T:
        names = {field.alias for field in model.model_fields.values()}
        part = {name: value for name, value in self._resource["spec"].items() if name in names}
        return parse(model, part, "The spec")

    def _advance(self, news: News | None) -> datetime | None:
        try:
            arrangements = self._part_of_spec(Arrangements)
        except SpecError as error:
            raise NotYet("InvalidSpec", one_line(error)) from None
        try:
            if self.status.terms is None:
                self._start(arrangements)
            if self.status.terms is None:
                return None
            terms = load_terms(json.loads(self.status.terms), "The spec")
        except SpecError as error:
            # The terms cannot be changed, so there is nothing to wait for.
            self._end(Phase.FAILED, "InvalidSpec", one_line(error))
            return None
        return self._run_aggregator(terms, arrangements, news)

    def _start(self, arrangements: Arrangements) -> None:
        terms = self._part_of_spec(Terms)
        self._change(rounds=terms.rounds)
        if arrangements.suspend:
            self._suspend()
            return
        if earlier := find_earlier(self._api, self._resource, terms):
            # On record, since that job may be deleted as soon as it has failed.
            self._change(start_job_uid=earlier["metadata"]["uid"])
            if not kinds.job_status(earlier).phase.is_final:
                raise NotYet(
                    "WaitingForJob", f"Waiting for the job {terms.model.start_from} to end."
                )
        start = choose_start(self._store, self._resource, terms, self.status.start_job_uid)
        members = choose_members(self._api.all(SILO), arrangements.silos.selector, terms)
        quorum = Quorum.of(len(members), terms.secure_sum)
        self._change(
            members=members,
            terms=dump_terms(terms),
            start_model=start,
            start_time=now(),
            quorum=QuorumFigures.model_validate(quorum.summary()),
        )
        # On record before any aggregator exists, so that no crash can change the members.
        self._stall(Obstacle(STARTING, f"Starting with {len(members)} silos. {quorum}"))
        self._report()

    def _suspend(self) -> None:
        self._change(
            phase=Phase.SUSPENDED,
            reason=Phase.SUSPENDED.value,
            message=f"To go on, run: fedctl resume {self._name}",
            aggregator=None,
            seconds_left=None,
            silos=[],
        )

    def _run_aggregator(
        self, terms: Terms, arrangements: Arrangements, news: News | None
    ) -> datetime | None:
        assert self.status.start_time is not None
        address = self._settings.aggregator_address.format(
            service=kinds.child_name(self._resource),
            namespace=self._api.namespace,
            port=pods.GRPC_PORT,
        )
        version = f"{self.status.start_time:%Y%m%d-%H%M%S}-{self._resource['metadata']['uid'][:8]}"
        target = Target(self._name, version, address, self.status.start_model)
        if news is None or news.target != target:
            news = News(target)
        if news.is_over:
            self._mirror(news)
            return None
        claim = self._api.find(CLAIM, kinds.child_name(self._resource))
        if claim is None and self._is_approved:
            self._end(Phase.FAILED, "VolumeLost", _VOLUME_LOST)
            return None
        renewal, deployment = self._provide(terms, arrangements, address, claim)
        if arrangements.suspend:
            self._suspend()
            return renewal
        self._change(aggregator=address)
        found = self._api.all(POD, labelSelector=kinds.owned_by(self._resource))
        if obstacle := diagnose("aggregator", deployment, found):
            self._stall(obstacle)
            return renewal
        self.target = target
        if news.progress:
            self._mirror(news)
        else:
            self._stall(Obstacle("Connecting", "The operator is connecting to the aggregator."))
        return renewal

    def _provide(
        self, terms: Terms, arrangements: Arrangements, address: str, claim: Object | None
    ) -> tuple[datetime, Object]:
        uid, metadata = self._resource["metadata"]["uid"], children.child_metadata(self._resource)
        own = arrangements.coordinator_data if terms.coordinator_set else None
        workload = pods.Workload(
            self._resource,
            "aggregator",
            arrangements.aggregator,
            self._settings.pods,
            data={_DATA_FOLDER: own.claim_name} if own else {},
            ports={"grpc": pods.GRPC_PORT},
        )
        settings = AggregatorSettings(
            uid=uid,
            name=self._name,
            terms=terms,
            offered_terms=self.status.terms,
            members=self.status.members or [],
            state=pods.STATE_FOLDER,
            credentials=pods.SECRET_FOLDER,
            listen=f"[::]:{pods.GRPC_PORT}",
            weights=pods.weights_source(self._settings.pods),
            data=own.source(_DATA_FOLDER) if own else None,
            metrics_port=pods.METRICS_PORT,
        )
        hosts = [host_of(address)]
        renewal = self._signer.ensure_credentials(metadata, Role.AGGREGATOR, uid, hosts)
        service = {
            "selector": workload.selector,
            "ports": [{"name": "grpc", "port": pods.GRPC_PORT, "targetPort": "grpc"}],
        }
        children.ensure(self._api, SERVICE, SERVICE.new(metadata, spec=service))
        workload.ensure_claim(self._api, claim)
        replicas = 0 if arrangements.suspend else 1
        return renewal, workload.ensure_running(self._api, settings, replicas=replicas)

    def _mirror(self, news: News) -> None:
        progress = news.progress
        assert progress is not None
        self._is_reached = True
        figures = {name: getattr(progress, name) for name in Progress.model_fields}
        figures["quorum"] = progress.quorum or self.status.quorum
        self._change(**figures, reason=_REASONS.get(progress.phase, progress.phase.value))
        if news.is_over:
            self._change(model=news.model)
            self._end(progress.phase, progress.phase.value, progress.message)
        elif news.obstacle:
            self._stall(news.obstacle)
        elif progress.phase is Phase.FAILED:
            self._stall(Obstacle("Ending", progress.message))
        elif progress.phase.is_final:
            self._change(phase=Phase.RUNNING, reason="StoringModel", message="Storing the model.")

    def _clear_up(self) -> datetime | None:
        children.remove(self._api, self._resource, DEPLOYMENT, SERVICE, SECRET, CONFIG_MAP)
        # A failed job keeps its volume, for whoever looks into it.
        if self.status.model:
            children.remove(self._api, self._resource, CLAIM)
        ttl = self._resource["spec"].get("ttlSecondsAfterFinished")
        ended = self.status.completion_time
        if ttl is None or ended is None:
            return None
        if (due := ended + timedelta(seconds=ttl)) > now():
            return due
        self._api.delete(JOB, self._resource)
        return None

    def _report(self) -> None:
        warning = self.status.is_held_up or self.status.phase in _UNHAPPY
        self._record(self._answers(), warning=warning)

    @property
    def _is_approved(self) -> bool:
        status = self.status
        was = any((old.type, old.status) == ("Approved", "True") for old in status.conditions)
        return was or status.phase is Phase.RUNNING or status.round > 0

    def _answers(self) -> Answers:
        status = self.status
        undecided = (SiloState.AWAITING_APPROVAL, SiloState.REJECTED)
        held_back = [silo.name for silo in status.silos if silo.state in undecided]
        answers = {
            "Started": status.members is not None,
            "AggregatorReady": self._is_reached and not status.phase.is_final,
            "Approved": self._is_approved,
            "Progressing": status.phase is Phase.RUNNING,
            "Finished": status.phase.is_final,
            "Succeeded": status.phase is Phase.SUCCEEDED,
        }
        messages = {"Approved": f"Not approved by {', '.join(held_back)}." if held_back else ""}
        return {
            kind: (answer, kind if answer else status.reason, messages.get(kind, ""))
            for kind, answer in answers.items()
        }
