"""Live progress: a bar on a terminal, and a line for each round elsewhere."""

from types import TracebackType
from typing import Self

from rich import progress as bars

from fedsilo.spec.progress import Phase, Progress, SiloState
from fedsilo_cli.output import stderr

_MOST_LINES = 20


class Display:
    def __init__(self) -> None:
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.BarColumn(24),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False),
            console=stderr,
            transient=True,
            refresh_per_second=5,
            disable=not stderr.is_terminal,
        )
        self._task = self._bar.add_task("Starting.", total=None)
        self._round = 0
        self._validation: dict[str, float] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._bar.stop()

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            stderr.print(line, soft_wrap=True)

    def doing(self, what: str, done: int = 0, total: int | None = None) -> None:
        self._bar.update(self._task, description=what, completed=done, total=total)

    def show(self, progress: Progress) -> None:
        working = sum(silo.state is SiloState.WORKING for silo in progress.silos)
        what = progress.message
        if progress.phase in (Phase.ENLISTING, Phase.APPROVING):
            what = "The silos are checking their images and loading the model."
        elif working:
            what += f" Silos at work: {working}."
        self.doing(what, progress.round, progress.rounds)
        for silo in progress.silos:
            if silo.state is SiloState.SITTING_OUT:
                self.say(f"{silo.name} sits out: {silo.message}")
        # The validation of a round comes a step after it.
        if progress.round > self._round and not progress.message.startswith("Validating"):
            self._round = progress.round
            figures = [] if progress.train_loss is None else [f"loss {progress.train_loss:.4f}"]
            is_new, self._validation = progress.validation != self._validation, progress.validation
            if is_new and (balanced := progress.validation.get("balancedAccuracy")) is not None:
                figures.append(f"balanced accuracy on validation {balanced:.1%}")
            if is_new or progress.round % -(-progress.rounds // _MOST_LINES) == 0:
                self.say(
                    f"Round {progress.round}/{progress.rounds}: {', '.join(figures) or 'done'}"
                )
