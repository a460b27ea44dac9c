"""Importing this makes a process the warm one, from which children are forked."""

import atexit
import gc
from importlib import import_module

from fedsilo_cli.simulation.processes import PARTS

# Imports leave little garbage, and looking for it takes a fifth of their time.
gc.disable()
import_module(PARTS)
# Each child runs the command's script again, so what that imports is loaded too.
import_module("fedsilo_cli.main")
# Otherwise each child's first collection would visit, and so copy, all of torch's objects.
gc.freeze()
gc.enable()
# Triton, which torch loads, would report its frozen objects as leaks on the terminal.
atexit.register(gc.unfreeze)
