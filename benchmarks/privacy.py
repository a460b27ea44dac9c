"""What differential privacy costs in accuracy, on HAM10000 with its four sources as silos.

Usage: python benchmarks/privacy.py HAM10000_FOLDER [--seeds N] [--epsilon E ...]
"""

from statistics import fmean

from experiments import Experiment, parser, percent, print_row

PRIVATE = Experiment("ham10000-private.yaml", options=["--silo-by", "dataset"])
MEASURES = {"balancedAccuracy": "Balanced accuracy", "accuracy": "Accuracy", "auc": "AUC"}


def main() -> None:
    options = parser(__doc__, "privacy")
    options.add_argument(
        "--epsilon", type=float, nargs="+", default=[1, 3, 8, 0], help="0 is for no privacy"
    )
    arguments = options.parse_args()
    print_row("Epsilon", *MEASURES.values(), "CPU seconds", is_header=True)
    for epsilon in arguments.epsilon:
        results = PRIVATE.but(privacy={"epsilon": epsilon} if epsilon else None).results(arguments)
        print_row(
            f"{epsilon:g}" if epsilon else "No privacy",
            *(percent(each["scores"]["federated"][key] for each in results) for key in MEASURES),
            round(fmean(each["cpuSeconds"] for each in results)),
        )


if __name__ == "__main__":
    main()
