"""`fedsilo-serving portal|scheduler|container|adapter SETTINGS`."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from fedsilo.errors import FedsiloError
from fedsilo.identity.tool_key import public_key, read_secret

# Imported only when chosen, so that the scheduler loads no model library.
_PROGRAMS = {
    "portal": "portal.main",
    "scheduler": "scheduler.server",
    "container": "container.server",
    "adapter": "adapter",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="fedsilo-serving", description="Run one part of a model service."
    )
    parser.add_argument("part", choices=[*_PROGRAMS, "public-key"])
    parser.add_argument(
        "file", type=Path, help="a YAML settings file; for public-key, a tool's key file"
    )
    arguments = parser.parse_args()
    if arguments.part in _PROGRAMS:
        sys.argv.remove(arguments.part)
        import_module(f"fedsilo_serving.{_PROGRAMS[arguments.part]}").main()
        return
    try:
        sys.stdout.write(public_key(read_secret(arguments.file)) + "\n")
    except (FedsiloError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
