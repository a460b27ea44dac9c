"""Holding a job to the hospital's cap and to its own epsilon. No approval overrides either."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from fedsilo.data.sample import Sample
from fedsilo.errors import ReportableError
from fedsilo.privacy.accounting import Budget, Purpose, budget_for, epsilon_of
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.errors import OutOfRange
from fedsilo.spec.settings import AgentSettings
from fedsilo.spec.terms import Terms
from fedsilo.v1.secure_sum_pb2 import Job
from fedsilo_agent.ledger import Entry, Ledger, Marks, marks_of, total_epsilon


class OverCap(ReportableError):
    """The hospital's privacy settings do not allow the job."""


def require_within_cap(settings: AgentSettings, job: Job, terms: Terms) -> None:
    """As far as can be told before the data is read, and so before the silo enlists."""
    if (cap := settings.privacy) is None:
        return
    if terms.privacy is None:
        raise OverCap("This hospital takes part only in jobs that set privacy.")
    if cap.unit == "patient" and terms.privacy.unit != "patient":
        raise OverCap("This hospital requires privacy.unit: patient.")
    if terms.evaluation.validation_share + terms.evaluation.test_share > cap.max_held_out + 1e-9:
        raise OverCap(
            f"This hospital lets a job hold out at most {cap.max_held_out:.0%} of its patients. "
            "Lower evaluation.validationShare or testShare."
        )
    ledger = Ledger(settings.state)
    # A job that is in the ledger already is judged by its entry, once the charter is known.
    if not any(entry.uid == job.uid for entry in ledger.entries()):
        _require_room(settings, _draft(settings, job, terms, ""), marks_of([]))


class Account:
    """A job's place in the ledger. Make it before anything that comes from the images leaves."""

    def __init__(
        self, settings: AgentSettings, charter: Charter, samples: Sequence[Sample]
    ) -> None:
        self._settings = settings
        self._ledger = ledger = Ledger(settings.state)
        require_within_cap(settings, charter.job, charter.terms)
        self._marks = marks_of(samples)
        if entry := ledger.find(charter.digest.hex()):
            self._marks = np.union1d(self._marks, ledger.marks(entry))
        self._entry = entry or _draft(settings, charter.job, charter.terms, charter.digest.hex())
        _require_room(settings, self._entry, self._marks)
        ledger.enter(self._entry, self._marks)

    @property
    def budget(self) -> Budget:
        """As first worked out, whatever a later release would make of the job."""
        return self._entry.planned

    def pay(self, purpose: Purpose) -> None:
        """A sum that is worked out again costs again, and may leave too little for the last."""
        spent = self._entry.spent | {purpose: self._entry.spent.get(purpose, 0) + 1}
        entry = self._entry.model_copy(update={"spent": spent})
        assert entry.privacy is not None
        if any(count > entry.planned[each].count for each, count in spent.items()):
            if epsilon_of(entry.sums(is_open=False), entry.privacy.delta) > entry.privacy.epsilon:
                raise OutOfRange("it has spent the job's epsilon, as it had to repeat a step")
            try:
                _require_room(self._settings, entry, self._marks, is_open=False)
            except OverCap:
                raise OutOfRange("it has reached its cap, as it had to repeat a step") from None
        self._ledger.update(entry)
        self._entry = entry


def path_of(settings: AgentSettings, dataset: str) -> str:
    return str(settings.datasets[dataset].path.resolve())


def _draft(settings: AgentSettings, job: Job, terms: Terms, charter: str) -> Entry:
    return Entry(
        charter=charter,
        uid=job.uid,
        job=job.name,
        joined=datetime.now(UTC),
        dataset=terms.dataset,
        path=path_of(settings, terms.dataset),
        privacy=terms.privacy,
        planned=budget_for(terms) if terms.privacy else {},
    )


def _require_room(
    settings: AgentSettings, entry: Entry, marks: Marks, *, is_open: bool = True
) -> None:
    if (cap := settings.privacy) is None:
        return
    ledger = Ledger(settings.state)
    others = ledger.on_same_data(entry.dataset, entry.path, marks)
    held = [(other, ledger.is_open(other)) for other in others if other.charter != entry.charter]
    total = total_epsilon([*held, (entry, is_open)], cap.unit, cap.delta)
    if total > cap.max_epsilon:
        raise OverCap(
            f"This hospital caps epsilon at {cap.max_epsilon:g} (delta {cap.delta:g}) for all "
            f"jobs on {entry.dataset}, and this one would bring it to {total:.2f}."
        )
