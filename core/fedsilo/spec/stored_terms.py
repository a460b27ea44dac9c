"""Terms as they are offered, signed and stored. They mean the same in every later release."""

import json
from typing import Any

from fedsilo.spec.base import SpecError, parse
from fedsilo.spec.terms import Terms

FORMAT_VERSION = 2

# What version 1 did, and had no field for.
_VERSION_1: dict[str, dict[str, object]] = {
    "model": {"batchNorm": "shared"},
    "training": {"classBalance": False, "augment": [], "views": 1, "schedule": "constant"},
    "evaluation": {"calibrate": False, "everyRounds": 1},
}


def dump_terms(terms: Terms) -> str:
    """Every field is written out, so a default that changes later changes nothing."""
    fields = {"formatVersion": FORMAT_VERSION, **terms.model_dump(mode="json")}
    return json.dumps(fields, separators=(",", ":"))


def load_terms(stored: Any, origin: str) -> Terms:
    """From parsed JSON."""
    if isinstance(stored, dict):
        stored = dict(stored)
        version = stored.pop("formatVersion", 1)
        if version not in (1, FORMAT_VERSION):
            raise SpecError(f"{origin} comes from a newer fedsilo.")
        for section, implied in _VERSION_1.items():
            if version == 1 and isinstance(stored.get(section), dict):
                stored[section] = implied | stored[section]
    return parse(Terms, stored, origin)
