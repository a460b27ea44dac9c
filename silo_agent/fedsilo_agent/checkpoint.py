"""The state that all silos of a job share, and how a sum moves it on.

Every silo must reach the same bytes, so this is plain IEEE arithmetic in NumPy on the CPU.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from fedsilo.digests import Tensors, digest, tensors_digest
from fedsilo.errors import ReportableError
from fedsilo.files import write_file
from fedsilo.learning.release import model_digest, serialise
from fedsilo.learning.selection import is_best_yet, merit
from fedsilo.secure_sum.codec import Totals
from fedsilo.secure_sum.findings import Findings, pooled_scores
from fedsilo.secure_sum.layout import Encoding
from fedsilo.secure_sum.plan import SPLITS, TRAINING_FIT, Census, Kind, Plan, Step
from fedsilo.spec.base import Typed
from fedsilo.spec.terms import Terms
from fedsilo.v1.secure_sum_pb2 import Outcome


class DamagedCheckpoint(ReportableError):
    def __init__(self) -> None:
        super().__init__("a checkpoint is damaged, or comes from a newer fedsilo")


class Notes(Typed):
    format_version: Literal[1] = 1
    step: int | None = None
    """The last finished one."""

    round: int = 0
    """The round that the current tensors come from."""

    frozen_digest: str
    census: Census
    best_round: int | None = None
    best_merit: float | None = None


@dataclass(frozen=True)
class Checkpoint:
    notes: Notes
    current: Tensors
    """The tensors that rounds change. The frozen ones are known by their digest."""

    best: Tensors = field(default_factory=dict)
    """Those of the best round on validation, if that is an earlier one."""

    @cached_property
    def digest(self) -> bytes:
        return digest(self.notes.model_dump_json(), self._current_digest, tensors_digest(self.best))

    @cached_property
    def _current_digest(self) -> bytes:
        return tensors_digest(self.current)

    @property
    def base(self) -> bytes:
        """What the next attempt is bound to. Before the first step nothing is agreed."""
        return b"" if self.notes.step is None else self.digest

    def plan(self, terms: Terms) -> Plan:
        return Plan(terms, self.notes.census)

    def chosen(self) -> "Checkpoint":
        """With the model that the job ends on."""
        if not self.best:
            return self
        return Checkpoint(self.notes.model_copy(update={"round": self.notes.best_round}), self.best)

    def after(self, terms: Terms, step: Step, totals: Totals) -> tuple["Checkpoint", Outcome]:
        following, findings = self._apply(self.plan(terms), step, totals)
        following = following._noting(step=step.number)
        frozen = bytes.fromhex(self.notes.frozen_digest)
        return following, Outcome(
            step=step.number,
            checkpoint_digest=following.digest,
            model_digest=model_digest(frozen, following._current_digest),
            contributors=totals.contributors,
            findings=findings.model_dump_json(exclude_none=True).encode(),
        )

    def _apply(self, plan: Plan, step: Step, totals: Totals) -> tuple["Checkpoint", Findings]:
        match step.kind:
            case Kind.CENSUS:
                images = {split: totals[split].tolist() for split in SPLITS}
                census = self.notes.census.model_copy(update={"images": images})
                return self._noting(census=census), Findings(census=census)
            case Kind.ROUND:
                loss, accuracy = totals[TRAINING_FIT].tolist()
                findings = Findings(train_loss=loss, train_accuracy=min(accuracy, 1))
                is_best = self.notes.best_round == self.notes.round
                best = self.current if is_best else self.best
                averaged = Checkpoint(self.notes, self._averaged(totals), best)
                return averaged._noting(round=step.round), findings
            case Kind.VALIDATION:
                findings = Findings(scores=pooled_scores(totals, plan, step))
                candidate = merit(findings.scores) if findings.scores else None
                if not is_best_yet(candidate, self.notes.best_merit):
                    return self, findings
                improved = self._noting(best_round=self.notes.round, best_merit=candidate)
                return replace(improved, best={}), findings
            case Kind.TEST:
                return self.chosen(), Findings(scores=pooled_scores(totals, plan, step))
            case Kind.CLOSE:
                return self.chosen(), Findings(model_round=self.chosen().notes.round)

    def _averaged(self, totals: Totals) -> dict[str, NDArray[Any]]:
        averaged = {}
        for trained in self.notes.census.trained:
            before, value = self.current[trained.name], totals[trained.name]
            if trained.encoding is Encoding.CHANGE:
                value = before + value
            if before.dtype.kind != "f":
                value = np.rint(value)
            averaged[trained.name] = np.asarray(value).astype(before.dtype)
        return averaged

    def _noting(self, **changes: object) -> "Checkpoint":
        return replace(self, notes=self.notes.model_copy(update=changes))

    def save(self, path: Path) -> None:
        tensors = {f"current/{name}": value for name, value in self.current.items()}
        tensors |= {f"best/{name}": value for name, value in self.best.items()}
        write_file(path, serialise(tensors, {"fedsilo": self.notes.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        parts: dict[str, dict[str, NDArray[Any]]] = {"current": {}, "best": {}}
        try:
            with safe_open(path, "numpy") as file:
                notes = Notes.model_validate_json(file.metadata()["fedsilo"])
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key)
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise DamagedCheckpoint from None
        return cls(notes, parts["current"], parts["best"])
