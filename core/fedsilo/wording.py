"""Phrases that several programs use in what they tell people."""

from collections.abc import Sequence

_NAMES_SHOWN = 5


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
