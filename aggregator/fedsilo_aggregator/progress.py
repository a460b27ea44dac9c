"""The conductor's state in words and figures, for people."""

from collections.abc import Sequence
from typing import Any

from fedsilo.metrics.scores import main_scores
from fedsilo.secure_sum.charter import Member
from fedsilo.secure_sum.plan import TRAINING_FIT, Kind
from fedsilo.secure_sum.tally import Stage
from fedsilo.spec.progress import Phase, Progress, QuorumFigures, SiloProgress, SiloState
from fedsilo.v1.federation_pb2 import Standing
from fedsilo.wording import listed
from fedsilo_aggregator.conductor import Conductor

_STATES = {
    Standing.STATE_AWAITING_APPROVAL: SiloState.AWAITING_APPROVAL,
    Standing.STATE_QUEUED: SiloState.QUEUED,
    Standing.STATE_READY: SiloState.READY,
    Standing.STATE_BLOCKED: SiloState.BLOCKED,
    Standing.STATE_DONE: SiloState.DONE,
    Standing.STATE_REJECTED: SiloState.REJECTED,
}
_ROUNDS_FOR_ESTIMATE = 5


def describe(conductor: Conductor, now: float) -> Progress:
    record, charter = conductor.record, conductor.charter
    silos = [_silo(conductor, name) for name in conductor.roll.members]
    phase, message = _situation(conductor, silos, now)
    validated = [r.validation for r in record.rounds if r.validation]
    # The first round also pays for the features.
    recent = (record.rounds[1:] or record.rounds)[-_ROUNDS_FOR_ESTIMATE:]
    seconds_left = None
    if recent and phase is Phase.RUNNING:
        rounds_left = conductor.terms.rounds - len(record.rounds)
        seconds_left = round(rounds_left * sum(r.seconds for r in recent) / len(recent))
    return Progress(
        phase=phase,
        message=message,
        round=len(record.rounds),
        rounds=conductor.terms.rounds,
        seconds_left=seconds_left,
        charter=charter.digest.hex() if charter else None,
        quorum=QuorumFigures.model_validate(charter.quorum.summary()) if charter else None,
        train_loss=record.rounds[-1].train_loss if record.rounds else None,
        validation=main_scores(validated[-1] if validated else {}),
        test=main_scores(record.scores or {}),
        needs_start=phase is Phase.PENDING and not conductor.preparing,
        silos=silos,
    )


def _silo(conductor: Conductor, name: str) -> SiloProgress:
    standing, tally = conductor.roll.standings[name], conductor.tally
    state, message = _STATES.get(standing.state, SiloState.PREPARING), standing.message
    if conductor.has_ended and name in conductor.certificate.signatures:
        state, message = SiloState.DONE, ""
    elif not conductor.roll.is_connected(name) and state is not SiloState.REJECTED:
        state, message = SiloState.OFFLINE, ""
    elif state is SiloState.READY and tally:
        if reason := tally.abstained.get(name) or tally.refused.get(name):
            state, message = SiloState.SITTING_OUT, reason
        elif name in conductor.snapshots:
            state = SiloState.CATCHING_UP
        elif tally.stage is Stage.UPLOAD and name in tally.awaited():
            state = SiloState.WORKING
    member = conductor.charter.members[name] if conductor.charter else None
    return SiloProgress(
        name=name,
        state=state,
        message=message,
        fingerprint=member and member.fingerprint,
        images=member and _images(conductor, member),
    )


def _images(conductor: Conductor, member: Member) -> int | None:
    """With privacy a silo keeps its size to itself, and its weight is 1."""
    return None if conductor.terms.privacy else member.weight


def _situation(
    conductor: Conductor, silos: Sequence[SiloProgress], now: float
) -> tuple[Phase, str]:
    record, tally = conductor.record, conductor.tally

    def waiting_for(names: Sequence[str]) -> str:
        awaited = [f"{silo.name} ({silo.state})" for silo in silos if silo.name in names]
        return f"Waiting for {listed(awaited)}."

    if record.failure:
        return Phase.FAILED, record.failure
    if conductor.has_ended:
        kept = f"The model of round {record.model_round} is ready."
        trained = {name for done in record.rounds for name in done.contributors}
        if record.rounds and (missing := sorted(set(conductor.roll.members) - trained)):
            kept += f" It has learnt nothing from {', '.join(missing)}."
        if record.ended_early:
            return Phase.ENDED_EARLY, f"{record.ended_early} {kept}"
        return Phase.SUCCEEDED, kept
    if conductor.supplies is None:
        awaited = f"Waiting for the model of {conductor.terms.model.start_from}."
        return Phase.PENDING, conductor.preparing or awaited
    if conductor.charter is None:
        missing = [name for name in conductor.roll.members if name not in conductor.enlistments]
        return Phase.ENLISTING, waiting_for(missing)
    if record.attempt == 0:
        return Phase.APPROVING, waiting_for(conductor.roll.undecided(now))
    present = conductor.roll.present(now)
    absent = [name for name in conductor.roll.members if name not in present]
    if record.model_owed:
        if present & set(conductor.certificate.signatures):
            return Phase.RUNNING, "Fetching the model."
        return Phase.WAITING, f"No silo is there to send the model. {waiting_for(absent)}"
    if record.model_round is not None:
        return Phase.RUNNING, "The silos are keeping the final model."
    if tally is None:
        return Phase.WAITING, f"Trying again: {conductor.effort.last_failure}."
    if tally.stage is Stage.OPEN and (preparing := conductor.roll.preparing(now)):
        return Phase.WAITING, waiting_for(sorted(preparing))
    step = conductor.step
    if tally.stage is Stage.OPEN and absent and not present & set(tally.awaited()):
        is_only = conductor.plan.awaits_everyone(step)
        why = "No silo should miss the only round." if is_only else "Too few silos are there."
        return Phase.WAITING, f"{why} {waiting_for(absent)}"
    return Phase.RUNNING, {
        Kind.CENSUS: "Counting the images.",
        Kind.ROUND: f"Training round {step.round}.",
        Kind.VALIDATION: f"Validating round {step.round}.",
        Kind.TEST: "Scoring on the test images.",
        Kind.CLOSE: "Agreeing on the final model.",
    }[step.kind]


def result(conductor: Conductor) -> dict[str, Any]:
    """The content of result.json."""
    record, charter, census = conductor.record, conductor.charter, conductor.record.census
    assert charter is not None and census is not None
    summed = census.summed_in(conductor.terms.rounds) if conductor.terms.rounds else ()
    scores = {"federated": record.scores, "start": record.start_scores}
    return {
        "formatVersion": 1,
        "job": conductor.job.name,
        "spec": conductor.terms.model_dump(mode="json"),
        "seed": conductor.terms.training.seed,
        "values": sum(field.size for field in summed if field != TRAINING_FIT),
        "quorum": charter.quorum.summary(),
        "silos": [
            {"name": m.name, "images": _images(conductor, m), "fingerprint": m.fingerprint}
            for m in charter.members.values()
        ],
        "classCounts": dict(zip(conductor.terms.classes, census.images["train"], strict=True)),
        "modelRound": record.model_round,
        "modelDigest": conductor.outcome.model_digest.hex(),
        "endedEarly": record.ended_early,
        "seconds": round(sum(r.seconds for r in record.rounds), 3),
        "rounds": [r.model_dump(mode="json") for r in record.rounds],
        "scores": {name: found for name, found in scores.items() if found},
    }
