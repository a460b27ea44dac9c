"""`--compare`: the same training on the pooled images, and at each silo alone."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from safetensors.numpy import load_file

from fedsilo.data.sample import Sample, Split
from fedsilo.files import write_file
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.release import WEIGHTS_FILE
from fedsilo.learning.selection import is_best_yet, merit
from fedsilo.metrics.scores import compute_scores, headline, mean_scores
from fedsilo.spec.terms import Terms
from fedsilo_cli.simulation.processes import Tell

Run = dict[str, Any]


def baselines(
    terms: Terms,
    silos: Mapping[str, Sequence[Sample]],
    weights: Path | None,
    start_from: Path | None,
    cache: Path,
    folder: Path,
    tell: Tell,
) -> None:
    """Tells the number of finished rounds as it goes, and at the end the scores and curves.

    Every run starts from the job's starting model, makes as many passes over its images as a
    silo does, and is validated and tested on the held-out images of all silos.
    """
    earlier = load_file(start_from / WEIGHTS_FILE) if start_from else None
    network = Network(terms, pretrained=weights, start=earlier)
    start = network.trained()
    everything = [sample for samples in silos.values() for sample in samples]
    examiner = Learner("", network, terms, everything, cache)
    runs = []
    for index, (name, samples) in enumerate([("(pooled)", everything), *silos.items()]):
        path = folder / f"{index}.json"
        if not path.exists():
            network.load(start)
            learner = Learner(name, network, terms, samples, cache)
            run = _train(learner, examiner, terms, lambda done: tell(index * terms.rounds + done))  # noqa: B023
            write_file(path, json.dumps(run).encode())
        runs.append(json.loads(path.read_bytes()))
    pooled, *alone = runs
    independent = _mean_run(alone)
    tell({"centralized": pooled, "independent": independent})


def _train(learner: Learner, examiner: Learner, terms: Terms, on_round: Tell) -> Run:
    def scores(split: Split, magnifications: Sequence[int]) -> dict[str, Any] | None:
        if not examiner.samples[split]:
            return None
        return compute_scores(examiner.count(split, magnifications), terms.classes, magnifications)

    # One optimiser throughout: nothing interrupts training that is not federated.
    optimiser = learner.new_optimiser()
    curve, best, best_merit = [], None, None
    for number in range(1, terms.rounds + 1):
        fit = learner.train(number, optimiser)
        validation = scores(Split.VALIDATION, [])
        if validation and is_best_yet(merit(validation), best_merit):
            best, best_merit = learner.network.trained(), merit(validation)
        curve.append(_point(number, fit.loss, fit.accuracy, validation and headline(validation)))
        on_round(number)
    if best:
        learner.network.load(best)
    return {"scores": scores(Split.TEST, terms.evaluation.magnifications), "curve": curve}


def _mean_run(runs: Sequence[Run]) -> Run:
    def mean(scores: list[dict[str, Any]]) -> dict[str, Any] | None:
        return mean_scores(scores) if all(scores) else None

    curve = [
        _point(
            points[0]["round"],
            fmean(point["trainLoss"] for point in points),
            fmean(point["trainAccuracy"] for point in points),
            mean([point["validation"] for point in points]),
        )
        for points in zip(*(run["curve"] for run in runs), strict=True)
    ]
    return {"scores": mean([run["scores"] for run in runs]), "curve": curve}


def _point(number: int, loss: float, accuracy: float, validation: object) -> dict[str, Any]:
    return {"round": number, "trainLoss": loss, "trainAccuracy": accuracy, "validation": validation}
