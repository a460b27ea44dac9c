"""Which of a tool's images are offered for training, with what label and on which side."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sqlalchemy import func, select

from fedsilo.data.sample import Sample, Split
from fedsilo_serving.portal.database import Database
from fedsilo_serving.portal.tables import Case, Image

# An upload's patient gets one of these for good. Stored data sets depend on the order.
_SIDES = (*2 * [Split.TEST], Split.VALIDATION, *7 * [Split.TRAIN])


def offered(
    database: Database, dataset: str, classes: Sequence[str] | None, path_of: Callable[[str], str]
) -> list[Sample]:
    """Each labelled picture once, and none whose users disagree about it."""
    label = func.coalesce(Image.label, Case.label)
    labelled = (
        select(Image.id, Image.case_id, Image.patient, Image.digest, label)
        .outerjoin(Case)
        .where(Image.dataset == dataset, Image.is_whole)
        .where(label.is_not(None) if classes is None else label.in_(classes))
        .order_by(Image.created, Image.id)
    )
    with database() as session:
        rows = session.connection().execute(labelled).all()
    uploaded: dict[str, list[Sample]] = defaultdict(list)
    kept: dict[str, list[Sample]] = defaultdict(list)
    for image, case, patient, picture, name in rows:
        split = Split.TRAIN if case else _SIDES[int(patient, 16) % len(_SIDES)]
        sample = Sample(path_of(image), name, patient, split=split)
        (kept if case else uploaded)[picture].append(sample)
    # Feedback must not change the test that a new model has to pass, so an upload always wins.
    copies = (kept | uploaded).values()
    return [same[0] for same in copies if len({copy.label for copy in same}) == 1]
