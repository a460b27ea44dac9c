"""Why a request is turned down."""

from http import HTTPStatus

from fedsilo.errors import FedsiloError


class Refusal(FedsiloError):
    """The user gets the message. `image` is the place, from 0, of the image that it is about."""

    def __init__(
        self,
        status: HTTPStatus,
        message: str,
        *,
        image: int | None = None,
        retry_seconds: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.image = image
        self.retry_seconds = retry_seconds


def missing(what: str) -> Refusal:
    """Also for what is another user's, so that nobody learns that it exists."""
    return Refusal(HTTPStatus.NOT_FOUND, f"There is no such {what}.")
