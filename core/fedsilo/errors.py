"""The error that users are meant to read."""


class FedsiloError(Exception):
    """Something that a person can fix. Commands print the message and no traceback."""


class ReportableError(FedsiloError):
    """An error whose message may leave a hospital: it holds no path, file name or patient id."""
