"""Child processes that start quickly and never outlive the command."""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from fedsilo.errors import FedsiloError

PARTS = "fedsilo_cli.simulation.parts"

Tell = Callable[[Any], None]


def warm_up() -> None:
    """Start the process that children are forked from, so that torch is imported once."""
    multiprocessing.set_forkserver_preload([f"{__package__}.preload"])
    # It inherits this, so Ctrl-C reaches only the command, which then ends the rest.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)


@dataclass
class Child:
    name: str
    process: BaseProcess
    log: Path
    pipe: Connection[Any, Any]

    def hear(self) -> Any:
        """Wait for the next thing that the child tells, and raise it if it is an error."""
        try:
            message = self.pipe.recv()
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            why = "was killed, perhaps for memory" if code == -signal.SIGKILL else "stopped"
            raise FedsiloError(f"The process {self.name} {why}. See {self.log}.") from None
        if isinstance(message, FedsiloError):
            raise message
        return message

    def kill(self) -> None:
        """Every part is written to survive this, so there is nothing gentler to wait for."""
        self.process.kill()
        self.process.join()


class Children:
    """Forked from the warm process, or with `are_copies` from this one."""

    def __init__(self, logs: Path, *, are_copies: bool = False) -> None:
        self._context: Any = multiprocessing.get_context("fork" if are_copies else "forkserver")
        self._logs = logs
        self._children: list[Child] = []
        logs.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for child in self._children:
            child.process.kill()
        for child in self._children:
            child.process.join()
            # The pipe closes once the child's own children have followed it.
            while os.read(child.pipe.fileno(), 1 << 16):
                pass

    def start(self, name: str, target: str, *arguments: Any) -> Child:
        """`target` is module:function. It gets the arguments, then a function to tell with."""
        ours, theirs = self._context.Pipe(duplex=False)
        log = self._logs / f"{name}.log"
        process = self._context.Process(
            target=_run, args=(target, arguments, log, theirs), name=name
        )
        process.start()
        theirs.close()
        self._children.append(Child(name, process, log, ours))
        return self._children[-1]


def _run(target: str, arguments: tuple[Any, ...], log: Path, pipe: Connection[Any, Any]) -> None:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        pkgutil.resolve_name(target)(*arguments, pipe.send)
    except (FedsiloError, OSError) as error:
        with suppress(BrokenPipeError):
            pipe.send(FedsiloError(str(error)))
        raise


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)
