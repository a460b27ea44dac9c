"""Runs one contender and watches it from outside, so that all are measured alike."""

import ctypes
import os
import re
import select
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import psutil

from side_by_side.case import Case

# A contender is stopped when it leaves the machine less than this.
_RESERVE_BYTES = 1 << 30
_LOOK_SECONDS = 0.5


@dataclass(frozen=True)
class Reading:
    wall: float
    cpu: float
    bytes: int

    def __sub__(self, earlier):
        return Reading(self.wall - earlier.wall, self.cpu - earlier.cpu, self.bytes - earlier.bytes)


@dataclass
class Run:
    began: float
    """By `time.perf_counter`. Readings count from here."""

    whole: Reading | None = None
    marks: list[Reading] = field(default_factory=list)
    coordinator_memory: int = 0
    """The peaks of the process that aggregates and of the one that silos connect to, added."""

    all_memory: int = 0
    """The most by which the machine's available memory fell."""

    stopped: str = ""
    """Why it did not finish."""

    @property
    def rounds(self) -> list[Reading]:
        return [end - start for start, end in pairwise(self.marks)]


class Stopwatch:
    def __init__(self, case: Case):
        self._case = case
        self._bytes: dict[str, int] = {}
        self._peaks: dict[int, int] = {}
        self._family: set[psutil.Process] = set()
        self._most_cpu = 0.0
        self._aggregating: psutil.Process | None = None
        self._inner: set[str] = set()

    def run(self, command, most_seconds: float) -> Run:
        folder = Path(self._case.folder)
        os.mkfifo(folder / "marks")
        marks = os.open(folder / "marks", os.O_RDWR)
        free, self._began = psutil.virtual_memory().available, time.perf_counter()
        run = Run(self._began)
        paths = [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        with (folder / "log").open("w") as log:
            self._process = psutil.Popen(
                command,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": str(folder)},
            )
        # Not every build of Python has os.pidfd_open.
        ended = ctypes.CDLL(None).pidfd_open(self._process.pid, 0)
        try:
            while not run.stopped:
                ready = select.select([marks, ended], [], [], _LOOK_SECONDS)[0]
                reading = self._read()
                if marks in ready:
                    for aggregating, moment in map(bytes.split, os.read(marks, 4096).splitlines()):
                        run.marks.append(replace(reading, wall=float(moment) - run.began))
                        self._note_peak(int(aggregating))
                    run.coordinator_memory = sum(self._peaks.values())
                available = psutil.virtual_memory().available
                run.all_memory = max(run.all_memory, free - available)
                if ended in ready:
                    run.whole, run.stopped = reading, "failed" if self._process.wait() else ""
                    break
                if available < _RESERVE_BYTES:
                    run.stopped = "out of memory"
                elif reading.wall > most_seconds:
                    run.whole, run.stopped = reading, "out of time"
        finally:
            self._end_all()
            os.close(marks)
            os.close(ended)
        return run

    def _read(self) -> Reading:
        wall, cpu = time.perf_counter() - self._began, 0.0
        with suppress(psutil.NoSuchProcess):
            self._family |= {self._process, *self._process.children(recursive=True)}
        for process in list(self._family):
            try:
                # Its own time, and that of the children that it has waited for.
                cpu += sum(process.cpu_times()[:4])
            except psutil.NoSuchProcess:
                self._family.remove(process)
        self._most_cpu = max(self._most_cpu, cpu)
        return Reading(wall, self._most_cpu, self._count_bytes())

    def _count_bytes(self) -> int:
        """TCP's own counters, so TLS and framing are included."""
        if not self._case.port:
            return 0
        for line in self._sockets("--info").splitlines():
            peer, counts = line.split()[4], re.findall(r"bytes_(?:acked|received):(\d+)", line)
            self._bytes[peer] = max(sum(map(int, counts)), self._bytes.get(peer, 0))
        # Flower's aggregating process uses the silos' port too.
        with suppress(psutil.NoSuchProcess):
            for own in self._aggregating.net_connections() if self._aggregating else ():
                self._inner.add(f"{own.laddr.ip}:{own.laddr.port}")
        return sum(count for peer, count in self._bytes.items() if peer not in self._inner)

    def _note_peak(self, aggregating: int) -> None:
        if self._case.port and not self._peaks:
            listening = re.findall(r"pid=(\d+)", self._sockets("--listening", "--processes"))
            self._peaks = dict.fromkeys(map(int, listening), 0)
        for pid in {aggregating, *self._peaks}:
            with suppress(FileNotFoundError, TypeError, psutil.NoSuchProcess):
                self._aggregating = self._aggregating or psutil.Process(aggregating)
                status = Path(f"/proc/{pid}/status").read_text()
                self._peaks[pid] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    def _sockets(self, *options) -> str:
        command = ["ss", "-tnHO", *options, f"sport = :{self._case.port}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def _end_all(self) -> None:
        for process in self._family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(self._family, timeout=10)
