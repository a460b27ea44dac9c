"""The ModelService resource: a model that users can ask, and how their feedback retrains it."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from fedsilo.spec.base import Name, Typed
from fedsilo.spec.job import FederatedJobSpec
from fedsilo.spec.placement import Placement, Resources
from fedsilo.spec.portal import PortalOptions, Presentation, ProxyOptions
from fedsilo.spec.serving import ThirdPartyModel
from fedsilo.spec.silo import DAY
from fedsilo.spec.status import Status

# Both go into the names of Services, which have 63 characters and start with a letter.
LONGEST_SERVICE_NAME = 30
LONGEST_TOOL_NAME = 18

SecretName = Annotated[str, Field(min_length=1, max_length=253)]
Score = Literal["accuracy", "patientAccuracy", "balancedAccuracy", "auc", "f1", "kappa"]


class ChosenModel(Typed):
    job: Name
    """The job whose model to serve, until retraining gives one that is no worse."""

    version: Name | None = None
    """From `fedctl model list`. By default, that job's newest when the service first finds one."""

    revision: int = Field(default=0, ge=0)
    """Any change to `model` serves it again. `fedctl service rollback` raises this number."""


class ServiceProxy(ProxyOptions):
    secret_name: SecretName
    """A Secret whose key `secret` holds what the proxy sends as X-Fedsilo-Proxy-Secret."""


class Portal(PortalOptions):
    database_secret: SecretName | None = None
    """A Secret whose key `url` holds a postgresql:// URL. By default, SQLite on the volume."""

    tls_secret: SecretName | None = None
    """A TLS Secret, with which the portal serves HTTPS itself."""

    proxy: ServiceProxy | None = None
    """An identity proxy that signs users in. Tokens work either way."""

    resources: Resources = Resources()
    """The portal's CPU and memory."""


class Scheduler(Typed):
    resources: Resources = Resources()
    """The CPU and memory of the scheduler, and of each third party's adapter."""


class ThirdParty(ThirdPartyModel, Presentation):
    token_secret: SecretName | None = None
    """A Secret whose key `token` holds a bearer token for that server."""


class Retraining(Typed):
    wrong_answers: int = Field(default=20, ge=1)
    """Retrain once this many of the served model's answers are newly marked as wrong."""

    fewest_users: int = Field(default=2, ge=1)
    """The marks must come from this many users."""

    pause_seconds: int = Field(default=DAY, ge=0, le=3650 * DAY)
    """The least time from the end of one retraining to the start of the next."""

    no_worse_in: list[Score] = Field(default=["balancedAccuracy"], min_length=1, max_length=6)
    """The test scores in which the new model must reach the served one, on the same patients."""

    template: FederatedJobSpec
    """A FederatedJob's spec. The operator sets `model.startFrom`, and takes `model.imageSize`,
    `training.seed`, the held-out shares and `evaluation.targetSensitivity` from the served
    model's job where they are unset."""


class ModelServiceSpec(Placement, Presentation):
    """`resources` are each model container's, and `storage` is the portal's."""

    model: ChosenModel
    """A model in the store."""

    replicas: int = Field(default=2, ge=1, le=100)
    """Model containers."""

    portal: Portal = Portal()
    """The user platform."""

    scheduler: Scheduler = Scheduler()
    """The task scheduler."""

    third_party: dict[Name, ThirdParty] = Field(default={}, max_length=16)
    """Further tools, by name: models on servers that speak the Open Inference Protocol."""

    retraining: Retraining | None = None
    """Without this, feedback is recorded and starts nothing."""


class ServicePhase(StrEnum):
    PENDING = "Pending"
    SERVING = "Serving"
    DEGRADED = "Degraded"


class Outcome(StrEnum):
    PROMOTED = "Promoted"
    WORSE = "Worse"
    UNPROVEN = "Unproven"
    SUPERSEDED = "Superseded"
    NO_MODEL = "NoModel"


class FeedbackCounts(Typed):
    wrong_answers: int = 0
    """Marks on the served model that have not led to a retraining yet."""

    users: int = 0
    """How many users made them."""

    since: str | None = None
    """The last mark that did lead to one, by the portal's clock."""


class OpenRetraining(Typed):
    job: str
    """The FederatedJob."""

    start_model: str
    """The model that it starts from."""


class EndedRetraining(OpenRetraining):
    outcome: Outcome
    """What became of it."""

    message: str
    """Why, with both models' scores."""

    model: str | None = None
    """Its model in the store, served or not."""

    time: datetime
    """When that was decided."""


class ServiceStatus(Status):
    """What is served, and how retraining stands."""

    phase: ServicePhase = ServicePhase.PENDING
    """Degraded means that it has served, and now some part is amiss."""

    message: str = "The operator has not seen this service yet."
    """What is happening, or what is amiss."""

    model: str | None = None
    """The model to serve, as JOB/VERSION."""

    answering: str | None = None
    """The model that the portal's answers come from. It follows `model` once that is loaded."""

    earlier_models: list[str] = Field(default=[])
    """Those that a rollback goes back through, the next one last."""

    chosen: ChosenModel | None = None
    """The spec.model that `model` is, or descends from."""

    feedback: FeedbackCounts = FeedbackCounts()
    """Towards the next retraining."""

    retraining: OpenRetraining | None = None
    """The one under way."""

    retrainings: int = 0
    """How many have been started."""

    history: list[EndedRetraining] = Field(default=[])
    """The last ten that ended, oldest first."""
