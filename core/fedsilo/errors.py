"""The error that users are meant to read."""


class FedsiloError(Exception):
    """Something that a person can fix. Commands print the message and no traceback."""
