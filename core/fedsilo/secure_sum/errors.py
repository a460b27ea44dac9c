"""The ways in which a sum is turned down."""

from fedsilo.errors import ReportableError


class ProtocolViolation(ReportableError):
    """A peer's message breaks the protocol."""


class BadShare(ProtocolViolation):
    """A silo signed a share that its holder cannot use. Only the holder can tell."""

    def __init__(self, sender: str) -> None:
        super().__init__(f"the share from {sender} does not open")
        self.sender = sender


class OutOfRange(ReportableError):
    """One of our own values cannot be encoded. It is never clipped or wrapped."""
