"""Saying what went wrong without saying anything about a patient.

Logs are shipped and statuses go to the coordinator, so the full error goes only to a local file.
"""

import os
import traceback
from contextlib import suppress
from pathlib import Path

from fedsilo.data.errors import DataError, UnusableData
from fedsilo.errors import ReportableError
from fedsilo.files import is_disk_full, write_file


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def report(error: BaseException, details: Path) -> str:
    with suppress(OSError):
        text = "".join(traceback.format_exception(error))
        write_file(details, text.encode(errors="backslashreplace"), durable=False)
    cause = first_cause(error)
    if isinstance(cause, ReportableError):
        return str(cause)
    if isinstance(cause, UnusableData):
        # The reason counts images, and the hospital may not have approved the job.
        return (
            f"The data is not usable. The reason is at the hospital, in the job's {details.name}."
        )
    if isinstance(cause, DataError):
        return "The data cannot be read. Run `fedctl data check` on it at the hospital."
    if is_disk_full(cause):
        return "The disk that holds the agent's state folder is full. Enlarge it."
    what = os.strerror(cause.errno) if isinstance(cause, OSError) and cause.errno else ""
    return (
        f"The agent met an error ({what or type(cause).__name__}). "
        f"The details are at the hospital, in the job's {details.name}."
    )
