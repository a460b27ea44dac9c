"""The portal's settings file, and the parts of it that a ModelService sets."""

from pathlib import Path

from pydantic import Field

from fedsilo.spec.base import Name, Typed
from fedsilo.spec.settings import Address

DATASETS_FOLDER = "datasets"


class Limits(Typed):
    most_images: int = Field(default=16, ge=1, le=32)
    """In one case or upload."""

    most_megabytes: int = Field(default=50, ge=1, le=64)
    """In one request."""

    requests_per_minute: int = Field(default=300, ge=1)
    """For each user."""

    kept_megabytes: int = Field(default=1000, ge=0)
    """The most that the kept images of one user's cases may take."""


class PortalOptions(Typed):
    keep_days: int = Field(default=90, ge=1, le=36500)
    """A case is deleted this long after it was made, with its answers, feedback and images."""

    limits: Limits = Limits()
    """What one user may send."""


class ProxyOptions(Typed):
    user_header: str = Field(default="X-Forwarded-Email", pattern=r"^[A-Za-z0-9-]+$")
    """The header in which the proxy names the user."""

    curators: list[str] = Field(default=[])
    """The proxy's users who may upload labelled images."""


class Proxy(ProxyOptions):
    secret_file: Path
    """Holds what the proxy sends as X-Fedsilo-Proxy-Secret. Without it, no name is believed."""


class Presentation(Typed):
    title: str = Field(default="", max_length=100)
    """What users see the tool as. By default, its name."""

    description: str = Field(default="", max_length=2000)
    """What the tool is for, and which images it takes."""


class PortalTool(Presentation):
    public_key: str
    """From `fedsilo-serving public-key`."""

    is_retrained: bool = False
    """Report this tool's counts of wrong answers to the operator."""


class OperatorAccess(Typed):
    address: Address
    secret: Path
    """A folder with the federation's CA certificate and this pod's token."""

    poll_seconds: float = Field(default=2, gt=0)


class UserSideSettings(PortalOptions):
    """All that `fedctl serve` cannot work out for itself."""

    listen: Address = "127.0.0.1:8080"
    """The portal's host:port."""

    state: Path
    """A private, lasting folder for the SQLite database and the data sets."""

    database_url_file: Path | None = None
    """Holds a postgresql:// URL, to use that database and not SQLite."""

    proxy: Proxy | None = None
    """An identity proxy that signs users in. Tokens work either way."""

    tls: Path | None = None
    """A folder with tls.crt and tls.key, to serve HTTPS. They are read again when they change."""

    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    """Serve Prometheus metrics on this port."""


class ServeSettings(UserSideSettings, Presentation):
    name: Name = "model"
    """The tool's name, in the API and as a data set."""

    threads: int | None = Field(default=None, ge=1)
    """CPU threads for the model. By default, one for each core."""


class PortalSettings(UserSideSettings):
    scheduler: Address
    token_file: Path
    """The token that the portal, the scheduler and the replicas share."""

    tools: dict[Name, PortalTool] = Field(min_length=1)
    operator: OperatorAccess | None = None
    poll_seconds: float = Field(default=2, gt=0)
    """The time between looks at which versions are served."""
