"""Why a pod is not running, in the words of whoever must fix it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fedsilo.cluster.kinds import Object

_MOST_CHARACTERS = 400
_NO_IMAGE = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
_STARTING = {"ContainerCreating", "PodInitializing"}
STARTING = "Starting"


@dataclass(frozen=True)
class Obstacle:
    reason: str
    message: str


def diagnose(what: str, deployment: Object, pods: Sequence[Object]) -> Obstacle | None:
    """Nothing if a pod is ready. `what` names it, as "aggregator" does."""
    live = [
        pod
        for pod in pods
        if not pod["metadata"].get("deletionTimestamp")
        and pod["status"].get("phase") not in ("Failed", "Succeeded")
    ]
    if any(_condition(pod, "Ready", "True") for pod in live):
        return None
    for pod in live:
        if obstacle := _not_running(what, pod) or _unscheduled(what, pod):
            return obstacle
    if refusal := _condition(deployment, "ReplicaFailure", "True"):
        return Obstacle("PodRefused", f"The {what}'s pod was refused: {_short(refusal['message'])}")
    return Obstacle(STARTING, f"The {what} is starting.")


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _unscheduled(what: str, pod: Object) -> Obstacle | None:
    verdict = _condition(pod, "PodScheduled", "False")
    if verdict is None:
        return None
    # What follows is about preemption, and repeats the cause.
    cause = _short(re.split(r" (?:no new claims|preemption:)", verdict.get("message", ""))[0])
    if gpu := re.search(r"Insufficient (\S+/(?:gpu|mig)[\w.-]*\w|\S+/gpu)", cause):
        return Obstacle("NoGpuFree", f"No GPU is free: the {what} waits for {gpu[1]}. {cause}")
    if "volume" in cause.lower():
        return Obstacle("VolumeUnavailable", f"The {what} waits for a volume. {cause}")
    return Obstacle("Unschedulable", f"No node can take the {what}. {cause}")


def _not_running(what: str, pod: Object) -> Obstacle | None:
    for container in pod["status"].get("containerStatuses", []):
        state = container.get("state", {})
        waiting = state.get("waiting", {})
        if waiting.get("reason") in _NO_IMAGE:
            return Obstacle(
                "ImageNotFound",
                f"The image {container['image']} cannot be pulled. "
                "Check the chart's image and imagePullSecrets values.",
            )
        if end := state.get("terminated") or (
            waiting and container.get("lastState", {}).get("terminated")
        ):
            if end.get("reason") == "OOMKilled":
                return Obstacle("OutOfMemory", f"The {what} ran out of memory. Raise its limit.")
            lines = end.get("message", "").strip().splitlines() or [f"exit code {end['exitCode']}"]
            return Obstacle("Crashing", f"The {what} stopped: {_short(lines[-1])}")
        if waiting.get("reason") not in (None, *_STARTING):
            problem = _short(waiting.get("message") or waiting["reason"])
            return Obstacle("CannotStart", f"The {what} cannot start: {problem}")
    return None


def _condition(resource: Object, kind: str, status: str) -> Object | None:
    conditions: list[Object] = resource.get("status", {}).get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


def _short(text: str) -> str:
    return text.strip()[:_MOST_CHARACTERS]
