"""`fedctl serve` and `fedctl token`."""

import getpass
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedsilo.errors import FedsiloError
from fedsilo_cli.output import Format, OutputOption, print_data, stderr

if TYPE_CHECKING:
    from fedsilo.spec.portal import UserSideSettings
    from fedsilo_serving.portal.tokens import Tokens

tokens = typer.Typer(help="Beside a portal: let users in, and shut them out.", no_args_is_help=True)

SettingsOption = Annotated[
    Path | None,
    typer.Option(
        "--settings", envvar="FEDSILO_PORTAL_SETTINGS", help="The portal's settings file."
    ),
]
StateOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where cases and tokens are kept, without a settings file."),
]
UserArgument = Annotated[str, typer.Argument(metavar="USER")]

_OWN_TOKEN_LIFETIME = timedelta(days=7)


def serve(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL_DIR", help="A released model, such as DIR/model.")
    ],
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="On this machine only. By default, 8080.")
    ] = None,
    state: StateOption = None,
    settings: SettingsOption = None,
) -> None:
    """Run the portal, the scheduler and a model container in this process."""
    from fedsilo.learning.release import read_config
    from fedsilo.program import run_until_stopped
    from fedsilo.spec.documents import read_settings
    from fedsilo.spec.portal import ServeSettings
    from fedsilo_serving.portal.stack import running_stack

    if settings and (port or state):
        raise FedsiloError("With a settings file, write listen and state there.")
    read_config(model)
    if settings:
        chosen = read_settings(ServeSettings, settings)
    else:
        state = state or _usual_state(model)
        chosen = ServeSettings(listen=f"127.0.0.1:{port or 8080}", state=state)

    async def run() -> None:
        import asyncio

        async with running_stack(model, chosen) as tools:
            while not tools.models:
                await asyncio.sleep(0.1)
            # A settings file means a server, whose log is no place for a token.
            if not settings:
                _print_own_link(chosen)
            await asyncio.Future()

    run_until_stopped(run())


def _print_own_link(settings: UserSideSettings) -> None:
    from fedsilo_serving.portal.database import open_database
    from fedsilo_serving.portal.tokens import Tokens, User

    user = User(getpass.getuser(), is_curator=True)
    with open_database(settings) as database:
        Tokens(database).revoke(user.name)
        token = Tokens(database).issue(user, _OWN_TOKEN_LIFETIME)
    stderr.print(f"Cases are kept in {settings.state}. Ctrl-C stops. Open:", soft_wrap=True)
    typer.echo(f"http://{settings.listen}/#token={token}")


@tokens.command()
def add(
    user: UserArgument,
    curator: Annotated[
        bool, typer.Option("--curator", help="May also upload labelled images.")
    ] = False,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long it is good for.")] = 90,
    state: StateOption = None,
    settings: SettingsOption = None,
) -> None:
    """Print a new token for a user. It cannot be shown again."""
    from fedsilo_serving.portal.tokens import User

    with _opened(settings, state) as held:
        typer.echo(held.issue(User(user, curator), timedelta(days=days)))


@tokens.command("list")
def list_tokens(
    output: OutputOption = Format.TEXT, state: StateOption = None, settings: SettingsOption = None
) -> None:
    """List who has a token, and until when."""
    from fedsilo_cli.cluster.views import print_whole, table

    with _opened(settings, state) as held:
        found = [(t.owner, t.is_curator, f"{t.expires:%Y-%m-%dT%H:%M:%SZ}") for t in held.all()]
    if output is Format.TEXT:
        rows = ([user, "curator" if curator else "user", end] for user, curator, end in found)
        print_whole(table(["USER", "ROLE", "EXPIRES"], rows))
    else:
        items = [dict(zip(("user", "curator", "expires"), row, strict=True)) for row in found]
        print_data({"items": items}, output)


@tokens.command()
def revoke(user: UserArgument, state: StateOption = None, settings: SettingsOption = None) -> None:
    """End all of a user's tokens at once. The user's cases stay."""
    with _opened(settings, state) as held:
        if not (count := held.revoke(user)):
            raise FedsiloError(f"{user} has no token. See: fedctl token list")
    typer.echo(f"Revoked {count} token(s) of {user}")


def _usual_state(model: Path) -> Path:
    """One for each model folder, so that no model answers another task's cases."""
    name = hashlib.sha256(bytes(model.absolute())).hexdigest()[:12]
    return Path(typer.get_app_dir("fedsilo")) / "portals" / name


@contextmanager
def _opened(file: Path | None, state: Path | None) -> Iterator[Tokens]:
    from fedsilo.spec.documents import read_settings
    from fedsilo.spec.portal import UserSideSettings
    from fedsilo_serving.portal.database import open_database
    from fedsilo_serving.portal.tokens import Tokens

    class EitherFile(UserSideSettings, extra="ignore"):
        """A portal's own, or that of `fedctl serve`."""

    if file and not state:
        settings = read_settings(EitherFile, file)
    elif state and not file:
        settings = EitherFile(state=state)
    else:
        raise FedsiloError("Say which portal: give either its --settings or its --state.")
    if not settings.state.is_dir():
        raise FedsiloError(f"No portal has run with the state folder {settings.state}.")
    with open_database(settings) as database:
        yield Tokens(database)
