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
from fedsilo.learning.release import model_digest
from fedsilo.learning.selection import is_best_yet, merit
from fedsilo.learning.turn import Shared, Turn
from fedsilo.metrics.decision import Decision
from fedsilo.metrics.evaluation import choose_decision
from fedsilo.secure_sum.findings import Findings, final_scores, validation_scores
from fedsilo.secure_sum.plan import OF_START, SPLITS, Census, Kind, Plan, Step
from fedsilo.spec.base import Typed
from fedsilo.spec.terms import Terms
from fedsilo.strategies.base import Strategy, like, prefixed
from fedsilo.tensor_files import save_tensors


class DamagedCheckpoint(ReportableError):
    def __init__(self) -> None:
        super().__init__("a checkpoint is damaged, or comes from a newer fedsilo")


class Notes(Typed):
    format_version: Literal[1, 2] = 2
    step: int | None = None
    """The last finished one."""

    round: int = 0
    """The round that the current tensors come from."""

    frozen_digest: str
    census: Census
    best_round: int | None = None
    best_merit: float | None = None
    decision: Decision | None = None
    """For the best round, or else for the current one if it has been validated."""

    start_decision: Decision = Decision()
    is_chosen: bool = False
    """The current tensors are the final model's."""


@dataclass(frozen=True)
class Checkpoint:
    notes: Notes
    current: Tensors
    """The tensors that rounds change. The frozen ones are known by their digest."""

    best: Tensors = field(default_factory=dict)
    """Those of the best round on validation, if that is an earlier one."""

    state: Tensors = field(default_factory=dict)
    """The strategy's."""

    @cached_property
    def digest(self) -> bytes:
        state = [tensors_digest(self.state)] if self.state else []
        return digest(self._notes_json, self._current_digest, tensors_digest(self.best), *state)

    @cached_property
    def _current_digest(self) -> bytes:
        return tensors_digest(self.current)

    @cached_property
    def _notes_json(self) -> str:
        return self.notes.model_dump_json()

    @property
    def base(self) -> bytes:
        """What the next attempt is bound to. Before the first step nothing is agreed."""
        return b"" if self.notes.step is None else self.digest

    @property
    def model_digest(self) -> bytes:
        return model_digest(bytes.fromhex(self.notes.frozen_digest), self._current_digest)

    @property
    def decision(self) -> Decision:
        return Decision.of(self.notes.census.config)

    def plan(self, terms: Terms) -> Plan:
        return Plan(terms, self.notes.census)

    def turn(self, round_number: int) -> Turn:
        counts = self.notes.census.images["train"]
        return Turn(round_number, Shared(self.current, self.state), counts)

    def chosen(self, strategy: Strategy) -> Checkpoint:
        """With the model that the job ends on, calibrated."""
        notes, model = self.notes, dict(self.best or self.current)
        if notes.is_chosen:
            return self
        decision = notes.start_decision
        if notes.round:
            decision = notes.decision or self._decide(strategy.terms, None)
            for name in strategy.last_layer:
                model[name] = like(model[name], model[name] / np.float64(decision.temperature or 1))
        census = notes.census.model_copy(update={"config": decision.into(notes.census.config)})
        kept = notes.best_round if self.best else notes.round
        return Checkpoint(notes, model)._noting(round=kept, census=census, is_chosen=True)

    def after(self, strategy: Strategy, step: Step, totals: Tensors) -> tuple[Checkpoint, Findings]:
        following, findings = self._apply(strategy, step, totals)
        return following._noting(step=step.number, format_version=2), findings

    def _apply(
        self, strategy: Strategy, step: Step, totals: Tensors
    ) -> tuple[Checkpoint, Findings]:
        terms = strategy.terms
        match step.kind:
            case Kind.CENSUS:
                # Counts with noise may be negative.
                images = {split: totals[split].clip(0).tolist() for split in SPLITS}
                census = self.notes.census.model_copy(update={"images": images})
                return self._noting(census=census), Findings(census=census)
            case Kind.ROUND:
                turn = self.turn(step.round)
                shared = strategy.combine(turn, totals)
                best = self.current if self.notes.best_round == self.notes.round else self.best
                moved = Checkpoint(self.notes, shared.model, best, shared.state)
                decision = self.notes.decision if self.notes.best_round else None
                moved = moved._noting(round=step.round, decision=decision)
                return moved, strategy.findings(turn, totals)
            case Kind.VALIDATION:
                return self._validated(terms, totals)
            case Kind.TEST:
                chosen, start = self.chosen(strategy), None
                if terms.scores_start:
                    start = final_scores(totals, terms, self.notes.start_decision, OF_START)
                scores = final_scores(totals, terms, chosen.decision)
                return chosen, Findings(scores=scores, start_scores=start)
            case Kind.CLOSE:
                notes = (chosen := self.chosen(strategy)).notes
                return chosen, Findings(model_round=notes.round, config=notes.census.config)

    def _validated(self, terms: Terms, totals: Tensors) -> tuple[Checkpoint, Findings]:
        notes, scores = self.notes, validation_scores(totals, terms)
        candidate = merit(scores) if scores else None
        # A silo's own BatchNorm layers belong to the latest round.
        to_beat = None if terms.model.batch_norm == "local" else notes.best_merit
        if is_best_yet(candidate, to_beat):
            decision = self._decide(terms, totals)
            best = self._noting(best_round=notes.round, best_merit=candidate, decision=decision)
            return replace(best, best={}), Findings(scores=scores)
        if notes.best_round is None:
            # Too few patients to choose a round by may still be enough for a threshold.
            return self._noting(decision=self._decide(terms, totals)), Findings(scores=scores)
        patience, since = terms.evaluation.patience, notes.round - notes.best_round
        return self, Findings(scores=scores, has_stalled=bool(patience and since >= patience))

    def _decide(self, terms: Terms, validation: Tensors | None) -> Decision:
        return choose_decision(
            dict(validation) if validation else None,
            terms.classes,
            class_balance=terms.training.class_balance,
            calibrate=terms.evaluation.calibrate,
            target=terms.evaluation.target_sensitivity,
            training_images=None if terms.privacy else self.notes.census.images["train"],
        )

    def _noting(self, **changes: object) -> Checkpoint:
        return replace(self, notes=self.notes.model_copy(update=changes))

    def save(self, path: Path) -> None:
        tensors = prefixed("current/", self.current) | prefixed("best/", self.best)
        tensors |= prefixed("state/", self.state)
        save_tensors(path, tensors, {"fedsilo": self._notes_json})

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        parts: dict[str, dict[str, NDArray[Any]]] = {"current": {}, "best": {}, "state": {}}
        try:
            with safe_open(path, "numpy") as file:
                notes = file.metadata()["fedsilo"]
                for key in file.keys():  # noqa: SIM118
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key)
            checkpoint = cls(Notes.model_validate_json(notes), **parts)
        except SafetensorError, KeyError, TypeError, ValueError:
            raise DamagedCheckpoint from None
        # Silos signed these very bytes, whichever release wrote them.
        checkpoint.__dict__["_notes_json"] = notes
        return checkpoint
