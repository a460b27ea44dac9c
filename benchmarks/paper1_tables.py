"""The BreakHis paper's five tables, as Markdown, each row above the paper's own.

Usage: python benchmarks/paper1_tables.py BREAKHIS_FOLDER --out DIR

The same command goes on after a stop. paper1_figures.csv cites the paper's Tables 3 to 7.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from fedsilo.errors import FedsiloError
from fedsilo.learning.weights import find_weights
from fedsilo.spec.settings import WeightsSource
from fedsilo_cli.report.trust import interval

JOB = Path(__file__).parent.parent / "examples" / "breakhis.yaml"
FIGURES = Path(__file__).with_name("paper1_figures.csv")
MODELS = ("resnet152", "densenet201", "mobilenetv2_100", "tf_efficientnet_b7")
RUNS = ("centralized", "federated", "independent")
COLUMNS = ("40X", "100X", "200X", "400X", "All")
TITLES = {
    "accuracy": "Image accuracy, %",
    "patientAccuracy": "Patient accuracy, %",
    "f1": "F1 with benign as the positive class, %",
    "dor": "Diagnostic odds ratio",
    "kappa": "Kappa, %",
}

Scores = dict[str, Any]


def simulate(model: str, arguments: argparse.Namespace) -> Scores:
    """Each run's scores."""
    job = yaml.safe_load(JOB.read_text(encoding="utf-8"))
    job["spec"]["model"] |= {"name": model, "imageSize": 224}
    path, out = arguments.out / f"{model}.yaml", arguments.out / f"{model}-seed-{arguments.seed}"
    path.write_text(yaml.safe_dump(job), encoding="utf-8")
    command = [Path(sys.executable).with_name("fedctl"), "simulate", path, "--out", out]
    command += ["--data", arguments.folder, "--silos", "11", "--compare"]
    command += ["--seed", str(arguments.seed)]
    command += ["--weights", arguments.weights] if arguments.weights else []
    # Standard output is for the tables.
    if failure := subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        sys.exit(failure)
    scores: Scores = json.loads((out / "result.json").read_bytes())["scores"]
    if "federated" not in scores:
        sys.exit(f"{arguments.folder} has too few patients to test on.")
    return scores


def figure(scores: Scores, column: str, key: str) -> str:
    part = scores if column == "All" else scores["perMagnification"].get(column)
    if part and key == "f1":
        part = part["perClass"]["benign"]
    if not part:
        return "-"
    if key == "dor" and part[key] is None and part["dorCorrected"] is not None:
        return f"{part['dorCorrected']:.1f}†"
    return "-" if part[key] is None else f"{part[key] * (1 if key == 'dor' else 100):z.1f}"


def tables(results: dict[str, Scores]) -> Iterator[str]:
    with FIGURES.open(encoding="utf-8") as file:
        published = {(row["score"], row["model"]): row for row in csv.DictReader(file)}
    yield "Each cell is centralised/federated/independent. A dash is undefined or withheld."
    yield "† has 0.5 added to each count, because one of them was 0."
    for key, title in TITLES.items():
        yield f"\n### {title}\n"
        yield _row("Model", "", *COLUMNS)
        yield "|---" * (2 + len(COLUMNS)) + "|"
        for model in MODELS:
            cells = ["not run"] * len(COLUMNS)
            if runs := results.get(model):
                cells = ["/".join(figure(runs[run], at, key) for run in RUNS) for at in COLUMNS]
            yield _row(f"`{model}`", "here", *cells)
            yield _row("", "paper", *(published[key, model][at] for at in COLUMNS))
    yield "\n### 95% intervals of the federated models, all magnifications\n"
    yield _row("Model", "Test images", "Patients", "Image accuracy", "Patient accuracy", "Kappa")
    yield "|---" * 6 + "|"
    for model, runs in results.items():
        scores = runs["federated"]
        ends = (interval(scores, key) for key in ("accuracy", "patientAccuracy", "kappa"))
        yield _row(f"`{model}`", str(scores["images"]), str(scores["patients"]), *ends)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="for the runs and tables.md")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", type=Path, help="holds <model>.safetensors: no download")
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        parser.error(f"{arguments.folder} does not exist")
    arguments.out.mkdir(parents=True, exist_ok=True)
    source = WeightsSource(folder=arguments.weights, download=arguments.weights is None)
    results = {}
    for model in MODELS:
        try:
            find_weights(model, source)
        except FedsiloError as error:
            print(f"{model} is not run. {error}", file=sys.stderr)
        else:
            results[model] = simulate(model, arguments)
    text = "\n".join(tables(results)) + "\n"
    (arguments.out / "tables.md").write_text(text, encoding="utf-8")
    print(text, end="")


if __name__ == "__main__":
    main()
