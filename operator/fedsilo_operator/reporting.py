"""A pass over one resource, and how it goes on record: its status, conditions and Events."""

import logging
import time
from collections.abc import Mapping, Sequence

from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import EVENT, Kind, Object, name_of
from fedsilo.spec.service import ServiceStatus
from fedsilo.spec.status import Condition, JobStatus, SiloStatus, now
from fedsilo_operator.children import MANAGER, reference

log = logging.getLogger(__name__)


Answers = Mapping[str, tuple[bool, str, str]]
"""For each condition: whether it is true, the reason and the message."""

_MOST_CHARACTERS = 1000


class Pass[S: (JobStatus, SiloStatus, ServiceStatus)]:
    """`status` changes as the pass goes on. Others see it, and its Events, once it is recorded."""

    def __init__(self, api: Api, kind: Kind, resource: Object, status: S) -> None:
        self.status: S = status
        self._recorded: S = status
        self._api = api
        self._kind = kind
        self._resource = resource
        self._name = name_of(resource)
        self._events: list[tuple[str, str, bool]] = []

    def _change(self, **fields: object) -> None:
        self.status = self.status.model_copy(update=fields)

    def _note(self, reason: str, message: str, *, warning: bool = False) -> None:
        self._events.append((reason, message, warning))

    def _record(self, answers: Answers, *, warning: bool) -> None:
        """Writes only if something changed. A new reason is an Event, and `warning` its type."""
        before = self._recorded
        self._change(
            observed_generation=self._resource["metadata"]["generation"],
            conditions=_conditions(before.conditions, answers),
        )
        if self.status == before:
            return
        self._resource = self._api.swap_status(self._kind, self._resource, self.status)
        self._recorded = self.status
        if self.status.reason != before.reason:
            self._note(self.status.reason, self.status.message, warning=warning)
        while self._events:
            _announce(self._api, self._resource, *self._events.pop(0))


def _conditions(last: Sequence[Condition], answers: Answers) -> list[Condition]:
    since = {(old.type, old.status == "True"): old.last_transition_time for old in last}
    return [
        Condition(
            type=kind,
            status="True" if answer else "False",
            reason=reason,
            message=message,
            last_transition_time=since.get((kind, answer), now()),
        )
        for kind, (answer, reason, message) in answers.items()
    ]


def _announce(api: Api, resource: Object, reason: str, message: str, warning: bool) -> None:
    log.info("%s %s: %s. %s", resource["kind"], name_of(resource), reason, message)
    moment = now().isoformat()
    event = EVENT.new(
        # Timestamps are in whole seconds, so it is the names that keep the order.
        {"name": f"{name_of(resource)}.{time.time_ns():x}"},
        involvedObject=reference(resource) | {"namespace": api.namespace},
        type="Warning" if warning else "Normal",
        reason=reason,
        message=message[:_MOST_CHARACTERS],
        source={"component": MANAGER},
        firstTimestamp=moment,
        lastTimestamp=moment,
        count=1,
    )
    try:
        api.create(EVENT, event)
    except ApiError as error:
        log.warning("The Event was not recorded: %s", error)
