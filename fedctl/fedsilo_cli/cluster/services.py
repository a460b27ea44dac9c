"""`fedctl service status` and `rollback`."""

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.cluster.access import Context, Kubeconfig, Namespace, ServiceName, connect, require
from fedsilo_cli.output import Format, OutputOption, print_data

app = typer.Typer(help="Follow a ModelService, and roll its model back.", no_args_is_help=True)


@app.command()
def status(
    name: ServiceName,
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show what is served, how near retraining is, and how earlier retrainings ended."""
    from fedsilo.cluster.kinds import MODEL_SERVICE
    from fedsilo_cli.cluster.views import print_whole, service_view

    service = require(connect(namespace, context, kubeconfig), MODEL_SERVICE, name)
    if output is Format.TEXT:
        print_whole(service_view(service))
    else:
        print_data(service, output)


@app.command()
def rollback(
    name: ServiceName,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Serve the model that was served before this one."""
    from fedsilo.cluster.kinds import MODEL_SERVICE, service_status

    api = connect(namespace, context, kubeconfig)
    service = require(api, MODEL_SERVICE, name)
    earlier = service_status(service).earlier_models
    if not earlier:
        raise FedsiloError(f"{name} has no earlier model. To serve another, edit its spec.model.")
    job, _, version = earlier[-1].partition("/")
    model = {"job": job, "version": version, "revision": service["spec"]["model"]["revision"] + 1}
    api.merge(MODEL_SERVICE, name, {"spec": {"model": model}})
    typer.echo(f"{name} goes back to {earlier[-1]}")
