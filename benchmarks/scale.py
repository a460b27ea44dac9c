"""Real processes at the edges: many silos that fail, and a very large model.

Usage: python benchmarks/scale.py silos | huge

silos    100 agents; 30 are killed in one round, each at a random point of it
huge     an update of over 2 GiB, from one silo
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from fedsilo.data.synthetic import generate_images
from jobs import TINY, make_terms
from live.harness import Live

PATIENCE = 3000
NO_SCORES = {"validationShare": 0, "testShare": 0}


def many_silos(folder):
    data = generate_images(folder / "images", patients=200, images_per_patient=2, size=32)
    terms = make_terms(rounds=1, model=TINY | {"train": "head"}, evaluation=NO_SCORES)
    with Live(folder, data, terms, 100, absence=20) as live:
        lots = random.Random(0)
        moments = ["sealing_key", "contribution", "vote", "unlocks", "outcome"]
        for number, name in enumerate(lots.sample(live.names, 30)):
            live.hooks[name].append(("at_posting", moments[number % len(moments)], 1))
        (done,) = live.start_all().finish(seconds=PATIENCE)["rounds"]
        print(
            f"100 silos, {sum(map(live.is_dead, live.names))} killed: {len(done['contributors'])} "
            f"contributors, {done['attempts']} attempt, {done['seconds']:.0f} s, "
            f"worst error {live.worst_round_error():.1e}"
        )


def huge_update(folder, model="convnextv2_huge", silos=1):
    """The aggregator runs as it does in a pod: its own program, which never imports torch."""
    data = generate_images(folder / "images", patients=2 * silos, images_per_patient=1, size=32)
    job = {"name": model, "train": "all", "imageSize": 32, "weights": "pretrained"}
    terms = make_terms(rounds=1, model=job, evaluation=NO_SCORES, secureSum={"allowFewSilos": True})
    with Live(folder, data, terms, silos, absence=PATIENCE) as live:
        live.is_spying = False
        for name in live.names:
            live.hooks[name] += [("untrained_weights",), ("random_update",)]
        result = live.start_all(standalone_aggregator=True).finish(seconds=PATIENCE)
        status = Path(f"/proc/{live.aggregator_program.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1000
        (done,) = result["rounds"]
        print(
            f"{model}, {result['values']:,} values, {len(done['contributors'])} silos: "
            f"{done['bytesUpPerSilo'] / 2**20:,.0f} MiB up each, {done['seconds']:.0f} s, "
            f"aggregator's peak {peak:.0f} MB",
            flush=True,
        )


def main():
    runs = {"silos": many_silos, "huge": huge_update}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=runs)
    with tempfile.TemporaryDirectory() as scratch:
        runs[parser.parse_args().what](Path(scratch))


if __name__ == "__main__":
    main()
