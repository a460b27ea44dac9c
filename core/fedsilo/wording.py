"""What several programs share in what they tell people."""

from collections.abc import Sequence

_NAMES_SHOWN = 5


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def printable(text: str) -> str:
    """Another party's words, with no escape code or line break to act on a screen or a log."""
    return "".join(c if c.isprintable() else " " for c in text)
