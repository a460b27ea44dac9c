"""`--compare`: the same training on the pooled images, and at each silo alone."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from fedsilo.data.sample import Split
from fedsilo.files import write_file
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.release import read_weights
from fedsilo.metrics.scores import mean_scores
from fedsilo.spec.terms import Terms
from fedsilo.strategies.alone import Run, train_alone
from fedsilo_cli.simulation.processes import Tell
from fedsilo_cli.simulation.silos import Holdings


def baselines(
    terms: Terms,
    holdings: Holdings,
    weights: Path | None,
    supplied: Path,
    cache: Path,
    folder: Path,
    tell: Tell,
) -> None:
    """Tells the number of finished rounds as it goes, and at the end the scores and curves.

    Every run starts from the job's starting model, makes as many passes over its images as a
    silo does, and is validated and tested on the held-out images of all silos.
    """
    # Nothing leaves a holder who trains alone, so there is nothing to hide.
    terms = terms.model_copy(update={"privacy": None})
    earlier = read_weights(supplied)[0] if supplied.exists() else None
    network = Network(terms, pretrained=weights, start=earlier)
    silos, own = holdings.silos, terms.coordinator_set
    lent = [replace(s, split=Split.TRAIN) for s in holdings.coordinator if own and own.shareable]
    start = network.trained()
    everything = holdings.pooled()
    held_out = [sample for sample in everything if sample.split is not Split.TRAIN]
    runs = []
    for index, (name, samples) in enumerate([("(pooled)", everything), *silos.items()]):
        path = folder / f"{index}.json"
        training = [sample for sample in samples if sample.split is Split.TRAIN] + lent
        if not any(sample.label for sample in training):
            continue
        if not path.exists():
            network.load(start)
            learner = Learner(name, network, terms, training + held_out, cache)
            on_round = partial(lambda before, done: tell(before + done), index * terms.rounds)
            write_file(path, json.dumps(train_alone(learner, on_round).run).encode())
        runs.append(json.loads(path.read_bytes()))
    pooled, *alone = runs
    tell({"centralized": pooled} | ({"independent": _mean_run(alone)} if alone else {}))


def _mean_run(runs: Sequence[Run]) -> Run:
    def mean(key: str, points: Sequence[Run]) -> object:
        values: list[Any] = [point.get(key) for point in points]
        if any(value is None for value in values):
            return None
        return fmean(values) if key.startswith("train") else mean_scores(values)

    curve = [
        {"round": points[0]["round"]}
        | {key: mean(key, points) for key in ("trainLoss", "trainAccuracy", "validation")}
        for points in zip(*(run["curve"] for run in runs), strict=False)
    ]
    return {"scores": mean("scores", runs), "curve": curve}
