"""What can be wrong with data, and who may be told."""

from fedsilo.errors import FedsiloError


class DataError(FedsiloError):
    """The message may name files, rows and patients, so it must stay at the hospital."""


class BadImage(DataError):
    """An image cannot be decoded. The message names the cause and no path."""


class UnusableData(DataError):
    """Training on this data would mislead.

    For the coordinator's own data it goes in a job's status, so it holds only counts and kinds.
    """
