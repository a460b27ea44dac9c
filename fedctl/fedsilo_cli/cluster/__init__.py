"""The commands that talk to a coordinator's cluster."""

import typer

from fedsilo_cli.cluster import jobs, models, services, silos

_PANEL = "On the coordinator's cluster"


def register(app: typer.Typer) -> None:
    app.command("list", rich_help_panel=_PANEL)(jobs.list_jobs)
    for command in (jobs.status, jobs.logs, jobs.wait, jobs.suspend, jobs.resume):
        app.command(rich_help_panel=_PANEL)(command)
    app.add_typer(models.app, name="model", rich_help_panel=_PANEL)
    app.add_typer(services.app, name="service", rich_help_panel=_PANEL)
    app.add_typer(silos.app, name="silo", rich_help_panel=_PANEL)
