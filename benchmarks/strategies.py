"""Each strategy on HAM10000, with its four sources as silos and lesions held out.

python benchmarks/strategies.py HAM10000 [--tables defaults heads finetune silos]
"""

import argparse

from experiments import Experiment, parser, percent, print_row

BY_SOURCE = ("--silo-by", "dataset")
DEFAULT = Experiment("ham10000.yaml", options=BY_SOURCE)
ITERATIVE = ("fedsgd", "fedavg", "fedprox", "fedadam", "scaffold")
TABLES = {
    "defaults": {
        "MobileNetV2": DEFAULT,
        "DINOv2-S, 224 px": DEFAULT.but(
            model={"name": "vit_small_patch14_dinov2", "imageSize": 224}
        ),
    },
    "heads": {f"`{name}`": DEFAULT.but(strategy={"name": name}) for name in ITERATIVE}
    | {
        "`fedavg`, no class balance": DEFAULT.but(
            strategy={"name": "fedavg"}, training={"classBalance": False}
        )
    },
    "finetune": {"ConvNeXt-Atto, 128 px": Experiment("ham10000-finetune.yaml", options=BY_SOURCE)},
}


def compare_numbers_of_silos(arguments: argparse.Namespace) -> None:
    """Equal digests mean equal bytes, and so equal predictions. One silo is the pooled data."""
    print_row("Silos", "Model's digest", "Balanced accuracy", "Seconds", is_header=True)
    for silos in (1, 3, 11, 50):
        dealt = Experiment(
            "ham10000.yaml", {"secureSum": {"allowFewSilos": True}}, ("--silos", silos)
        )
        result = dealt.result(arguments.data, arguments.out, 0)
        balanced = percent([result["scores"]["federated"]["balancedAccuracy"]])
        print_row(silos, result["modelDigest"][:16], balanced, round(result["seconds"]))


def main() -> None:
    options = parser(__doc__, "strategies")
    options.add_argument(
        "--tables", nargs="+", choices=[*TABLES, "silos"], default=[*TABLES, "silos"]
    )
    arguments = options.parse_args()
    for name in arguments.tables:
        print(f"\n{name}\n")
        if name == "silos":
            compare_numbers_of_silos(arguments)
            continue
        print_row(
            "", "Balanced accuracy", "Each seed", "AUC", "Accuracy", "Seconds", is_header=True
        )
        for row, experiment in TABLES[name].items():
            results = experiment.results(arguments)
            balanced, auc, accuracy = (
                [result["scores"]["federated"][key] for result in results]
                for key in ("balancedAccuracy", "auc", "accuracy")
            )
            each = ", ".join(percent([value]) for value in balanced)
            seconds = ", ".join(f"{result['seconds']:.0f}" for result in results)
            print_row(row, percent(balanced), each, percent(auc), percent(accuracy), seconds)


if __name__ == "__main__":
    main()
