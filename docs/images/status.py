"""Remakes status.svg from a job on the current cluster: python docs/images/status.py JOB"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

WIDTH = 96

command = ["fedctl", "status", *sys.argv[1:]]
as_a_terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": str(WIDTH)}
printed = subprocess.check_output(command, env=as_a_terminal, text=True)

console = Console(record=True, width=WIDTH, file=io.StringIO())
console.print(Text.from_ansi(printed.rstrip()))
picture = console.export_svg(title=" ".join(command))
# rich would load a font from the web, and cut off the foot of the last line.
picture = re.sub(
    r'\s*@font-face \{.*?\}| clip-path="[^"]*clip-terminal\)"', "", picture, flags=re.S
)
Path(__file__).with_suffix(".svg").write_text(picture)
