"""The database's tables. A change here needs a new file in migrations/versions."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, DateTime, Dialect, ForeignKey, Index, String, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

ID_PATTERN = "[0-9a-f]{32}"


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """Stored as UTC with no zone, which is all that SQLite can do."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map = {datetime: Moment}  # noqa: RUF012


class Token(Base):
    __tablename__ = "tokens"

    digest: Mapped[str] = mapped_column(String(64), primary_key=True)
    owner: Mapped[str]
    is_curator: Mapped[bool]
    expires: Mapped[datetime]


class Case(Base):
    """One patient's images, asked about together."""

    __tablename__ = "cases"
    __table_args__ = (Index("ix_cases_owner", "owner", "created"),)

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    owner: Mapped[str]
    tool: Mapped[str]
    created: Mapped[datetime] = mapped_column(index=True)
    # Salted with the id: enough to know the images when they come again, and no more.
    digests: Mapped[list[str]] = mapped_column(JSON)
    label: Mapped[str | None]

    answers: Mapped[list[Answer]] = relationship(
        order_by="Answer.number", lazy="selectin", cascade="all, delete-orphan"
    )
    images: Mapped[list[Image]] = relationship(
        primaryjoin="and_(Image.case_id == Case.id, Image.is_whole)",
        order_by="Image.position",
        lazy="selectin",
        viewonly=True,
    )


class Answer(Base):
    __tablename__ = "answers"
    __table_args__ = (Index("ix_answers_marked", "version", "marked"),)

    case_id: Mapped[str] = mapped_column(ForeignKey(Case.id, ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    created: Mapped[datetime]
    version: Mapped[str]
    content: Mapped[dict[str, Any]] = mapped_column(JSON)
    is_wrong: Mapped[bool | None]
    # When it was first called wrong. Saying so again does not make it count again.
    marked: Mapped[datetime | None]


class Image(Base):
    """A file in a data set: of an upload, or of a case whose user agreed."""

    __tablename__ = "images"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    dataset: Mapped[str] = mapped_column(index=True)
    case_id: Mapped[str | None] = mapped_column(ForeignKey(Case.id), index=True)
    upload_id: Mapped[str | None] = mapped_column(String(32), index=True)
    position: Mapped[int]
    owner: Mapped[str] = mapped_column(index=True)
    created: Mapped[datetime]
    patient: Mapped[str]
    # An upload's. A case's images have the case's label.
    label: Mapped[str | None]
    digest: Mapped[str] = mapped_column(String(64))
    size: Mapped[int]
    # False while the file is being written or removed, so a crash leaves no file unaccounted for.
    is_whole: Mapped[bool]
