"""How often the 95% intervals hold the true score, on made-up patients whose images are alike.

Usage: python benchmarks/interval_coverage.py [--trials N]
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from metrics.cohorts import covered

# Patients, classes, and how the cohort differs from the usual one.
CASES = {
    "200 patients, 2 classes": (200, 2, {}),
    "25 patients, 2 classes": (25, 2, {}),
    "25 patients, correlation 0.95": (25, 2, {"alike": 0.95}),
    "200 patients, one image each": (200, 2, {"images": 1}),
    "100 patients, a very good model": (100, 2, {"skill": 3}),
    "300 patients, 7 classes": (300, 7, {}),
    "1,000 patients, 30 classes": (1000, 30, {"skill": 2.5}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    for number, (case, (patients, classes, changes)) in enumerate(CASES.items()):
        hits = covered(trials, patients, classes, **changes)
        if not number:
            print("| Test set |", " | ".join(hits), "|\n" + "|---" * (1 + len(hits)) + "|")
        shares = (f"{100 * fmean(each):.1f}" for each in hits.values())
        print(f"| {case} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    main()
