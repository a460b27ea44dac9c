"""An append-only log in which each entry holds the hash of the one before it.

Changing or removing an entry breaks the chain. Cutting off the end does not, so the last hash is
worth keeping somewhere else.
"""

import fcntl
import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from fedsilo.errors import FedsiloError

AUDIT_FILE = "audit.jsonl"
FORMAT_VERSION = 1


class AuditLog:
    def __init__(self, folder: Path) -> None:
        self.path = folder / AUDIT_FILE

    def record(self, event: str, **details: object) -> None:
        """On disk when this returns. The agent and `fedctl` may both be writing."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            entry = {
                "formatVersion": FORMAT_VERSION,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "event": event,
                **details,
                "previous": _line_hash(_last_whole_line(file)),
            }
            file.write(json.dumps(entry).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


def _line_hash(line: bytes) -> str:
    """A backup that has been through Windows has other line ends."""
    line = line.rstrip(b"\r\n")
    return hashlib.sha256(line).hexdigest() if line else ""


def verified_entries(path: Path) -> Iterator[dict[str, Any]]:
    """Each entry with its own hash added. Raises at the first that does not follow."""
    previous = ""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                entry = json.loads(line)
                follows = entry["previous"] == previous and {"time", "event"} <= entry.keys()
            except ValueError, KeyError, TypeError, RecursionError:
                follows = False
            if not follows:
                raise FedsiloError(f"{path} was altered: the chain breaks at entry {number}.")
            previous = _line_hash(line)
            yield entry | {"hash": previous}


def _last_whole_line(file: IO[bytes]) -> bytes:
    """Drops the half entry that a crash or a full disk may have left."""
    if not (size := file.seek(0, os.SEEK_END)):
        return b""
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n") + 1
        line = content[content.rfind(b"\n", 0, max(0, end - 1)) + 1 : end]
    if end < size:
        file.truncate(end)
    return line
