import asyncio
import multiprocessing
import shutil
import sys
from itertools import islice
from pathlib import Path

import yaml
from experiments import EXAMPLES, merged

from fedsilo.data.check import check_data
from fedsilo.data.sample import Split
from fedsilo.data.source import DataSource
from fedsilo.data.split import split_patients
from fedsilo.data.synthetic import generate_images
from fedsilo.learning.release import WEIGHTS_FILE
from fedsilo.spec.settings import WeightsSource
from fedsilo.spec.terms import Terms
from fedsilo_cli.simulation.processes import Children, warm_up
from fedsilo_cli.simulation.run import Simulation
from fedsilo_cli.simulation.silos import DataOptions, Holdings, make_holdings
from fedsilo_cli.simulation.workspace import Workspace
from side_by_side.case import Case, weight_of
from side_by_side.with_fedsilo import coordinator

_FRESH = multiprocessing.get_context("spawn")


def without_training(case):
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
        Path(case.folder, "images"), patients=4 * case.silos, images_per_patient=1, size=32
    )
    checked = check_data(DataSource(path=manifest), terms.classes).samples
    samples = iter(split_patients(checked, validation_share=0, test_share=0, seed=0))
    silos = {f"silo-{n:03}": list(islice(samples, weight_of(n))) for n in range(case.silos)}
    return terms, Holdings(silos), Path(case.state)


def fine_tuning(case):
    """The held-out patients are left out, as in the example, but are not scored."""
    spec = yaml.safe_load((EXAMPLES / "ham10000-finetune.yaml").read_text())["spec"]
    terms = Terms.model_validate(merged(spec, case.spec) | {"rounds": case.rounds})

    def read(path, site):
        source = DataSource(path=path)
        return check_data(source, terms.classes, site_column=site, cache=cache_of(case)).samples

    # Only here, as it imports torch.
    from fedsilo.learning.weights import find_weights

    held = make_holdings(DataOptions(Path(case.data), 0, "dataset", {}, None), terms, read).silos
    silos = {name: [s for s in each if s.split is Split.TRAIN] for name, each in held.items()}
    return terms, Holdings(silos), find_weights(terms.model.name, WeightsSource())


def cache_of(case):
    return Path(case.folder, "cache")


def start_fresh(target, *arguments):
    """Returns the port that it listens on."""
    ours, theirs = _FRESH.Pipe()
    _FRESH.Process(target=target, args=(*arguments, theirs), daemon=True).start()
    theirs.close()
    return ours.recv()


def main(case):
    warm_up()
    terms, holdings, weights = (without_training if case.work == "rounds" else fine_tuning)(case)
    workspace = Workspace(Path(case.folder, "out"))
    simulation = Simulation("bench", terms, holdings, workspace, cache_of(case), WeightsSource())
    federation, _ = simulation.set_up(weights, fresh=False)
    port = start_fresh(coordinator.aggregator, case, federation.aggregator_settings())
    start_fresh(coordinator.hub, *federation.hub_arguments(port, case.port))
    with Children(federation.workspace.logs) as children:
        agents = [
            children.start(
                name, f"{__package__}.silo:agent", case, number, federation.invite(name, case.port)
            )
            for number, name in enumerate(federation.silos)
        ]
        asyncio.run(federation.supervise(port, agents, lambda _: None))
    shutil.move(federation.workspace.model / WEIGHTS_FILE, case.result)


if __name__ == "__main__":
    main(Case.load(sys.argv[1]))
