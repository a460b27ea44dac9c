"""`fedctl silo list`, `invite` and `revoke`."""

import secrets
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.cluster.access import (
    Context,
    Kubeconfig,
    Namespace,
    SiloName,
    connect,
    follow,
    require,
)
from fedsilo_cli.cluster.jobs import seconds
from fedsilo_cli.output import Format, OutputOption, print_data, stderr

if TYPE_CHECKING:
    from fedsilo.cluster.api import Api
    from fedsilo.cluster.kinds import Object

app = typer.Typer(help="Invite, list and revoke hospitals.", no_args_is_help=True)

_OPERATOR_SECONDS = 60


@app.command("list")
def list_silos(
    selector: Annotated[str, typer.Option("--selector", "-l", help="Such as study=breast.")] = "",
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the silos, with the fingerprints that hospitals compare."""
    from fedsilo.cluster.kinds import SILO, name_of, silo_status
    from fedsilo.wording import printable
    from fedsilo_cli.cluster.views import print_whole, silos_table

    api = connect(namespace, context, kubeconfig)
    silos = api.all(SILO, labelSelector=selector)
    if output is not Format.TEXT:
        return print_data({"items": silos}, output)
    if not silos:
        return stderr.print(f"No silos in {api.namespace}. Add one with: fedctl silo invite NAME")
    print_whole(silos_table(silos))
    for silo in silos:
        if (status := silo_status(silo)).reason != status.phase:
            stderr.print(f"{name_of(silo)}: {printable(status.message)}", soft_wrap=True)
    return None


@app.command()
def invite(
    name: SiloName,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="For jobs to select it by.")
    ] = None,
    valid_for: Annotated[
        int, typer.Option(parser=seconds, metavar="TIME", help="Up to 90d.")
    ] = "7d",  # type: ignore[assignment]
    dataset: Annotated[
        str, typer.Option(help="The data set's name in the printed command.")
    ] = "DATASET",
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Invite a hospital, or invite it again, and print the command that it runs."""
    from fedsilo.cluster.kinds import SILO
    from fedsilo.identity.invitation import Invitation
    from fedsilo.spec.base import is_name

    if not is_name(name):
        raise FedsiloError("A silo's name has lower-case letters, digits and inner hyphens only.")
    if any("=" not in pair for pair in label or []):
        raise FedsiloError("Write each --label as KEY=VALUE.")
    metadata = {"name": name, "labels": dict(pair.split("=", 1) for pair in label or [])}
    wanted = {"id": secrets.token_hex(8), "validSeconds": valid_for}
    silo = SILO.new(metadata, spec={"invitation": wanted, "revoked": False})
    api = connect(namespace, context, kubeconfig)
    known = [found for found in api.all(SILO) if found["metadata"]["name"] == name]
    if known and "managed" in known[0]["spec"]:
        raise FedsiloError(f"{name} is a managed silo, which the operator enrols by itself.")
    image = _operator_image(api)
    asked = api.merge(SILO, name, silo) if known else api.create(SILO, silo)
    token, expires = _await_invitation(api, asked)
    command = _install_command(token, image, dataset)
    if output is not Format.TEXT:
        answer = {"silo": name, "invitation": token, "expires": expires, "command": command}
        return print_data(answer, output)
    stderr.print(
        f"Send this to {name} by a private channel. It works once, until {expires}.\n"
        f"Their agent will dial {Invitation.from_token(token).hub}.\n"
        "They fill in the words in capitals, as docs/hospital.md says, and run it in a checkout.\n",
        soft_wrap=True,
    )
    return typer.echo(command)


def _operator_image(api: Api) -> str:
    from fedsilo.cluster.kinds import DEPLOYMENT

    operator = api.find(DEPLOYMENT, "fedsilo-operator")
    if operator is None:
        raise FedsiloError(
            f"The fedsilo-operator chart is not installed in {api.namespace}. Give -n NAMESPACE."
        )
    image: str = operator["spec"]["template"]["spec"]["containers"][0]["image"]
    return image


def _await_invitation(api: Api, asked: Object) -> tuple[str, str]:
    from fedsilo.cluster import kinds

    for silo in follow(api, kinds.SILO, kinds.name_of(asked), _OPERATOR_SECONDS):
        issued = silo.get("status", {}).get("invitation", {})
        if issued.get("id") == asked["spec"]["invitation"]["id"]:
            secret = require(api, kinds.SECRET, kinds.child_name(silo))
            return kinds.secret_files(secret)[kinds.INVITATION_KEY].decode(), issued["expires"]
    raise FedsiloError(
        "The operator issued no invitation. See: "
        f"kubectl -n {api.namespace} logs deployment/fedsilo-operator"
    )


def _install_command(token: str, image: str, dataset: str) -> str:
    repository, _, tag = image.rpartition(":")
    values = {
        "image.repository": repository,
        "image.tag": tag,
        f"datasets.{dataset}.claimName": "CLAIM",
        f"datasets.{dataset}.path": "PATH",
        "invitation": token,
    }
    settings = [
        word for key, value in values.items() for word in ("--set-string", f"{key}={value}")
    ]
    place = ["--namespace", "NAMESPACE"]
    return shlex.join(["helm", "install", "silo-agent", "charts/silo-agent", *place, *settings])


@app.command()
def revoke(
    name: SiloName,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Refuse a silo's certificates and its invitation. Its open connections end too."""
    from fedsilo.cluster.kinds import JOB, SILO, job_status, name_of

    api = connect(namespace, context, kubeconfig)
    require(api, SILO, name)
    api.merge(SILO, name, {"spec": {"revoked": True}})
    typer.echo(f"{name} revoked")
    for job in api.all(JOB):
        status = job_status(job)
        if name in (status.members or []) and status.quorum and not status.phase.is_final:
            stderr.print(
                f"It is a member of {name_of(job)}, which needs {status.quorum.threshold} of its "
                f"{status.quorum.members} silos for each sum.",
                soft_wrap=True,
            )
