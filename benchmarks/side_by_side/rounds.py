"""Rounds with no training, over each contender's real transport."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import timm
from experiments import figure, print_row, spread
from safetensors.numpy import load_file, save_file

from side_by_side.case import Case, change_of, weight_of
from side_by_side.contenders import new_case, race
from side_by_side.stopwatch import Run

MODELS = ["mobilenetv2_100", "densenet121", "resnet152"]
# Who it is, whether it encrypts, and whether it is handed the model as one flat tensor.
CONTENDERS = {
    "fedsilo": ("fedsilo", True, False),
    "NVFlare, HE": ("nvflare", True, False),
    # It sends its whole TenSEAL context with each tensor, so this is its best case.
    "NVFlare, HE, flat": ("nvflare", True, True),
    "Flower, SecAgg+, flat": ("flower", True, False),  # It flattens the model itself.
    "NVFlare, no encryption": ("nvflare", False, False),
}
# 3 to 100 silos, and then 1 to 100 million values.
SCALES = [("mobilenetv2_100", silos) for silos in (3, 10, 30, 100)] + [
    (model, 3) for model in ("mobilenetv3_small_075", "resnet18", "resnet50", "regnetx_320")
]
# A contender that is further from the true mean than this did not do the work.
_MOST_ERROR = 1e-3


@dataclass
class Measured:
    run: Run
    silos: int
    error: float | None

    def each(self, quantity: str) -> list[float]:
        """The first round warms up."""
        return [getattr(one, quantity) for one in self.run.rounds[1:]]

    def typical(self, quantity: str) -> float:
        return median(self.each(quantity))


def compare(options) -> None:
    print_row(
        *("Model", "Silos", "Contender", "Seconds", "CPU seconds", "MB a silo"),
        *("Coordinator's peak, MB", "All processes' peak, GB", "Largest error"),
        "Times ours: seconds, CPU, bytes, coordinator",
        is_header=True,
    )
    # The fewest values in all uploads together with which each contender has run out of memory.
    too_many = dict.fromkeys(CONTENDERS, math.inf)
    for model in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            state, values = _untrained_state(model, Path(scratch))
            flat = str(Path(scratch, "flat.safetensors"))
            save_file({"all": np.concatenate([v.ravel() for v in load_file(state).values()])}, flat)
            for silos in options.silos:
                ours = None
                for label, (name, encrypted, is_flat) in CONTENDERS.items():
                    if values * silos > too_many[label]:
                        print_row(f"`{model}`", silos, label, "not run: out of memory with less")
                        continue
                    given = flat if is_flat else state
                    measured = _measure(name, model, given, silos, encrypted, options)
                    if measured.run.stopped == "out of memory":
                        too_many[label] = values * silos
                    ours = ours or measured
                    print_row(f"`{model}`", silos, label, *_cells(measured, ours))


def scale(options) -> None:
    print_row(
        *("Silos", "Million values", "Seconds", "CPU seconds", "MB in all", "Seconds a GB"),
        "Coordinator's peak, MB",
        is_header=True,
    )
    for model, silos in SCALES:
        with tempfile.TemporaryDirectory() as scratch:
            state, values = _untrained_state(model, Path(scratch))
            measured = _measure("fedsilo", model, state, silos, True, options)
        if measured.run.stopped:
            print_row(silos, f"{values / 1e6:.1f}", measured.run.stopped)
            continue
        size = measured.typical("bytes")
        print_row(
            *(silos, f"{values / 1e6:.1f}", spread(measured.each("wall"))),
            *(figure(measured.typical("cpu")), figure(size / 1e6)),
            figure(measured.typical("wall") / size * 1e9),
            figure(measured.run.coordinator_memory / 1e6),
        )


def _untrained_state(model: str, folder: Path) -> tuple[str, int]:
    network = timm.create_model(model, num_classes=2)
    for parameter in network.get_classifier().parameters():
        parameter.data.zero_()
    state = {name: v.numpy() for name, v in network.state_dict().items() if v.is_floating_point()}
    save_file(state, path := folder / "state.safetensors")
    return str(path), sum(value.size for value in state.values())


def _measure(name: str, model: str, state: str, silos: int, encrypted: bool, options) -> Measured:
    fields = {"silos": silos, "rounds": 1 + options.repeats, "encrypted": encrypted}
    with new_case("rounds", model=model, state=state, **fields) as case:
        run = race(name, case, options.patience)
        error = None if run.stopped else _largest_error(case)
    if error is not None and not error < _MOST_ERROR:
        run.stopped = f"wrong by {error:.0e}"
    return Measured(run, silos, error)


def _largest_error(case: Case) -> float:
    result, silos, worst = load_file(case.result), range(case.silos), []
    for name, start in load_file(case.state).items():
        changes = sum(np.float64(weight_of(n)) * change_of(n, name, start.shape) for n in silos)
        expected = start + case.rounds * changes / sum(map(weight_of, silos))
        worst.append(np.abs(result[name].reshape(start.shape) - expected).max())
    return float(np.max(worst))


def _cells(measured: Measured, ours: Measured) -> list[str]:
    run = measured.run
    # One that ran out of time may still have finished rounds that count.
    if not measured.each("wall") or run.stopped not in ("", "out of time"):
        return [f"{run.stopped} after {len(run.rounds)} rounds", *[""] * 6]
    ratios = []
    if measured is not ours and not ours.run.stopped:
        ratios = [measured.typical(each) / ours.typical(each) for each in ("wall", "cpu", "bytes")]
        ratios.append(run.coordinator_memory / ours.run.coordinator_memory)
    return [
        spread(measured.each("wall")),
        spread(measured.each("cpu")),
        figure(measured.typical("bytes") / measured.silos / 1e6),
        figure(run.coordinator_memory / 1e6),
        f"{run.all_memory / 1e9:.1f}",
        f"stopped after {len(run.rounds)} rounds" if run.stopped else f"{measured.error:.0e}",
        ", ".join(map(figure, ratios)),
    ]
