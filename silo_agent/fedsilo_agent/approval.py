"""The hospital's yes or no to a job. It holds for one charter, so any change voids it."""

from enum import StrEnum
from pathlib import Path

from fedsilo.files import write_file
from fedsilo.secure_sum.charter import Charter
from fedsilo.spec.settings import AgentSettings


class Decision(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"


def decision_on(charter: Charter, settings: AgentSettings) -> Decision:
    """A person's decision takes precedence over the settings."""
    path = _path(charter, settings)
    if path.exists():
        return Decision(path.read_text())
    if settings.approval.every_job or charter.digest.hex() in settings.approval.digests:
        return Decision.APPROVED
    return Decision.PENDING


def decide(charter: Charter, settings: AgentSettings, decision: Decision) -> None:
    write_file(_path(charter, settings), decision.encode())


def _path(charter: Charter, settings: AgentSettings) -> Path:
    return settings.state / "decisions" / charter.digest.hex()
