"""What encryption costs when HAM10000's four sources fine-tune a whole model."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from experiments import print_row, spread

from side_by_side.contenders import new_case, race
from side_by_side.with_fedsilo import ENCRYPTION_FILE

# Named, as a job that sets `rounds` would otherwise run FedAvg.
FEDSGD = {"strategy": {"name": "fedsgd"}}
# With the rounds that are not timed: those of the first epoch, which decodes the images.
JOBS = {
    "`fedavg`, an epoch a round": (
        {"strategy": {"name": "fedavg"}, "training": {"localEpochs": 1}},
        1,
    ),
    "`fedsgd`, 4% of an epoch a round": (FEDSGD, 25),
    "The same at 224 px": (FEDSGD | {"model": {"imageSize": 224}}, 25),
}


def measure(options) -> None:
    print_row("Job", "Seconds a round", "CPU seconds", "Of which encryption, %", is_header=True)
    for label, (spec, untimed) in JOBS.items():
        fields = {"model": "", "state": "", "data": str(options.ham10000), "spec": spec}
        with new_case("fine-tuning", silos=4, rounds=untimed + options.repeats, **fields) as case:
            run = race("fedsilo", case, options.patience)
            if run.stopped:
                print_row(label, run.stopped)
                continue
            moments, seconds = np.loadtxt(Path(case.folder, ENCRYPTION_FILE), unpack=True)
        moments -= run.began
        shares = [
            100 * seconds[(start.wall < moments) & (moments <= end.wall)].sum() / (end - start).cpu
            for start, end in pairwise(run.marks[untimed:])
        ]
        timed = run.rounds[untimed:]
        walls, cpus = [each.wall for each in timed], [each.cpu for each in timed]
        print_row(label, spread(walls), spread(cpus), spread(shares))
