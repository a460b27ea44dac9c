import ctypes
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

from side_by_side.case import Case

PR_SET_CHILD_SUBREAPER = 36


def end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants)


case = Case.load(sys.argv[1])
# Flower reads some of these as it is imported.
os.environ |= {
    "CASE": str(Path(sys.argv[1]).resolve()),
    "FLWR_HOME": str(Path(case.folder, "flwr").resolve()),
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_LOG_LEVEL": "WARNING",  # Or the SuperLink logs a line for each request.
}
# Orphans become our children, so that they are counted and ended.
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
try:
    work = {"rounds": "deployment", "recipe": "simulation"}[case.work]
    import_module(f"{__package__}.{work}").run(case)
finally:
    end_descendants()
sys.exit(0 if case.result.exists() else "Flower's run ended without a model")
