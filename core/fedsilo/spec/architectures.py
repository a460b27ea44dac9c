"""The names of timm's architectures, for programs that must not import torch."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# With ^ in place of \n, the search would try every position, and take ten times as long.
_REGISTERED = re.compile(rb"\n@register_model\s+def (\w+)\(")


@cache
def architectures() -> frozenset[str]:
    """Read from the installed timm's source, which takes milliseconds where importing it takes
    seconds and several hundred megabytes."""
    timm = find_spec("timm")
    assert timm is not None and timm.origin is not None
    sources = (Path(timm.origin).parent / "models").glob("*.py")
    return frozenset(
        name.decode() for source in sources for name in _REGISTERED.findall(source.read_bytes())
    )
