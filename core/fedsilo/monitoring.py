"""Prometheus metrics that every long-running program has. No label ever comes from the data."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

from prometheus_client import Counter, Gauge, Info, disable_created_metrics, start_http_server

from fedsilo.errors import FedsiloError
from fedsilo.identity.credentials import Credentials

disable_created_metrics()

ERRORS = Counter("fedsilo_errors", "Faults that the program met and outlived.", ["kind"])
_BUILD = Info("fedsilo_build", "Which program this is.")
_DAYS_LEFT = Gauge("fedsilo_certificate_days_left", "Until the program's own certificate expires.")


def days_until(moment: datetime) -> float:
    return (moment - datetime.now(UTC)) / timedelta(days=1)


def serve_metrics(
    port: int | None,
    component: str,
    credentials: Callable[[], Credentials | None],
    error_kinds: Iterable[str],
) -> None:
    """Serve /metrics over plain HTTP on all addresses, if a port is set."""

    def days_left() -> float:
        current = credentials()
        return days_until(current.principal.expires) if current else 0

    _BUILD.info({"component": component, "version": version("fedsilo")})
    _DAYS_LEFT.set_function(days_left)
    for kind in error_kinds:
        ERRORS.labels(kind)
    if port is not None:
        try:
            start_http_server(port)
        except OSError as error:
            raise FedsiloError(f"Cannot serve metrics on port {port}: {error.strerror}.") from None
