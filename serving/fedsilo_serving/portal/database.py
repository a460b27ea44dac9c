"""Opening the database, and bringing it up to this release's tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from fedsilo.errors import FedsiloError
from fedsilo.spec.portal import UserSideSettings

Database = sessionmaker[Session]

_PATIENCE_SECONDS = 20


@contextmanager
def open_database(settings: UserSideSettings) -> Iterator[Database]:
    url = settings.database_url_file
    engine = _postgres(url) if url else _sqlite(settings.state)
    try:
        _migrate(engine)
        yield sessionmaker(engine, expire_on_commit=False)
    finally:
        engine.dispose()


def _postgres(file: Path) -> Engine:
    try:
        url = make_url(file.read_text("utf-8-sig").strip())
        if url.get_backend_name() not in ("postgres", "postgresql"):
            raise ValueError
    except ArgumentError, ValueError:
        raise FedsiloError(
            f"{file} must hold a URL such as postgresql://USER:PASSWORD@HOST/DATABASE."
        ) from None
    return create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        connect_args={"connect_timeout": _PATIENCE_SECONDS},
    )


def _sqlite(state: Path) -> Engine:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = create_engine(
        URL.create("sqlite", database=str(state / "portal.sqlite")),
        hide_parameters=True,
        # Python's own transactions would leave out reads and migrations.
        connect_args={"isolation_level": None, "timeout": _PATIENCE_SECONDS},
    )

    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")

    event.listen(engine, "connect", prepare)
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


def _migrate(engine: Engine) -> None:
    try:
        with engine.begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(config, "head")
    except CommandError:
        raise FedsiloError(
            "The database belongs to a newer fedsilo, or to another program."
        ) from None
    except DBAPIError as error:
        raise FedsiloError(f"Cannot open the database: {error.orig}") from None
