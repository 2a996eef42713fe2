"""Where eval files are and what they are called. It imports no parser, to keep listing quick."""

from __future__ import annotations

import os
import re
from pathlib import Path

from b4tui.core.app.folder import App

EVALS_FOLDER = "evals"
DATA_ENDING = ".eval.yaml"

EVAL_FILE = re.compile(r"[^._].*\.eval\.(ya?ml|py)", re.IGNORECASE)
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def find_eval_files(app: App) -> list[str]:
    """Each eval file under an `evals/` folder, from the app's root. Reads the disk."""
    found = []
    for folder, folders, names in os.walk(app.root):
        path = Path(folder).relative_to(app.root)
        if "pyvenv.cfg" in names or Path(folder) == app.workspace:  # An agent writes there.
            folders.clear()
        folders[:] = [name for name in folders if name[0] != "." and name not in _NOT_SEARCHED]
        if EVALS_FOLDER in path.parts:
            found += [(path / name).as_posix() for name in names if EVAL_FILE.fullmatch(name)]
    return sorted(found)


def eval_name(file: str) -> str:
    return Path(file).name.rsplit(".", 2)[0]


def slug(name: str) -> str:
    """A name in a form that suits a file name."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:80]
