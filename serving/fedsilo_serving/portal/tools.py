"""The medical tools, as the portal knows them through the scheduler."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fedsilo.spec.portal import PortalTool
from fedsilo_serving.answers import Reason, Refused, ServedModel
from fedsilo_serving.client import SchedulerClient
from fedsilo_serving.portal.metrics import ANSWER_SECONDS
from fedsilo_serving.portal.refusals import Refusal, missing
from fedsilo_serving.portal.views import INTENDED_USE, Json, answer_content, model_view

# Any other reason is the service's own fault.
_STATUS = {
    Reason.BAD_IMAGE: HTTPStatus.UNPROCESSABLE_ENTITY,
    Reason.TOO_LARGE: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    Reason.BUSY: HTTPStatus.SERVICE_UNAVAILABLE,
    Reason.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Reason.OTHER_VERSION: HTTPStatus.SERVICE_UNAVAILABLE,
}
_RETRY_SECONDS = 5


class Tools:
    def __init__(self, client: SchedulerClient, listed: Mapping[str, PortalTool]) -> None:
        self.listed = listed
        self.models: dict[str, ServedModel] = {}
        # The tools whose replicas all serve that model. In a swap, the other may be the newer.
        self.settled: set[str] = set()
        self.available: set[str] = set()
        self.is_retraining = False
        self._client = client

    async def refresh(self, name: str) -> None:
        try:
            state = (await self._client.tools()).get(name)
            versions = {one.version for one in state.replicas if one.healthy} if state else set()
            if not versions:
                raise Refused(Reason.UNAVAILABLE)
            if self.version(name) not in versions:
                # The scheduler's word is only a hint. This is the container's, and sealed.
                self.models[name] = await self._client.describe(name)
            self.available.add(name)
            (self.settled.add if versions == {self.version(name)} else self.settled.discard)(name)
        except Refused as refusal:
            self.settled.discard(name)
            self.available.discard(name)
            if refusal.reason not in _STATUS:
                raise

    def version(self, name: str) -> str | None:
        return self.models[name].version if name in self.models else None

    def require(self, name: str) -> str:
        if name not in self.listed:
            raise missing("tool")
        return name

    def model(self, name: str) -> ServedModel:
        if self.require(name) not in self.models:
            raise _refusal(Refused(Reason.UNAVAILABLE))
        return self.models[name]

    def settled_model(self, name: str) -> ServedModel:
        model = self.model(name)
        if name not in self.settled:
            raise _refusal(Refused(Reason.UNAVAILABLE, "The model is changing. Try again soon."))
        return model

    async def ask(self, name: str, images: Sequence[bytes], version: str | None = None) -> Json:
        try:
            with ANSWER_SECONDS.labels(self.require(name)).time():
                answer = await self._client.ask(name, images, heat_maps=True, version=version)
        except Refused as refusal:
            raise _refusal(refusal) from None
        if answer.model.version != self.version(name):
            self.settled.discard(name)
        return answer_content(answer)

    def view(self, name: str) -> Json:
        tool, model = self.listed[name], self.models.get(name)
        return {
            "name": name,
            "title": tool.title or name,
            "description": tool.description,
            "intendedUse": INTENDED_USE,
            "available": name in self.available,
            "settled": name in self.settled,
            "retraining": tool.is_retrained and self.is_retraining,
            "model": model and model_view(model),
        }


def _refusal(refused: Refused) -> Refusal:
    status = _STATUS.get(refused.reason, HTTPStatus.BAD_GATEWAY)
    retry = _RETRY_SECONDS if status is HTTPStatus.SERVICE_UNAVAILABLE else None
    return Refusal(status, str(refused), image=refused.image, retry_seconds=retry)
