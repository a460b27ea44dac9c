"""`fedctl model list` and `pull`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.cluster.access import Context, JobName, Kubeconfig, Namespace, connect
from fedsilo_cli.output import Format, OutputOption, print_data, stderr

if TYPE_CHECKING:
    from fedsilo.cluster.api import Api
    from fedsilo.cluster.store_client import StoreClient
    from fedsilo.cluster.stored_model import StoredModel

app = typer.Typer(help="List, fetch and export finished models.", no_args_is_help=True)


@app.command("list")
def list_models(
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the stored models, those of deleted jobs too."""
    from fedsilo.cluster.store_client import StoreClient
    from fedsilo_cli.cluster.views import age, print_whole, scores_line, table

    models = StoreClient.through(connect(namespace, context, kubeconfig)).models()
    if output is not Format.TEXT:
        print_data({"items": [model.model_dump(mode="json") for model in models]}, output)
    elif models:
        rows = (
            [m.job, m.version, m.architecture, age(m.stored), scores_line(m.scores)] for m in models
        )
        print_whole(table(["JOB", "VERSION", "MODEL", "AGE", "TEST SCORES"], rows))
    else:
        stderr.print("The store has no models yet.")


@app.command()
def pull(
    job: JobName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, the job's name.")
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="From `fedctl model list`, for an earlier job of that name.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that are in DIR.")] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Fetch a job's model, its scores and its model card."""
    from fedsilo.cluster.store_client import StoreClient

    api = connect(namespace, context, kubeconfig)
    store = StoreClient.through(api)
    model, out = choose_model(api, store, job, version), out or Path(job)
    if not force and (there := [name for name in model.files if (out / name).exists()]):
        raise FedsiloError(f"{out} has a {there[0]} already. Give another --out, or --force.")
    store.pull(model, out)
    typer.echo(f"Wrote {model.id} to {out}")


def choose_model(api: Api, store: StoreClient, job: str, version: str | None) -> StoredModel:
    from fedsilo.cluster.kinds import JOB, job_status

    models = store.models(job)
    if version is None and (found := api.find(JOB, job)):
        # A namesake's model must not pass for this job's.
        status = job_status(found)
        if status.model is None:
            earlier = " For an earlier job's, give --version." if models else ""
            raise FedsiloError(f"{job} has no model: its phase is {status.phase}.{earlier}")
        version = status.model.partition("/")[2]
    models = [model for model in models if version in (None, model.version)]
    if not models:
        wanted = f"{job}/{version}" if version else job
        raise FedsiloError(f"The store has no model {wanted}. See: fedctl model list")
    return models[-1]
