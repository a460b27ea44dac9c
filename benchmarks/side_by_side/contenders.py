"""Starting each contender on a case, and writing down what was measured."""

import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from side_by_side.case import Case
from side_by_side.stopwatch import Run, Stopwatch

PEERS = Path(__file__).parents[2] / ".peers"


@contextmanager
def new_case(work: str, **fields) -> Iterator[Case]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = 0 if work == "recipe" else probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="b") as folder:
        yield Case(work, folder, port=port, **fields)


def race(name: str, case: Case, most_seconds: float, command=None) -> Run:
    python = sys.executable if name == "fedsilo" else PEERS / name / "bin" / "python"
    is_marking = command is None
    command = command or [python, "-m", f"side_by_side.with_{name}", case.save()]
    run = Stopwatch(case).run(command, most_seconds)
    # NVFlare can report success for a job that it gave up on.
    if is_marking and not run.stopped and len(run.rounds) != case.rounds:
        run.stopped = "failed"
    if run.stopped == "failed":
        print(Path(case.folder, "log").read_text(errors="replace")[-3000:], file=sys.stderr)
    return run
