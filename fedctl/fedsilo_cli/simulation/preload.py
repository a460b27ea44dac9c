"""Importing this makes a process the warm one, from which children are forked."""

import atexit
import gc
import os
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
# The command waits for this process, which has nothing to save. Taking torch apart would take over
# a second, and Triton would report its frozen objects as leaks. Children do not inherit this.
atexit.register(os._exit, 0)
