"""fedsilo's real hub, aggregator and agents, as processes on loopback."""

import time
from functools import wraps
from pathlib import Path

ENCRYPTION_FILE = "encryption"


def count_as_encryption(case, owner, *methods):
    """Note when each call ended, and the CPU seconds that it took."""
    if case.work != "fine-tuning":
        return
    notes = Path(case.folder, ENCRYPTION_FILE).open("a", buffering=1)  # noqa: SIM115

    def counting(method):
        @wraps(method)
        def counted(*arguments):
            began = time.thread_time()
            result = method(*arguments)
            notes.write(f"{time.perf_counter()} {time.thread_time() - began}\n")
            return result

        return counted

    for name in methods:
        setattr(owner, name, counting(getattr(owner, name)))
