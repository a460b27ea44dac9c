"""`fedctl simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo.files import user_cache
from fedsilo_cli.data import ColumnOption, LabelOption, data_source, pairs
from fedsilo_cli.output import console, stderr
from fedsilo_cli.samples import usable_samples

if TYPE_CHECKING:
    from fedsilo.spec.terms import Terms

DEFAULT_SILOS = 3
_DATA = "Data"


def simulate(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="A FederatedJob.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model, report and result.")],
    data: Annotated[
        Path | None,
        typer.Option(help="One folder or manifest, to divide among silos.", rich_help_panel=_DATA),
    ] = None,
    silos: Annotated[
        int | None,
        typer.Option(
            help=f"Deal --data's patients to this many silos. By default {DEFAULT_SILOS}.",
            rich_help_panel=_DATA,
        ),
    ] = None,
    silo_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="One silo for each value of a column.", rich_help_panel=_DATA
        ),
    ] = None,
    silo: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PATH", help="A silo with its own data. Repeatable.", rich_help_panel=_DATA
        ),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(help="A test set, in place of held-out patients.", rich_help_panel=_DATA),
    ] = None,
    hold_out: Annotated[
        str | None,
        typer.Option(
            metavar="SILO", help="Train without this silo, and test on it.", rich_help_panel=_DATA
        ),
    ] = None,
    labelled: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            min=0,
            max=1,
            help="Hide the labels of all but this share of the training patients.",
            rich_help_panel=_DATA,
        ),
    ] = None,
    labelled_silos: Annotated[
        int | None,
        typer.Option(
            min=1, help="Only this many of --silos get labelled patients.", rich_help_panel=_DATA
        ),
    ] = None,
    coordinator_data: Annotated[
        Path | None,
        typer.Option(
            help="The images of spec.coordinatorSet. By default, those that --labelled leaves.",
            rich_help_panel=_DATA,
        ),
    ] = None,
    column: ColumnOption = None,
    label: LabelOption = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also train centrally, and at each silo alone.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**31 - 1, help="In place of spec.training.seed.")
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Holds <model name>.safetensors, to use no download."),
    ] = None,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="MODEL_DIR", help="The model that spec.model.startFrom stands for."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For images' features. By default ~/.cache/fedsilo."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Replace the run in --out instead of resuming it.")
    ] = False,
) -> None:
    """Run a job on this machine, with the real programs, mutual TLS and encryption.

    Ctrl-C stops it, and the same command goes on from there.
    """
    if (data is None) == (not silo):
        raise typer.BadParameter("give either --data PATH or --silo NAME=PATH")
    if sum(option is not None for option in (silos, silo_by, silo)) > 1:
        raise typer.BadParameter("give only one of --silos, --silo-by and --silo")
    if hold_out and (test or not (silo_by or silo)):
        raise typer.BadParameter("--hold-out needs --silo-by or --silo, and no --test")
    named = {name: Path(path).expanduser() for name, path in pairs("--silo", silo).items()}
    count = DEFAULT_SILOS if silos is None else silos
    if labelled_silos and not (data and not silo_by and labelled_silos < count):
        raise typer.BadParameter("--labelled-silos must be fewer than --silos")
    name, terms = _read(job, seed, None if silo_by or hold_out else len(named) or count)
    if compare and not terms.rounds:
        raise typer.BadParameter("--compare needs a job that trains at silos")
    has_own_images = coordinator_data or (labelled is not None and terms.coordinator_set)
    if bool(terms.coordinator_set) != bool(has_own_images):
        raise FedsiloError("spec.coordinatorSet goes with --labelled SHARE or --coordinator-data.")
    _check_start(terms, start_from, out)

    from fedsilo_cli.simulation.processes import warm_up

    warm_up()

    from fedsilo.data.synthetic import is_synthetic
    from fedsilo.spec.settings import WeightsSource
    from fedsilo_cli.score_tables import print_comparison
    from fedsilo_cli.simulation.run import Simulation
    from fedsilo_cli.simulation.silos import DataOptions, make_holdings
    from fedsilo_cli.simulation.workspace import Workspace

    cache = (cache or user_cache()).absolute()
    divided = make_holdings(
        DataOptions(
            data,
            count or 1,
            silo_by,
            named,
            test,
            hold_out,
            labelled,
            labelled_silos,
            coordinator_data,
        ),
        terms,
        lambda path, site: usable_samples(
            data_source(path, column, label), terms.classes, site, cache
        ),
    )
    workspace = Workspace(out)
    simulation = Simulation(
        name,
        terms,
        divided,
        workspace,
        cache,
        WeightsSource(folder=weights, download=weights is None),
        synthetic=any(map(is_synthetic, [data] if data else named.values())),
        start=start_from,
    )
    try:
        result = simulation.run(compare=compare, fresh=fresh)
    except KeyboardInterrupt:
        stderr.print("Stopped. Run the same command to go on from here.")
        raise typer.Exit(130) from None
    if result["scores"]:
        print_comparison(result["scores"], result["spec"])
    for what, path in (("Model", "model"), ("Report", "report.html"), ("Result", "result.json")):
        console.print(f"{what + ':':<8}{out / path}", soft_wrap=True)
    if result["endedEarly"]:
        raise FedsiloError(
            f"{result['endedEarly']} The model is that of round {result['modelRound']}."
        )


def _read(path: Path, seed: int | None, silos: int | None) -> tuple[str, Terms]:
    from fedsilo.spec.job import read_job
    from fedsilo.spec.quorum import Quorum

    job = read_job(path)
    terms = job.spec.terms()
    if silos == 0 and terms.coordinator_set:
        terms, silos = _warm_up_only(terms), 1
    if silos is not None:
        Quorum.of(silos, terms.secure_sum)
    if seed is not None:
        training = terms.training.model_copy(update={"seed": seed})
        terms = terms.model_copy(update={"training": training})
    return job.metadata.name, terms


def _warm_up_only(terms: Terms) -> Terms:
    """With no silo to train, one process still holds the test patients."""
    from fedsilo.spec.semi_supervised import CoordinatorSet
    from fedsilo.spec.terms import SecureSum

    assert terms.coordinator_set is not None
    epochs = terms.coordinator_set.warm_up_epochs or 1
    return terms.model_copy(
        update={
            "rounds": 0,
            "coordinator_set": CoordinatorSet(warm_up_epochs=epochs),
            "evaluation": terms.evaluation.model_copy(update={"target_sensitivity": None}),
            "secure_sum": SecureSum(allow_few_silos=True),
        }
    )


def _check_start(terms: Terms, folder: Path | None, out: Path) -> None:
    from fedsilo.learning.release import read_config, require_fit

    if (terms.model.start_from is None) != (folder is None):
        raise FedsiloError("spec.model.startFrom and --start-from MODEL_DIR go together.")
    if folder and folder.resolve() == (out / "model").resolve():
        raise FedsiloError("This run would replace the model in --start-from. Use another --out.")
    if folder:
        require_fit(read_config(folder), terms)
