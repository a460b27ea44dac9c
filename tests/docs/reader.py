"""Someone who follows a page: saves its files, fills in its blanks, and pastes its commands."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from docs.pages import ROOT, block

# Far longer than any block needs, so that a busy machine is no failure.
_PATIENCE_SECONDS = 900


def merged(usual, changes):
    """As Helm merges values: None removes a key."""
    if not (isinstance(usual, dict) and isinstance(changes, dict)):
        return changes
    both = usual | {key: merged(usual.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if value is not None}


@dataclass
class Reader:
    folder: Path
    environment: dict[str, str] = field(default_factory=dict)
    programs: Path = Path(sys.executable).parent

    def __post_init__(self):
        self.folder.mkdir(exist_ok=True)

    def check_out(self):
        for name in ("charts", "examples"):
            (self.folder / name).symlink_to(ROOT / name)
        return self

    def save(self, page, name, changes=None):
        """The block whose first line is `# NAME`."""
        (self.folder / name).write_text(block(page, f"# {name}\n"))
        if changes:
            self.edit(name, changes)

    def edit(self, name, changes):
        path = self.folder / name
        path.write_text(yaml.safe_dump(merged(yaml.safe_load(path.read_text()), changes)))

    def follow(self, page, having, blanks=None):
        return self.paste(block(page, having), blanks)

    def paste(self, commands, blanks=None):
        for blank, filling in (blanks or {}).items():
            assert blank in commands, f"{blank!r} is not in: {commands}"
            commands = commands.replace(blank, str(filling))
        path = f"{self.programs}{os.pathsep}{os.environ['PATH']}"
        # `bash -e` would go on after a failure to the left of `&&`.
        script = commands.replace(" && ", "; ")
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=os.environ | {"PATH": path} | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout}{done.stderr}"
        return done.stdout
