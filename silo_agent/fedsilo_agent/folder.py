"""One job's files at a silo. Keys and shares are never among them."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal

import numpy as np
import safetensors.numpy
from pydantic import ValidationError
from safetensors import SafetensorError

from fedsilo.digests import Tensors
from fedsilo.files import is_present, write_file
from fedsilo.secure_sum.charter import Charter, decode
from fedsilo.secure_sum.errors import ProtocolViolation
from fedsilo.secure_sum.journal import Journal
from fedsilo.spec.base import Typed
from fedsilo.spec.settings import AgentSettings
from fedsilo.strategies.checkpoint import Checkpoint, DamagedCheckpoint
from fedsilo.strategies.rounds import Memory
from fedsilo.tensor_files import save_tensors
from fedsilo.v1 import secure_sum_pb2 as pb


def cache_of(settings: AgentSettings) -> Path:
    """What jobs share, and what can be made again."""
    return settings.cache or settings.state / "features"


class DataFacts(Typed):
    """About the images that the job uses here."""

    format_version: Literal[1] = 1
    silo: str
    images: int
    patients: int
    """Both count the training side."""

    version: str
    """A digest of the images' content, labels and sides."""


class JobFolder:
    def __init__(self, state: Path, uid: str) -> None:
        self.state = state
        self.path = state / "jobs" / uid
        # These three name files and patients, so they stay here and out of the log.
        self.manifest = self.path / "data.csv"
        self.problems = self.path / "problems.json"
        self.last_error = self.path / "error.txt"
        self.start = self.path / "start.safetensors"
        self.lent = self.path / "lent.safetensors"
        self.lent_images = self.path / "lent"
        self.model = self.path / "model"
        self.own_scores = self.path / "scores.json"
        self._facts = self.path / "facts.json"
        self.checkpoint = self.path / "checkpoint.safetensors"
        # The result of the open step, until a threshold of silos has signed the same.
        self.pending = self.path / "pending.safetensors"
        self._memory = self.path / "memory.safetensors"
        self._charter = self.path / "charter.pb"
        self._journal = self.path / "journal.json"
        self._ended = self.path / "ended"

    @classmethod
    def all(cls, state: Path) -> list[JobFolder]:
        return [cls(state, path.name) for path in sorted(state.glob("jobs/*"))]

    def scratch(self) -> IO[bytes]:
        """A file with no name, which no crash can leave behind."""
        return tempfile.TemporaryFile(dir=self.path)

    def read_facts(self) -> DataFacts | None:
        with suppress(FileNotFoundError, ValidationError):
            return DataFacts.model_validate_json(self._facts.read_bytes())
        return None

    def write_facts(self, facts: DataFacts) -> None:
        """What was worked out from other data is dropped, unless it has left already."""
        self._forget_contributions(but_for=self.read_journal().shared)
        write_file(self._facts, facts.model_dump_json().encode())

    def read_journal(self) -> Journal:
        """A new one if there is none. Its id then tells it from the one in the charter."""
        with suppress(FileNotFoundError, ValidationError):
            return Journal.model_validate_json(self._journal.read_bytes())
        self.write_journal(journal := Journal())
        return journal

    def write_journal(self, journal: Journal) -> None:
        write_file(self._journal, journal.model_dump_json().encode())

    def read_charter(self) -> Charter | None:
        if not is_present(self._charter):
            return None
        return Charter(decode(pb.Charter, self._charter.read_bytes()))

    def keep_charter(self, charter: Charter) -> None:
        """A journal holds only among the same members, so a job has one charter for good."""
        kept = self.read_charter()
        if kept is None:
            write_file(self._charter, charter.message.SerializeToString())
        elif kept.digest != charter.digest:
            raise ProtocolViolation("the job's terms or members have changed; start a new job")

    def read_checkpoint(self, path: Path) -> Checkpoint | None:
        """None if it is missing or damaged, which a peer's snapshot mends."""
        with suppress(FileNotFoundError, DamagedCheckpoint):
            return Checkpoint.load(path)
        return None

    def read_contribution(self, step: int, base: bytes) -> Tensors | None:
        with suppress(FileNotFoundError, SafetensorError):
            return safetensors.numpy.load_file(self._contribution(step, base))
        return None

    def write_contribution(self, step: int, base: bytes, values: Tensors) -> None:
        self._forget_contributions()
        save_tensors(self._contribution(step, base), values)

    def read_memory(self) -> Memory:
        """What the strategy keeps here between rounds. It starts anew if that is lost."""
        with suppress(FileNotFoundError, SafetensorError):
            return safetensors.numpy.load_file(self._memory)
        return {}

    def write_memory(self, memory: Memory) -> None:
        # What a round that blew up leaves behind would spoil every later one.
        if memory and all(np.isfinite(value).all() for value in memory.values()):
            save_tensors(self._memory, memory, {"formatVersion": "1"})

    @property
    def has_ended(self) -> bool:
        return is_present(self._ended)

    def end(self) -> None:
        """Drop what is large. The journal stays, so the job cannot be replayed."""
        write_file(self._ended, b"")
        self._forget_contributions()
        for path in (self.start, self.lent, self.checkpoint, self.pending, self._memory):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.lent_images, ignore_errors=True)

    def _contribution(self, step: int, base: bytes) -> Path:
        return self.path / f"contribution-{step}-{base.hex()}.safetensors"

    def _forget_contributions(self, but_for: int | None = None) -> None:
        for path in self.path.glob("contribution-*"):
            if not path.name.startswith(f"contribution-{but_for}-"):
                path.unlink(missing_ok=True)
