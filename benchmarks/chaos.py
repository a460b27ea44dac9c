"""A 30-round job on 7 silos, training the whole model, under seeded faults and unattended.

Usage: python benchmarks/chaos.py [--seeds N] [--first-seed N]

Certificates last a minute. Faults are kill -9 of any process, reset connections, outages and
delay. A killed process is started again a moment later, as Kubernetes would.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from datetime import timedelta
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from fedsilo.data.synthetic import generate_images
from jobs import make_terms
from live.harness import Live

SILOS, ROUNDS = 7, 30
FAULTS_PER_ROUND = 4
FAULTS = {"kill silo": 5, "kill hub": 1, "kill aggregator": 1, "cut": 5, "outage": 3, "delay": 3}


class Chaos:
    def __init__(self, live, seed):
        self._live, self._lots = live, random.Random(seed)
        self._repairs = {}
        self.faults = Counter()

    def run(self):
        """Faults come at random moments, and are rationed so that they reach every round."""
        live, next_at = self._live, 0
        deadline = time.monotonic() + 1800
        while not (live.progress and live.progress.phase.is_final):
            assert time.monotonic() < deadline, live.progress
            self._repair(time.monotonic())
            allowed = FAULTS_PER_ROUND * (1 + (live.progress.round if live.progress else 0))
            if self.faults.total() < allowed and time.monotonic() > next_at:
                self._strike()
                next_at = time.monotonic() + self._lots.uniform(0, 0.4)
            time.sleep(0.01)
        self._repair(float("inf"))

    def _strike(self):
        live, lots = self._live, self._lots
        (kind,) = lots.choices(list(FAULTS), list(FAULTS.values()))
        silo = lots.choice(live.names)
        target = (
            kind.removeprefix("kill ").replace("silo", silo) if "kill" in kind else (kind, silo)
        )
        if target in self._repairs:
            return
        link, repair = live.links[silo], lambda: None
        if "kill" in kind:
            live.kill(target)
            repair = partial(live.start, target)
        elif kind == "delay":
            link.delay = lots.uniform(0.005, 0.05)
            repair = partial(setattr, link, "delay", 0)
        else:
            if kind == "outage":
                link.is_down = True
                repair = partial(setattr, link, "is_down", False)
            link.cut()
        self._repairs[target] = time.monotonic() + lots.uniform(0.1, 2), repair
        self.faults[kind] += 1

    def _repair(self, now):
        for target, (due, repair) in list(self._repairs.items()):
            if due <= now:
                del self._repairs[target]
                repair()


def run(folder, data, seed):
    terms = make_terms(rounds=ROUNDS, training={"seed": seed}, evaluation={"validationShare": 0})
    began = time.monotonic()
    with Live(folder, data, terms, SILOS, absence=1, lifetime=timedelta(minutes=1)) as live:
        # Silos are dropped after 1 s, for more drop-outs. The end of the job has its default.
        live.farewell = 120
        live.start_coordinator()
        for name in live.names:
            live.configure(name, keep_model=True)
            live.start(name)
        chaos = Chaos(live, seed)
        chaos.run()
        result = live.finish()
        live.wait(lambda: all(live.job_folder(name).has_ended for name in live.names))
        digests = {live.kept_model_digest(name) for name in live.names}
        error = live.worst_round_error()
        live.assert_sound()
        assert digests == {result["modelDigest"]}
        assert len(result["rounds"]) == ROUNDS
        assert chaos.faults.total() >= 100
        short = sum(len(done["contributors"]) < SILOS for done in result["rounds"])
        print(
            f"seed {seed}: {chaos.faults.total()} faults {dict(chaos.faults)}, "
            f"{sum(len(live.audit(name, 'renewed')) for name in live.names)} renewals, "
            f"{live.record().attempt} attempts, "
            f"{short} rounds with drop-outs, "
            f"worst error {error:.1e}, one digest, {time.monotonic() - began:.0f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            data = generate_images(
                Path(scratch, "images"), patients=56, images_per_patient=3, size=40
            )
            run(Path(scratch), data, seed)


if __name__ == "__main__":
    main()
