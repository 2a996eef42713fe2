"""Runs a module of this copy of b4tui, with the packages of an app's `.venv` in reach.

The interpreter may have another b4tui installed, so this file is run by its path.

Usage: python -P venv_entry.py SITE_PACKAGES MODULE [ARGUMENT...]
"""

from __future__ import annotations

import runpy
import site
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

if __name__ == "__main__":
    packages, module, *sys.argv[1:] = sys.argv[1:]
    if packages not in sys.path:
        site.addsitedir(packages)  # Last, so that the runtime's own libraries stay as they are.
    spec = PathFinder.find_spec("b4tui", [str(Path(__file__).parents[3])])
    assert spec
    assert spec.loader
    sys.modules["b4tui"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["b4tui"])
    runpy.run_module(module, run_name="__main__", alter_sys=True)
