"""Where the report's lines, ticks and labels go. The templates draw them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedsilo.metrics.scores import Scores
from fedsilo_cli.report import tables

Point = tuple[float, float]
Lines = dict[str, list[Point]]
# Each run's rounds.
Histories = Mapping[str, Sequence[Mapping[str, Any]]]

# The room around the plot for tick labels and axis titles.
_LEFT, _TOP, _RIGHT, _BOTTOM = 50, 16, 16, 40
_WIDE, _SMALL = (440, 240), (236, 180)
_UNIT_TICKS = {0.0: "0", 0.5: "0.5", 1.0: "1"}
_DIAGONAL = ((0, 0), (1, 1))


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]


@dataclass(frozen=True)
class Chart:
    title: str
    width: int
    height: int
    x: Axis
    y: Axis
    lines: Lines
    guide: tuple[Point, Point] | None
    guide_label: str = ""
    most_dots: int = 0

    def place(self, point: Point) -> Point:
        """From the data's units to the drawing's."""
        across = (point[0] - self.x.low) / (self.x.high - self.x.low)
        down = (self.y.high - point[1]) / (self.y.high - self.y.low)
        return (
            round(_LEFT + across * (self.width - _LEFT - _RIGHT), 1),
            round(_TOP + down * (self.height - _TOP - _BOTTOM), 1),
        )

    def path(self, points: Sequence[Point]) -> str:
        return " ".join(f"{x:g},{y:g}" for x, y in map(self.place, points))

    def dots(self, run: str) -> list[Point]:
        """A line through one point is invisible, so short learning curves get dots."""
        points = self.lines[run]
        return [self.place(point) for point in points] if len(points) <= self.most_dots else []


def learning_curves(histories: Histories, kept: int | None) -> list[Chart]:
    """A chart for each figure that rounds recorded."""
    figures = {
        "Training loss": (("trainLoss",), _plain_tick),
        "Training accuracy": (("trainAccuracy",), _percent_tick),
        "Validation balanced accuracy": (("validation", "balancedAccuracy"), _percent_tick),
        "Validation AUC": (("validation", "auc"), "{:.2f}".format),
    }
    return [
        _over_rounds(title, lines, _value_axis(_heights(lines), label), kept, _WIDE)
        for title, (keys, label) in figures.items()
        if (lines := _lines(histories, *keys))
    ]


def sensitivity_curves(
    histories: Histories, classes: Sequence[str], kept: int | None
) -> list[Chart]:
    y = Axis("", 0, 1, {share: _percent_tick(share) for share in (0.0, 0.5, 1.0)})
    return [
        _over_rounds(name, lines, y, kept, _SMALL)
        for name in classes
        if (lines := _lines(histories, "validation", "perClass", name, "sensitivity"))
    ]


def loss_curves(histories: Histories, kept: int | None) -> list[Chart]:
    entries = (entry for history in histories.values() for entry in history)
    terms = dict.fromkeys(term for entry in entries for term in entry.get("losses") or {})
    return [
        _over_rounds(term, lines, _value_axis([0, *_heights(lines)], _plain_tick), kept, _SMALL)
        for term in terms
        if (lines := _lines(histories, "losses", term))
    ]


def pseudo_label_curves(
    histories: Histories, classes: Sequence[str], kept: int | None
) -> list[Chart]:
    def axis(lines: Lines) -> Axis:
        # Up to 5 at least, so that every tick is a whole number.
        return _value_axis([0, 5, *_heights(lines)], lambda images: f"{images:,.0f}")

    return [
        _over_rounds(name, lines, axis(lines), kept, _SMALL)
        for name in classes
        if (lines := _lines(histories, "pseudoLabels", name))
    ]


def reliability_diagrams(runs: Mapping[str, Scores]) -> list[Chart]:
    x, y = Axis("Probability given", 0, 1, _UNIT_TICKS), Axis("Share right", 0, 1, _UNIT_TICKS)
    charts = []
    for weighing, title in (("observed", "Images as tested"), ("balanced", "Equal classes")):
        lines = {
            run: [(each["confidence"], each["accuracy"]) for each in bins]
            for run, scores in runs.items()
            if (bins := _found(scores, "calibration", weighing, "reliability"))
        }
        if lines:
            charts.append(Chart(title, 236, 226, x, y, lines, _DIAGONAL, most_dots=12))
    return charts


def roc_curves(runs: Mapping[str, Scores]) -> list[Chart]:
    """A chart for each class that has a curve, with a line for each run."""
    x, y = Axis("1 - specificity", 0, 1, _UNIT_TICKS), Axis("Sensitivity", 0, 1, _UNIT_TICKS)
    charts = []
    for name in next(iter(runs.values()))["perClass"]:
        lines = {
            run: list(zip(curve["fpr"], curve["tpr"], strict=True))
            for run, scores in runs.items()
            if (curve := scores["perClass"][name]["roc"])
        }
        if lines:
            charts.append(Chart(name, 236, 226, x, y, lines, _DIAGONAL))
    return charts


def _lines(histories: Histories, *keys: str) -> Lines:
    """Each run's figure under `keys`. Nothing if all are of one round, which makes no curve."""
    lines = {}
    for run, history in histories.items():
        values = ((entry["round"], _found(entry, *keys)) for entry in history)
        if line := [(at, y) for at, y in values if y is not None and math.isfinite(y)]:
            lines[run] = line
    return lines if len({at for line in lines.values() for at, _ in line}) > 1 else {}


def _found(part: Any, *keys: str) -> Any:
    for key in keys:
        part = (part or {}).get(key)
    return part


def _heights(lines: Lines) -> list[float]:
    return [height for line in lines.values() for _, height in line]


def _over_rounds(
    title: str, lines: Lines, y: Axis, kept: int | None, size: tuple[int, int]
) -> Chart:
    rounds = [at for line in lines.values() for at, _ in line]
    x = _round_axis(min(rounds), max(rounds))
    guide = ((kept, y.low), (kept, y.high)) if kept and x.low <= kept <= x.high else None
    return Chart(title, *size, x, y, lines, guide, "kept", most_dots=12)


def _round_axis(first: float, last: float) -> Axis:
    step = max(1, round(_step(max(1, last - first))))
    ticks = {float(at): str(at) for at in range(0, int(last) + 1, step) if at >= first + step / 2}
    return Axis("Round", first, last, {first: f"{first:g}"} | ticks)


def _value_axis(values: Sequence[float], label: Callable[[float], str]) -> Axis:
    # A least span keeps a flat line flat, where zooming in would show its noise as a trend.
    step = _step(max(max(values) - min(values), max(values) / 10, 0.05))
    first, last = math.floor(min(values) / step + 1e-9), math.ceil(max(values) / step - 1e-9)
    if first == last:
        first, last = (first - 1, last) if first else (0, 1)
    ticks = {index * step: label(index * step) for index in range(first, last + 1)}
    return Axis("", first * step, last * step, ticks)


def _step(span: float) -> float:
    """The smallest round step that covers the span in five."""
    unit = 10.0 ** math.floor(math.log10(span / 5))
    return next(unit * times for times in (1, 2, 5, 10) if unit * times * 5 >= span * (1 - 1e-9))


def _plain_tick(value: float) -> str:
    return f"{value:.4g}"


def _percent_tick(value: float) -> str:
    return tables.percent(value).replace(".0%", "%")
