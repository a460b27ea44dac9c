"""Conditions and Events."""

import logging
import time
from collections.abc import Mapping, Sequence

from fedsilo.cluster.api import Api, ApiError
from fedsilo.cluster.kinds import EVENT, Object, name_of
from fedsilo.spec.status import Condition, now
from fedsilo_operator.children import MANAGER, reference

log = logging.getLogger(__name__)

_MOST_CHARACTERS = 1000


def conditions(
    last: Sequence[Condition], answers: Mapping[str, tuple[bool, str, str]]
) -> list[Condition]:
    """`answers` holds whether each is true, the reason and the message."""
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


def announce(api: Api, resource: Object, reason: str, message: str, *, warning: bool) -> None:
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
