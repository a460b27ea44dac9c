"""The command tree. Commands import heavy libraries inside their bodies, so `--help` is quick."""

import io
import sys

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli import agent, cluster, data, export, predict, serve, simulate, use_model
from fedsilo_cli.output import stderr

app = typer.Typer(
    help="Train one medical image classifier across hospitals, without sharing images.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(simulate.simulate)
app.command()(use_model.evaluate)
app.command()(predict.predict)
app.command()(serve.serve)
app.add_typer(agent.app, name="agent")
app.add_typer(data.app, name="data")
app.add_typer(serve.tokens, name="token")
cluster.register(app)
cluster.models.app.command()(export.export)


@app.callback()
def _before_each_command() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or class name need not be text that this terminal can show.
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    try:
        app()
    except (FedsiloError, OSError) as error:
        stderr.print(f"error: {error}", soft_wrap=True)
        raise SystemExit(1) from None
