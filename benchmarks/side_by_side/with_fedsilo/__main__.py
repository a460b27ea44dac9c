import asyncio
import multiprocessing
import shutil
import sys
from itertools import islice
from pathlib import Path

from fedsilo.data.check import check_data
from fedsilo.data.source import DataSource
from fedsilo.data.split import split_patients
from fedsilo.data.synthetic import generate_images
from fedsilo.learning.release import WEIGHTS_FILE
from fedsilo.spec.settings import WeightsSource
from fedsilo.spec.terms import Terms
from fedsilo_cli.simulation.processes import Children, warm_up
from fedsilo_cli.simulation.run import Simulation
from fedsilo_cli.simulation.silos import Holdings
from fedsilo_cli.simulation.workspace import Workspace
from side_by_side.case import Case, weight_of
from side_by_side.with_fedsilo import coordinator

_FRESH = multiprocessing.get_context("spawn")


def make_federation(case):
    folder = Path(case.folder)
    terms = Terms.model_validate(
        {
            "dataset": "none",
            "classes": ["benign", "malignant"],
            "model": {"name": case.model, "train": "all", "imageSize": 32},
            "strategy": {"name": "fedavg"},
            "rounds": case.rounds,
            "evaluation": {"validationShare": 0, "testShare": 0},
        }
    )
    # A silo's weight is its number of images, which nothing here looks at.
    manifest = generate_images(
        folder / "images", patients=4 * case.silos, images_per_patient=1, size=32
    )
    checked = check_data(DataSource(path=manifest), terms.classes).samples
    samples = iter(split_patients(checked, validation_share=0, test_share=0, seed=0))
    silos = {f"silo-{n:03}": list(islice(samples, weight_of(n))) for n in range(case.silos)}
    workspace, cache = Workspace(folder / "out"), folder / "cache"
    simulation = Simulation("bench", terms, Holdings(silos), workspace, cache, WeightsSource())
    return simulation.set_up(Path(case.state), fresh=False)[0]


def start_fresh(target, *arguments):
    """Returns the port that it listens on."""
    ours, theirs = _FRESH.Pipe()
    _FRESH.Process(target=target, args=(*arguments, theirs), daemon=True).start()
    theirs.close()
    return ours.recv()


def main(case):
    warm_up()
    federation = make_federation(case)
    port = start_fresh(coordinator.aggregator, case, federation.aggregator_settings())
    start_fresh(coordinator.hub, *federation.hub_arguments(port, case.port))
    with Children(federation.workspace.logs) as children:
        agents = [
            children.start(
                name, f"{__package__}.silo:agent", number, federation.invite(name, case.port)
            )
            for number, name in enumerate(federation.silos)
        ]
        asyncio.run(federation.supervise(port, agents, lambda _: None))
    shutil.move(federation.workspace.model / WEIGHTS_FILE, case.result)


main(Case.load(sys.argv[1]))
