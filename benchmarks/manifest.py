"""How reading and splitting a manifest grow from 100,000 rows to a million.

    python benchmarks/manifest.py

Each run is a fresh process. Every row's file is looked up on disk, but no image is decoded.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

from fedsilo.data.manifest import read_manifest
from fedsilo.data.sample import Sample
from fedsilo.data.split import deal_patients, split_patients

FILES = 1000
GROWTH_LIMIT = 12


def write_rows(folder: Path, rows: int) -> Path:
    """Links to one folder give every row a path of its own without a million files."""
    (folder / "images").mkdir(parents=True)
    for number in range(FILES):
        (folder / "images" / f"{number}.png").touch()
    for batch in range(rows // FILES + 1):
        (folder / f"batch-{batch}").symlink_to("images")
    path = folder / "manifest.csv"
    with path.open("w") as file:
        file.write("path,label,patient,magnification\n")
        for row in range(rows):
            patient = row // 10
            label = "malignant" if patient % 3 else "benign"
            file.write(f"batch-{row // FILES}/{row % FILES}.png,{label},{patient:07},100\n")
    return path


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(path: Path, rows: int) -> dict[str, float]:
    idle, start = peak_megabytes(), time.process_time()
    entries = read_manifest(path).entries
    figures = {"read, s": time.process_time() - start, "read, MB": peak_megabytes() - idle}
    assert len(entries) == rows
    samples = [Sample(entry.path, entry.label, entry.patient) for entry in entries]
    start = time.process_time()
    samples = split_patients(samples, validation_share=0.1, test_share=0.3, seed=0)
    deal_patients(samples, 11, seed=0)
    return figures | {"split and deal, s": time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a manifest, and one ten times as long.")
    parser.add_argument("--rows", type=int, default=100_000, help="rows in the shorter one")
    parser.add_argument("--runs", type=int, default=3, help="the best run of each is shown")
    options = parser.parse_args()
    best = []
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for rows in (options.rows, 10 * options.rows):
            path = write_rows(Path(folder, str(rows)), rows)
            runs = [pool.apply(measure, (path, rows)) for _ in range(options.runs)]
            best.append({name: min(run[name] for run in runs) for name in runs[0]})
    short, long = best
    print(f"{'CPU time and memory':<20}{options.rows:>12,}{10 * options.rows:>12,}{'ratio':>8}")
    for name in short:
        print(f"{name:<20}{short[name]:>12.2f}{long[name]:>12.2f}{long[name] / short[name]:>8.1f}")
    if any(long[name] > GROWTH_LIMIT * short[name] for name in ("read, s", "read, MB")):
        sys.exit(f"Reading grew more than {GROWTH_LIMIT} times.")


if __name__ == "__main__":
    main()
