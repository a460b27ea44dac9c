"""Cases, their answers and users' feedback. A case is only ever found together with its owner."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session, aliased

from fedsilo.digests import digest
from fedsilo.spec.base import Typed
from fedsilo_serving.portal.database import Database
from fedsilo_serving.portal.datasets import Datasets
from fedsilo_serving.portal.refusals import Refusal, missing
from fedsilo_serving.portal.tables import Answer, Case, Image, now

PAGE = 50


class Feedback(Typed):
    wrong: bool
    label: str | None = None
    answer: int | None = None


class Cases:
    def __init__(self, database: Database, datasets: Datasets) -> None:
        # Rises after each change that could add a case to `awaiting`.
        self.changes = 0
        self._database = database
        self._datasets = datasets

    def open(self, owner: str, tool: str, images: Sequence[bytes], answer: dict[str, Any]) -> Case:
        case = Case(id=secrets.token_hex(16), owner=owner, tool=tool, created=now(), label=None)
        case.digests = _digests(case, images)
        _append(case, answer)
        with self._database.begin() as session:
            session.add(case)
        return self.find(owner, case.id)

    def find(self, owner: str, case_id: str) -> Case:
        with self._database() as session:
            return _find(session, owner, case_id)

    def page(self, owner: str, before: str | None) -> list[Case]:
        """Newest first."""
        theirs = select(Case).where(Case.owner == owner).order_by(Case.created.desc()).limit(PAGE)
        with self._database() as session:
            if before:
                theirs = theirs.where(Case.created < _find(session, owner, before).created)
            return list(session.scalars(theirs))

    def add_answer(self, case: Case, answer: dict[str, Any]) -> Case:
        with self._changing(case) as case:
            if case.answers[-1].version != answer["modelVersion"]:
                _append(case, answer)
        return case

    def give_feedback(self, case: Case, feedback: Feedback) -> Case:
        with self._changing(case) as case:
            number = len(case.answers) if feedback.answer is None else feedback.answer
            if not 1 <= number <= len(case.answers):
                raise missing("answer")
            answer = case.answers[number - 1]
            was, case.label = case.label, _true_label(case, answer, feedback)
            answer.is_wrong = feedback.wrong
            if feedback.wrong and answer.marked is None:
                answer.marked = now()
        if case.images and case.label != was:
            self._datasets.publish(case.tool)
        return case

    def keep_images(self, case: Case, images: Sequence[bytes]) -> Case:
        ordered, datasets = same_images(case, images), self._datasets
        if case.images:
            return case
        with datasets.converted(ordered, datasets.room_of(case.owner)) as files, datasets.lock:
            if not (case := self.find(case.owner, case.id)).images:
                datasets.keep(case, files)
                self.changes += 1
            return self.find(case.owner, case.id)

    def drop_images(self, case: Case) -> Case:
        self._datasets.remove(Image.case_id == case.id)
        return self.find(case.owner, case.id)

    def remove(self, case: Case) -> None:
        self._remove(Case.id == case.id)

    def expire(self, age: timedelta) -> None:
        self._remove(Case.created < now() - age)

    def awaiting(self, tool: str, version: str) -> list[Case]:
        """Those with kept images and a wrong answer, which this version is still to answer."""
        later = aliased(Answer)
        last_version = (
            select(later.version)
            .where(later.case_id == Case.id)
            .order_by(later.number.desc())
            .limit(1)
            .scalar_subquery()
        )
        waiting = select(Case).where(
            Case.tool == tool,
            Case.id.in_(select(Image.case_id).where(Image.is_whole)),
            Case.answers.any(Answer.is_wrong.is_(True)),
            last_version != version,
        )
        with self._database() as session:
            return list(session.scalars(waiting.order_by(Case.created.desc())))

    def count_wrong(
        self, tool: str, version: str | None, since: datetime | None
    ) -> tuple[int, int, datetime | None]:
        """How many cases, from how many users, and when the last was marked."""
        counts = (
            select(
                func.count(Case.id.distinct()),
                func.count(Case.owner.distinct()),
                func.max(Answer.marked),
            )
            .join_from(Case, Answer)
            .where(Case.tool == tool, Answer.version == version, Answer.is_wrong.is_(True))
            # Either way, the index passes over the answers that were never marked.
            .where(Answer.marked > since if since else Answer.marked.is_not(None))
        )
        with self._database() as session:
            cases, users, latest = session.execute(counts).one()
        return cases, users, latest

    @contextmanager
    def _changing(self, case: Case) -> Iterator[Case]:
        with self._datasets.lock:
            with self._database.begin() as session:
                yield _find(session, case.owner, case.id)
            self.changes += 1

    def _remove(self, which: ColumnElement[bool]) -> None:
        with self._datasets.lock:
            self._datasets.remove(Image.case_id.in_(select(Case.id).where(which)))
            with self._database.begin() as session:
                session.execute(delete(Case).where(which))


def same_images(case: Case, images: Sequence[bytes]) -> list[bytes]:
    """The case's own images, back in their first order."""
    by_digest = dict(zip(_digests(case, images), images, strict=True))
    if by_digest.keys() != set(case.digests):
        raise Refusal(
            HTTPStatus.CONFLICT,
            f"These are not the {len(case.digests)} image(s) of this case. Choose the same files.",
        )
    return [by_digest[known] for known in case.digests]


def has_classes(case: Case, classes: Sequence[str]) -> bool:
    """A model with others is for another task."""
    return set(case.answers[-1].content["classes"]) == set(classes)


def class_named(typed: str, classes: Sequence[str]) -> str:
    for name in classes:
        if name.strip().casefold() == typed.strip().casefold():
            return name
    raise Refusal(HTTPStatus.BAD_REQUEST, f"The label must be one of: {', '.join(classes)}.")


def _find(session: Session, owner: str, case_id: str) -> Case:
    case = session.get(Case, case_id)
    if case is None or case.owner != owner:
        raise missing("case")
    return case


def _digests(case: Case, images: Sequence[bytes]) -> list[str]:
    return [digest(case.id, image).hex() for image in images]


def _append(case: Case, content: dict[str, Any]) -> None:
    number, version = len(case.answers) + 1, content["modelVersion"]
    case.answers.append(Answer(number=number, created=now(), version=version, content=content))


def _true_label(case: Case, answer: Answer, feedback: Feedback) -> str | None:
    given: str = answer.content["class"]
    if not feedback.label:
        # An empty label takes an earlier one back, and a missing one leaves it.
        stands = feedback.label is None and case.label != given
        return (case.label if stands else None) if feedback.wrong else given
    label = class_named(feedback.label, answer.content["classes"])
    if feedback.wrong == (label == given):
        raise Refusal(
            HTTPStatus.BAD_REQUEST,
            f"The answer was {given}, so with that label it is not "
            f"{'wrong' if feedback.wrong else 'right'}.",
        )
    return label
