"""The hospital's yes or no to a job. It holds for one charter, so any change voids it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fedsilo.audit import AuditLog
from fedsilo.files import is_present, write_file
from fedsilo.secure_sum.charter import Charter
from fedsilo.spec.base import Typed
from fedsilo.spec.settings import AgentSettings, Policy
from fedsilo.spec.terms import Evaluation
from fedsilo_agent.folder import DataFacts


class Decision(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


class _Recorded(Typed):
    format_version: Literal[1] = 1
    decision: Decision
    by: str


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    grounds: str
    """Who or what decided, or why the policy does not. For the hospital's eyes only."""


def verdict_on(charter: Charter, facts: DataFacts, settings: AgentSettings) -> Verdict:
    """A person's decision takes precedence over the settings."""
    path, approval = _path(charter, settings), settings.approval
    if is_present(path):
        try:
            recorded = _Recorded.model_validate_json(path.read_bytes())
        except ValidationError:
            # It may have been a no, so the settings must not decide.
            return Verdict(Decision.PENDING, "the recorded decision cannot be read; decide again")
        return Verdict(recorded.decision, f"by {recorded.by}")
    if charter.digest.hex() in approval.digests:
        return Verdict(Decision.APPROVED, "by its digest in the settings")
    if approval.every_job:
        return Verdict(Decision.APPROVED, "by the setting everyJob")
    if approval.policy is None:
        return Verdict(Decision.PENDING, "")
    if breaches := _breaches(approval.policy, charter, facts):
        return Verdict(Decision.PENDING, f"outside the standing policy: {'; '.join(breaches)}")
    return Verdict(Decision.APPROVED, "by the standing policy")


def decide(charter: Charter, settings: AgentSettings, decision: Decision, by: str) -> None:
    AuditLog(settings.state).record(
        decision, job=charter.job.name, charter=charter.digest.hex(), by=by
    )
    recorded = _Recorded(decision=decision, by=by)
    write_file(_path(charter, settings), recorded.model_dump_json().encode())


def _path(charter: Charter, settings: AgentSettings) -> Path:
    return settings.state / "decisions" / f"{charter.digest.hex()}.json"


def _breaches(policy: Policy, charter: Charter, facts: DataFacts) -> list[str]:
    terms, threshold = charter.terms, charter.quorum.threshold
    model, fewest = terms.model.name, terms.evaluation.fewest_patients
    strategy, epochs = terms.strategy, terms.training.local_epochs
    strangers = [
        member.name
        for member in charter.members.values()
        if member.name != facts.silo and member.fingerprint not in policy.peers
    ]
    rules = {
        f"the data set is {terms.dataset}": terms.dataset in policy.datasets,
        f"the model is {model}": not policy.models
        or {model, model.partition(".")[0]} & {*policy.models},
        f"the strategy is {strategy.name}": not terms.rounds or strategy.name in policy.strategies,
        "it starts with the closed form": not strategy.closed_form_start
        or "closed-form" in policy.strategies,
        f"a round has only {epochs:g} epochs": not terms.rounds
        or epochs >= 1
        or "fedsgd" in policy.strategies,
        "it only scores a model": terms.rounds or policy.allow_scoring_only,
        "the coordinator supplies images": policy.allow_supplied_images
        or not charter.message.lent_digest,
        f"the fingerprints of {', '.join(strangers)} are not known": not strangers,
        f"the threshold is {threshold}": threshold >= policy.least_threshold,
        "one or two silos may make up a sum": not terms.secure_sum.allow_few_silos
        or not any(member.kinds for member in charter.members.values()),
        f"it shows scores of {fewest} patients": fewest >= Evaluation().fewest_patients,
        "it releases every round's model": terms.release in ("final", policy.release),
        f"this silo has {facts.patients} training patients": facts.patients
        >= policy.least_patients,
        "the coordinator supplies the starting model": policy.allow_supplied_start
        or not charter.message.start_digest,
    }
    return [breach for breach, holds in rules.items() if not holds]
