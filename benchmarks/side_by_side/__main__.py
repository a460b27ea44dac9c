"""Prints the tables of docs/benchmarks.md. `make bench` runs this, with the peers installed."""

import argparse
from pathlib import Path

from side_by_side import fine_tuning, recipe, rounds

# With the option that gives the images which a table needs.
TABLES = {
    "rounds": (rounds.compare, None),
    "recipe": (recipe.compare, "breakhis"),
    "fine-tuning": (fine_tuning.measure, "ham10000"),
    "scale": (rounds.scale, None),
}

parser = argparse.ArgumentParser(prog="side_by_side", description=__doc__)
parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
parser.add_argument("--breakhis", type=lambda path: Path(path).absolute(), help="its folder")
parser.add_argument("--ham10000", type=lambda path: Path(path).absolute(), help="its folder")
parser.add_argument("--models", nargs="+", default=rounds.MODELS)
parser.add_argument("--silos", nargs="+", type=int, default=[4, 11])
parser.add_argument("--plain-rounds", type=int, default=2, help="of the recipe's 20, uncached")
parser.add_argument("--repeats", type=int, default=3, help="timed rounds, or whole jobs")
parser.add_argument("--patience", type=float, default=600, help="seconds, for one contender's run")
options = parser.parse_args()
for name in options.tables:
    measure, images = TABLES[name]
    print(f"\n## {name}\n", flush=True)
    if images and not getattr(options, images):
        print(f"Not run: it needs {images.upper()}=FOLDER.")
    else:
        measure(options)
