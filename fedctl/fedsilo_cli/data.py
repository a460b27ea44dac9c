"""`fedctl data`."""

import typer

app = typer.Typer(help="Inspect a data set.", no_args_is_help=True)
