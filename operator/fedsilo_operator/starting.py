"""What must hold before a job starts: its members, its threshold and its starting model."""

import json
from collections.abc import Sequence

from fedsilo.cluster import kinds
from fedsilo.cluster.api import Api
from fedsilo.cluster.kinds import JOB, Object, name_of
from fedsilo.learning.release import CONFIG_FILE, require_fit
from fedsilo.spec.base import SpecError
from fedsilo.spec.placement import LabelSelector
from fedsilo.spec.quorum import FEWEST_PRIVATE, Quorum
from fedsilo.spec.terms import MAX_SILOS, Terms
from fedsilo.wording import listed
from fedsilo_operator.diagnosis import Obstacle
from fedsilo_operator.store import ModelStore, StoreError


class NotYet(Exception):
    """The job cannot go on now, and may later."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.obstacle = Obstacle(reason, message)


def choose_members(silos: Sequence[Object], selector: LabelSelector, terms: Terms) -> list[str]:
    """Every matching silo that is not revoked. None is left out for being slow to enrol."""
    chosen = {
        name_of(silo): kinds.silo_status(silo)
        for silo in silos
        if selector.matches(silo["metadata"].get("labels", {})) and not kinds.is_revoked(silo)
    }
    members = sorted(chosen)
    fewest = 1 if terms.secure_sum.allow_few_silos else FEWEST_PRIVATE
    if len(members) < fewest:
        matching = f"matches only {listed(members)}" if members else "matches no silo"
        raise NotYet(
            "TooFewSilos",
            f"spec.silos.selector {matching}, and the job needs {fewest}. Invite or label more.",
        )
    try:
        Quorum.of(len(members), terms.secure_sum)
    except SpecError as error:
        reason = "TooManySilos" if len(members) > MAX_SILOS else "ImpossibleThreshold"
        raise NotYet(reason, str(error)) from None
    if late := [name for name in members if not chosen[name].is_enrolled]:
        raise NotYet(
            "SilosNotEnrolled",
            f"Waiting for {listed(late)} to enrol. To start without a silo, change its labels.",
        )
    return members


def find_earlier(api: Api, job: Object, terms: Terms) -> Object | None:
    """The job that startFrom names, if it is there and no annotation names a model instead."""
    name = terms.model.start_from
    return api.find(JOB, name) if name and name != name_of(job) and not _named_model(job) else None


def choose_start(store: ModelStore, job: Object, terms: Terms, uid: str | None) -> str | None:
    """The stored model that an annotation names, or else that of the earlier job with this uid, or
    else the newest under the name in startFrom. Raises SpecError for a misfit."""
    earlier, exact = terms.model.start_from, _named_model(job)
    if earlier is None:
        return None
    try:
        models = [model for model in store.models(earlier) if exact in (None, model.id)]
        if not models:
            raise NotYet("NoSuchModel", f"The store has no model of a job called {earlier}.")
        own = [model for model in models if exact or not uid or model.version.endswith(uid[:8])]
        if not own:
            raise NotYet(
                "NoSuchModel",
                f"The job {earlier} left no model. Create it anew. Or, to start from an older "
                f"model, annotate this job with {kinds.START_ANNOTATION}={models[-1].id}",
            )
        with store.open(own[-1].id, CONFIG_FILE) as config:
            require_fit(json.loads(config.read()), terms)
    except StoreError as error:
        raise NotYet("StoreFailed", str(error)) from None
    return own[-1].id


def _named_model(job: Object) -> str | None:
    named: str | None = job["metadata"].get("annotations", {}).get(kinds.START_ANNOTATION)
    return named
