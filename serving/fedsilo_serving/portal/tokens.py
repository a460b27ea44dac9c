"""Users' tokens. The database holds only their digests."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select

from fedsilo.digests import digest
from fedsilo.errors import FedsiloError
from fedsilo_serving.portal.database import Database
from fedsilo_serving.portal.tables import Token, now

_PREFIX = "fedsilo_"


@dataclass(frozen=True)
class User:
    name: str
    is_curator: bool
    """Whether the user may add labelled images to the data sets."""


def user_name(typed: str) -> str:
    """Letter case is folded, as identity providers do not keep to one."""
    name = typed.strip().lower()
    if not (0 < len(name) <= 254 and name.isprintable()):
        raise FedsiloError("A user's name has 1 to 254 visible characters.")
    return name


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def issue(self, user: User, lifetime: timedelta) -> str:
        token = _PREFIX + secrets.token_hex(32)
        row = Token(
            digest=digest(token).hex(),
            owner=user_name(user.name),
            is_curator=user.is_curator,
            expires=now() + lifetime,
        )
        with self._database.begin() as session:
            session.add(row)
        return token

    def holder(self, token: str) -> User | None:
        if not (token.startswith(_PREFIX) and token.isascii()):
            return None
        with self._database() as session:
            row = session.get(Token, digest(token).hex())
        return User(row.owner, row.is_curator) if row and row.expires > now() else None

    def all(self) -> list[Token]:
        with self._database() as session:
            return list(session.scalars(select(Token).order_by(Token.owner, Token.expires)))

    def revoke(self, name: str) -> int:
        """Returns how many the user had."""
        theirs = delete(Token).where(Token.owner == user_name(name)).returning(Token.digest)
        with self._database.begin() as session:
            return len(session.scalars(theirs).all())
