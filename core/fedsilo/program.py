"""What the long-running programs have in common: logging, signals and exit codes."""

import argparse
import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fedsilo.errors import FedsiloError
from fedsilo.spec.documents import read_settings


def run_program[T: BaseModel](
    description: str, model: type[T], serve: Callable[[T], Coroutine[Any, Any, None]]
) -> None:
    """Read the settings file that the command line names, and serve until told to stop."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("settings", type=Path, help="a YAML settings file")
    path = parser.parse_args().settings
    try:
        run_until_stopped(serve(read_settings(model, path)))
    except (FedsiloError, OSError) as error:
        sys.exit(f"error: {error}")


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(
        level=os.environ.get("FEDSILO_LOG_LEVEL", "INFO").upper(),
        format="%(asctime)s %(levelname)s %(message)s",
    )

    # Their lines name local files, and say nothing that ours do not.
    for library in ("timm", "httpx", "httpx2"):
        logging.getLogger(library).setLevel(logging.WARNING)

    async def main() -> None:
        task = asyncio.create_task(work)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    with suppress(KeyboardInterrupt):
        asyncio.run(main())
