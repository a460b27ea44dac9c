"""The semi-supervised paper's tables and sweeps on HAM10000. Run it again to go on after a stop.

python benchmarks/paper2_tables.py HAM10000 [--scale gpu|paper] [--tables methods clients ...]
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any

from experiments import Experiment, Result, parser, percent, print_row

SCORES = {
    "AUC": "auc",
    "Accuracy, one against rest": "oneVsRestAccuracy",
    "Top-1": "accuracy",
    "Sensitivity": "sensitivity",
    "Specificity": "specificity",
    "Precision": "precision",
    "F1": "f1",
    "Stability error": "stabilityError",
}
# Its Table 1, in the order of SCORES.
PUBLISHED = {
    "FedAvg": (88.27, 92.34, "", 61.43, 92.28, 66.50, 62.53),
    "FedIRM": (90.38, 90.30, "", 67.86, 92.87, 61.20, 62.02),
    "imFed-Semi": (88.40, 94.75, "", 67.75, 94.04, 79.12, 71.77),
    "its method": (95.75, 95.58, "", 72.92, 95.47, 73.88, 72.90),
}
SAMPLER = ("--labelled", 0.2, "--silos", 4)
# The paper's server, as a fifth silo that holds every label.
WITH_SERVER = ("--silos", 5, "--labelled-silos", 1)
OURS = Experiment("ham10000-semi-supervised.yaml", options=SAMPLER)
ROUNDS = {"gpu": 20, "paper": 200}

Table = dict[str, Experiment]


def recipe(scale: str) -> Experiment:
    paper = Experiment("ham10000-paper-2.yaml", options=SAMPLER)
    if scale == "paper":
        return paper
    if scale == "gpu":
        return paper.but(rounds=ROUNDS["gpu"], training={"batchSize": 32})
    return paper.but(
        model={"name": "convnext_atto", "imageSize": 96},
        coordinatorSet={"warmUpEpochs": 10},
        rounds=9,
        training={"localEpochs": 0.2, "batchSize": 32, "learningRate": 0.0002},
    )


def methods(paper: Experiment, scale: str) -> Table:
    def baseline(name: str, epochs: float, *options: object) -> Experiment:
        """On a CPU, as many epochs as cost about the same as the paper's method."""
        return paper.but(
            *options,
            strategy={"name": name, "semiSupervised": None},
            coordinatorSet={"shareable": False},
            secureSum={"allowFewSilos": True},
            **({"training": {"localEpochs": epochs}} if scale == "cpu" else {}),
        )

    imfed = baseline("imfed-semi", 2, *WITH_SERVER)
    return {
        "FedAvg, labelled only": baseline("fedavg", 7),
        "FedIRM": baseline("fedirm", 1, *WITH_SERVER),
        # Two of its rounds are one of the paper's.
        "imFed-Semi": imfed if scale == "cpu" else imfed.but(rounds=2 * ROUNDS[scale] + 1),
        "The paper's method": paper,
        "Our default": OURS
        if scale == "cpu"
        else OURS.but(model={"name": "densenet121", "imageSize": None}),
    }


def default(_paper: Experiment, _scale: str) -> Table:
    """What the unlabelled images add, with all else the same."""
    # About as many labelled images in a round as self-training draws of both kinds.
    same = {"localEpochs": 0.15, "learningRate": 0.0003}
    alone = OURS.but(coordinatorSet=None, strategy={"name": "fedsgd"}, training=same)
    return {"Labelled images only, `fedsgd`": alone, "Our default": OURS}


def clients(paper: Experiment, _scale: str) -> Table:
    few = paper.but(secureSum={"allowFewSilos": True})
    return {f"{n} clients": (paper if n > 2 else few).but("--silos", n) for n in range(9)}


def _varied(paper: Experiment, *changes: dict[str, Any]) -> Table:
    return {
        ", ".join(f"{key}: {value}" for key, value in change.items()): paper.but(
            strategy={"semiSupervised": change}
        )
        for change in changes
    }


def confidence(paper: Experiment, _scale: str) -> Table:
    return _varied(paper, *({"confidence": level} for level in (0.7, 0.8, 0.9, 0.95, 1)))


def ablations(paper: Experiment, _scale: str) -> Table:
    parts = ("remixMatch", "rotation", "balancingHead", "labelledMask", "unlabelledMask")
    off = [*({part: False} for part in parts), {"stableShare": 1}, {"alignment": "none"}]
    return {"Every part": paper} | _varied(paper, *off)


def settings(paper: Experiment, _scale: str) -> Table:
    """What the paper leaves open. This table shows validation scores."""
    changes = ({"alignment": "prior"}, {"stableShare": 0.4, "perturbation": 1})
    return {"The defaults": paper} | _varied(paper, *changes)


def as_published(paper: Experiment, _scale: str) -> Table:
    """Split by image, and scored on the images that chose the round."""
    shares = {"validationShare": 0.2, "testShare": 0}
    return {"Its way of scoring": paper.but("--column", "patient=image_id", evaluation=shares)}


TABLES: dict[str, Callable[[Experiment, str], Table]] = {
    table.__name__.replace("_", "-"): table
    for table in (methods, default, clients, confidence, ablations, settings, as_published)
}


def scores_of(result: Result, table: str) -> dict[str, Any]:
    if table in ("settings", "as-published"):
        return result["rounds"][result["modelRound"] - 1]["validation"]
    return result["scores"]["federated"]


def main() -> None:
    options = parser(__doc__, "paper-2")
    options.add_argument("--scale", choices=("cpu", *ROUNDS), default="cpu")
    options.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options.add_argument("--at-once", type=int, default=1, help="rows to run side by side")
    arguments = options.parse_args()
    pool = ThreadPoolExecutor(arguments.at_once)
    for name in arguments.tables:
        print(f"\n{name}: {arguments.scale} scale, {arguments.seeds} seed(s), percent\n")
        print_row("", *SCORES, "Lowest class", "CPU minutes", is_header=True)
        table = TABLES[name](recipe(arguments.scale), arguments.scale)
        runs = pool.map(lambda experiment: experiment.results(arguments), table.values())
        for row, results in zip(table, runs, strict=True):
            scores = [scores_of(result, name) for result in results]
            lowest = min(of["sensitivity"] or 0 for s in scores for of in s["perClass"].values())
            cells = [percent(each[key] for each in scores) for key in SCORES.values()]
            minutes = fmean(result["cpuSeconds"] for result in results) / 60
            print_row(row, *cells, percent([lowest]), f"{minutes:.1f}")
        for row, figures in PUBLISHED.items() if name in ("methods", "as-published") else ():
            print_row(f"*Published, at another scale and split: {row}*", *figures, "", "", "")


if __name__ == "__main__":
    main()
