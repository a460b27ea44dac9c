"""Files that a crash, a full disk or a second program cannot spoil."""

import errno
import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeGuard

from fedsilo.errors import FedsiloError


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedsilo"


def is_present(path: Path) -> bool:
    """Unlike Path.exists, this raises if the disk does not answer, as a network's may not.

    A key or a decision that seemed to be missing would be made anew.
    """
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False
    return True


def is_disk_full(error: BaseException) -> TypeGuard[OSError]:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def replacing(path: Path, *, durable: bool = True, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only once it is whole.

    `durable=False` skips the flush to disk, for what can be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    partial = Path(name)
    try:
        os.close(handle)
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_file(path: Path, content: bytes, *, durable: bool = True, mode: int = 0o600) -> None:
    with replacing(path, durable=durable, mode=mode) as file:
        file.write(content)


def read_pieces(file: IO[bytes], size: int, offset: int = 0) -> Iterator[bytes]:
    """Leaves the file's position alone, so several readers may share it."""
    while piece := os.pread(file.fileno(), size, offset):
        yield piece
        offset += len(piece)


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Claim a private folder for this process. What a killed one left half written is removed."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FedsiloError(f"Another fedsilo process is using {folder}.") from None
        for partial in folder.rglob(".*.partial"):
            partial.unlink(missing_ok=True)
        yield
