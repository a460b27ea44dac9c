"""Tokens, cases, answers and images."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Integer, String

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tokens",
        Column("digest", String(64), primary_key=True),
        Column("owner", String, nullable=False),
        Column("is_curator", Boolean, nullable=False),
        Column("expires", DateTime, nullable=False),
    )
    op.create_table(
        "cases",
        Column("id", String(32), primary_key=True),
        Column("owner", String, nullable=False),
        Column("tool", String, nullable=False),
        Column("created", DateTime, nullable=False, index=True),
        Column("digests", JSON, nullable=False),
        Column("label", String),
    )
    op.create_index("ix_cases_owner", "cases", ["owner", "created"])
    op.create_table(
        "answers",
        Column("case_id", String(32), ForeignKey("cases.id", ondelete="CASCADE"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("created", DateTime, nullable=False),
        Column("version", String, nullable=False),
        Column("content", JSON, nullable=False),
        Column("is_wrong", Boolean),
        Column("marked", DateTime),
    )
    op.create_index("ix_answers_marked", "answers", ["version", "marked"])
    op.create_table(
        "images",
        Column("id", String(32), primary_key=True),
        Column("dataset", String, nullable=False, index=True),
        Column("case_id", String(32), ForeignKey("cases.id"), index=True),
        Column("upload_id", String(32), index=True),
        Column("position", Integer, nullable=False),
        Column("owner", String, nullable=False, index=True),
        Column("created", DateTime, nullable=False),
        Column("patient", String, nullable=False),
        Column("label", String),
        Column("digest", String(64), nullable=False),
        Column("size", Integer, nullable=False),
        Column("is_whole", Boolean, nullable=False),
    )
