"""Where the report's lines, ticks and labels go. The templates draw them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedsilo.metrics.scores import Scores
from fedsilo_cli.report import tables

Point = tuple[float, float]
Round = Mapping[str, Any]

# The room around the plot for tick labels and axis titles.
_LEFT, _TOP, _RIGHT, _BOTTOM = 50, 16, 16, 40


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
    lines: dict[str, list[Point]]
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


def learning_curves(histories: Mapping[str, Sequence[Round]], kept: int | None) -> list[Chart]:
    """A chart for each figure that some round recorded."""

    def validation(key: str) -> Callable[[Round], float | None]:
        return lambda entry: (entry.get("validation") or {}).get(key)

    figures: list[tuple[str, Callable[[Round], float | None], Callable[[float], str]]] = [
        ("Training loss", lambda entry: entry.get("trainLoss"), "{:.4g}".format),
        ("Training accuracy", lambda entry: entry.get("trainAccuracy"), _percent_tick),
        ("Validation balanced accuracy", validation("balancedAccuracy"), _percent_tick),
        ("Validation AUC", validation("auc"), "{:.2f}".format),
    ]
    charts = []
    for title, read, label in figures:
        lines = {run: line for run in histories if (line := _line(histories[run], read))}
        if not lines:
            continue
        rounds, values = zip(*(point for line in lines.values() for point in line), strict=True)
        x, y = _round_axis(min(rounds), max(rounds)), _value_axis(values, label)
        guide = ((kept, y.low), (kept, y.high)) if kept and x.low <= kept <= x.high else None
        charts.append(Chart(title, 440, 240, x, y, lines, guide, "kept", most_dots=12))
    return charts


def roc_curves(runs: Mapping[str, Scores]) -> list[Chart]:
    """A chart for each class that has a curve, with a line for each run."""
    ticks = {0.0: "0", 0.5: "0.5", 1.0: "1"}
    x, y = Axis("1 - specificity", 0, 1, ticks), Axis("Sensitivity", 0, 1, ticks)
    charts = []
    for name in next(iter(runs.values()))["perClass"]:
        lines = {
            run: list(zip(curve["fpr"], curve["tpr"], strict=True))
            for run, scores in runs.items()
            if (curve := scores["perClass"][name]["roc"])
        }
        if lines:
            charts.append(Chart(name, 236, 226, x, y, lines, ((0, 0), (1, 1))))
    return charts


def _line(history: Sequence[Round], read: Callable[[Round], float | None]) -> list[Point]:
    values = ((entry["round"], read(entry)) for entry in history)
    return [(at, value) for at, value in values if value is not None and math.isfinite(value)]


def _round_axis(first: float, last: float) -> Axis:
    step = max(1, round(_step(max(1, last - first))))
    ticks = {float(at): str(at) for at in range(0, int(last) + 1, step) if at >= first + step / 2}
    margin = 0.5 if first == last else 0
    return Axis("Round", first - margin, last + margin, {first: f"{first:g}"} | ticks)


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


def _percent_tick(value: float) -> str:
    return tables.percent(value).replace(".0%", "%")
