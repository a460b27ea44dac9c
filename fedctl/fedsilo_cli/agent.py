"""`fedctl agent`: what people at a hospital do. It works on the agent's own state folder."""

import getpass
import json
import os
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsilo.errors import FedsiloError
from fedsilo.wording import printable
from fedsilo_cli.output import Format, OutputOption, console, print_data

if TYPE_CHECKING:
    from fedsilo.spec.settings import AgentSettings

app = typer.Typer(help="At a hospital: approve jobs, and check the agent.", no_args_is_help=True)

_SETTINGS = typer.Option(
    "--settings", envvar="FEDSILO_AGENT_SETTINGS", help="The agent's settings file."
)
SettingsOption = Annotated[Path, _SETTINGS]
JobArgument = Annotated[str, typer.Argument(help="The job's digest, or its start, or its name.")]
ByOption = Annotated[str | None, typer.Option(help="Who decides, for the audit log.")]

_ENTRIES_SHOWN = 20


@app.command()
def jobs(
    settings: SettingsOption,
    ended: Annotated[bool, typer.Option("--all", help="Also jobs that have ended.")] = False,
    output: OutputOption = Format.TEXT,
) -> None:
    """Show each job in the words that the hospital approves."""
    from fedsilo_cli.consent import LocalJob, print_consent

    found = LocalJob.all(_read(settings), with_ended=ended)
    if output is not Format.TEXT:
        return print_data([job.summary() for job in found], output)
    for job in found:
        print_consent(job)
    if not found:
        console.print("No job is open. One shows here once all its silos have enlisted.")
    return None


@app.command()
def approve(job: JobArgument, settings: SettingsOption, by: ByOption = None) -> None:
    """Let a job run. Compare its members' fingerprints with them first."""
    _decide(job, settings, "approved", by)


@app.command()
def reject(job: JobArgument, settings: SettingsOption, by: ByOption = None) -> None:
    """Refuse a job, or withdraw from a running one at once."""
    _decide(job, settings, "rejected", by)


@app.command()
def report(job: JobArgument, settings: SettingsOption, output: OutputOption = Format.TEXT) -> None:
    """Show how a job's final model does on this hospital's own test patients."""
    from fedsilo_cli.consent import LocalJob
    from fedsilo_cli.score_tables import print_scores

    folder = LocalJob.find(_read(settings), job).folder
    if not folder.own_scores.exists():
        raise FedsiloError("This silo has no final model of that job.")
    scores = json.loads(folder.own_scores.read_bytes())
    if output is not Format.TEXT:
        return print_data(scores, output)
    print_scores(scores)
    return console.print(f"Model: {folder.model}", soft_wrap=True)


@app.command()
def ledger(settings: SettingsOption, output: OutputOption = Format.TEXT) -> None:
    """Show the jobs that have used each data set, and the epsilon that they add up to."""
    from fedsilo_cli.ledger import ledger_pages, print_page

    pages = ledger_pages(_read(settings))
    if output is not Format.TEXT:
        return print_data(pages, output)
    for page in pages:
        print_page(page)
    return None


@app.command()
def doctor(settings: SettingsOption, output: OutputOption = Format.TEXT) -> None:
    """Check DNS, proxy, TLS, clock, certificate, data, weights, disk and GPU."""
    from fedsilo_agent.doctor import examine

    findings = []
    for finding in examine(_read(settings)):
        findings.append({"ok": finding.fix is None, **vars(finding)})
        if output is Format.TEXT:
            line = f"{'FAIL' if finding.fix else 'ok':<5}{finding.check:<12}{finding.found}"
            line += f"\n{'':<17}Fix: {finding.fix}" if finding.fix else ""
            console.print(line, style="red" if finding.fix else None, soft_wrap=True)
    if output is not Format.TEXT:
        print_data(findings, output)
    if not all(finding["ok"] for finding in findings):
        raise typer.Exit(1)


@app.command()
def audit(
    settings: Annotated[Path | None, _SETTINGS] = None,
    file: Annotated[Path | None, typer.Option(help="Another log, such as a coordinator's.")] = None,
    output: OutputOption = Format.TEXT,
) -> None:
    """Verify the audit log and show its end. With -o json, export all of it."""
    from fedsilo.audit import AuditLog, verified_entries

    if file is None:
        if settings is None:
            raise typer.BadParameter("give --settings or --file")
        file = AuditLog(_read(settings).state).path
    if output is not Format.TEXT:
        return print_data(list(verified_entries(file)), output)
    last: deque[tuple[int, dict[str, Any]]] = deque(
        enumerate(verified_entries(file), 1), _ENTRIES_SHOWN
    )
    for _, entry in last:
        plain = {"formatVersion", "time", "event", "previous", "hash"}
        details = " ".join(f"{key}={json.dumps(entry[key])}" for key in entry if key not in plain)
        # The log may be a stranger's, whose escape codes could rewrite the verdict below.
        console.print(printable(f"{entry['time']} {entry['event']} {details}"), soft_wrap=True)
    count, head = (last[-1][0], last[-1][1]["hash"]) if last else (0, "none")
    return console.print(
        f"The chain of {count} entries is whole. Last hash: {head}", soft_wrap=True
    )


def _read(path: Path) -> AgentSettings:
    from fedsilo.spec.documents import read_settings
    from fedsilo.spec.settings import AgentSettings

    return read_settings(AgentSettings, path)


def _decide(word: str, path: Path, decision: str, by: str | None) -> None:
    from fedsilo_agent.approval import Decision, decide
    from fedsilo_cli.consent import LocalJob

    settings = _read(path)
    charter = LocalJob.find(settings, word).charter
    decide(charter, settings, Decision(decision), by or _account())
    console.print(f"{decision.title()} {charter.job.name}, {charter.digest.hex()}", soft_wrap=True)


def _account() -> str:
    try:
        return f"the account {getpass.getuser()}"
    except KeyError, OSError:
        # A container's user often has no name.
        return f"the account {os.getuid()}"
