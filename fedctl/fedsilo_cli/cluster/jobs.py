"""`fedctl list`, `status`, `logs`, `wait`, `suspend` and `resume`."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.cluster.access import (
    Context,
    JobName,
    Kubeconfig,
    Namespace,
    connect,
    follow,
    require,
)
from fedsilo_cli.output import Format, OutputOption, console, print_data, stderr

if TYPE_CHECKING:
    from fedsilo.cluster.api import Api
    from fedsilo.cluster.kinds import Object

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> int:
    """Reads 90, 90s, 10m or 1h30m."""
    if not re.fullmatch(r"\d+|(\d+[smhd])+", text):
        raise typer.BadParameter("write a time such as 90s, 10m, 1h30m or 7d")
    return sum(int(n) * _UNITS[unit or "s"] for n, unit in re.findall(r"(\d+)([smhd]?)", text))


def list_jobs(
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """List the jobs."""
    from fedsilo.cluster.kinds import JOB
    from fedsilo_cli.cluster.views import jobs_table, print_whole

    api = connect(namespace, context, kubeconfig)
    jobs = api.all(JOB)
    if output is not Format.TEXT:
        print_data({"items": jobs}, output)
    elif jobs:
        print_whole(jobs_table(jobs))
    else:
        stderr.print(f"The namespace {api.namespace} has no jobs.")


def status(
    job: JobName,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Follow it to its end.")] = False,
    output: OutputOption = Format.TEXT,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Show a job's round, time left and scores, each silo's state, and who must act."""
    from rich.live import Live

    from fedsilo.cluster.kinds import JOB, job_status
    from fedsilo_cli.cluster.views import job_view, print_whole

    api = connect(namespace, context, kubeconfig)
    live = Live(console=console, auto_refresh=False, transient=True)
    try:
        for found in follow(api, JOB, job):
            is_last = not watch or job_status(found).phase.is_final
            if output is not Format.TEXT:
                print_data(found, output)
            elif console.is_terminal and not is_last:
                live.start()
                live.update(job_view(found, api.namespace), refresh=True)
                continue
            else:
                live.stop()
                show = console.print if console.is_terminal else print_whole
                show(job_view(found, api.namespace))
            if is_last:
                return
            typer.echo("---" if output is Format.YAML else "")
    finally:
        live.stop()


def logs(
    job: JobName,
    keep_on: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Only the last lines.")] = None,
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="The log from before the last crash.")
    ] = False,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Print the log of a job's aggregator or, if none is running, the job's events."""
    from fedsilo.cluster.kinds import JOB, POD, name_of, owned_by

    api = connect(namespace, context, kubeconfig)
    found = require(api, JOB, job)
    pods = [
        pod
        for pod in api.all(POD, labelSelector=owned_by(found))
        if pod["status"]["phase"] == "Running" and not pod["metadata"].get("deletionTimestamp")
    ]
    if not pods:
        stderr.print(f"No aggregator of {job} is running. These are the job's recent events.")
        return _print_events(api, found)
    query = {"follow": str(keep_on).lower(), "previous": str(previous).lower()}
    if tail is not None:
        query["tailLines"] = str(tail)
    for line in api.log(name_of(pods[0]), **query):
        sys.stdout.buffer.write(line)
        sys.stdout.flush()
    return None


def _print_events(api: Api, job: Object) -> None:
    from fedsilo.cluster.kinds import EVENT
    from fedsilo.wording import printable

    for event in api.all(EVENT, fieldSelector=f"involvedObject.uid={job['metadata']['uid']}"):
        typer.echo(printable(f"{event['lastTimestamp']} {event['reason']}: {event['message']}"))


def wait(
    job: JobName,
    timeout: Annotated[
        int | None, typer.Option(parser=seconds, metavar="TIME", help="Such as 90s, 10m or 2h.")
    ] = None,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Wait for a job to end. The exit code is 0 only if it succeeded."""
    from fedsilo.cluster.kinds import JOB, job_status
    from fedsilo.spec.progress import Phase
    from fedsilo.wording import printable

    said = None
    for found in follow(connect(namespace, context, kubeconfig), JOB, job, timeout):
        current = job_status(found)
        line = printable(f"{current.phase}: {current.message}")
        if current.phase is Phase.SUCCEEDED:
            return typer.echo(line)
        if current.phase.is_final:
            raise FedsiloError(line)
        if line != said:
            stderr.print(said := line, soft_wrap=True)
    raise FedsiloError(f"Timed out. {said}")


def suspend(
    job: JobName,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Stop a job's aggregator, and keep its progress."""
    _set_suspend(connect(namespace, context, kubeconfig), job, suspended=True)


def resume(
    job: JobName,
    namespace: Namespace = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Go on with a suspended job."""
    _set_suspend(connect(namespace, context, kubeconfig), job, suspended=False)


def _set_suspend(api: Api, job: str, *, suspended: bool) -> None:
    from fedsilo.cluster.kinds import JOB, job_status

    phase = job_status(require(api, JOB, job)).phase
    if phase.is_final:
        raise FedsiloError(f"{job} has ended: its phase is {phase}.")
    api.merge(JOB, job, {"spec": {"suspend": suspended}})
    typer.echo(f"{job} {'suspended' if suspended else 'resumed'}")
