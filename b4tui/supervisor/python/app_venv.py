"""An app's `.venv`: whether it can run the runtime, and what to install if an import fails.

Every function reads the disk.
"""

from __future__ import annotations

import re
import sys
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.app.install_command import install_for_app, own_requirement, pip_install
from b4tui.core.errors import AppError

OLDEST_PYTHON = (3, 11)
_MISSING = re.compile(r"No module named '(\w+)")
_IMPORT_FAULT = re.compile(r"No module named|ImportError")


@dataclass(frozen=True)
class AppVenv:
    folder: Path
    packages: Path

    @classmethod
    def of(cls, app: App) -> AppVenv | None:
        folder = app.root / ".venv"
        packages = max(folder.glob("lib/python3.*/site-packages"), default=None)
        return cls(folder, packages) if packages else None

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    @property
    def has_runtime(self) -> bool:
        """Whether it has our version of b4tui, and so can run the runtime itself."""
        theirs = _versions(self.packages).get("b4tui")
        return self.python.exists() and theirs is not None and theirs == _own_version()

    def overridden(self) -> str:
        """A note on the packages that the app gets in another version than it installed."""
        ours = ChainMap(*(_versions(Path(folder)) for folder in sys.path))
        theirs = _versions(self.packages)
        differing = [
            f"{name} {ours[name]} for {version}"
            for name, version in sorted(theirs.items())
            if ours.get(name, version) != version and name not in ("pip", "setuptools")
        ]
        if self.has_runtime or not differing:
            return ""
        return (
            f"b4tui's own packages come before those of .venv: {', '.join(differing)}. {self.fix()}"
        )

    def fix(self) -> str:
        command = f"{pip_install(self.folder)} {own_requirement()}"
        minor = re.findall(r"\d+", self.packages.parent.name)[1]
        if (3, int(minor)) < OLDEST_PYTHON or not self.python.exists():
            return f"Make .venv anew with Python 3.11 or later, then run: {command}"
        return f"To run the app in .venv itself, run: {command}"


def import_advice(app: App, fault: str) -> str:
    """The next step, if the fault is that of an import in a Python app."""
    if app.traits.run_by_b4 or not _IMPORT_FAULT.search(fault):
        return ""
    venv, missing = AppVenv.of(app), _MISSING.search(fault)
    if missing and not (venv and any(venv.packages.glob(f"{missing[1]}*"))):
        if any(any(app.root.glob(f"{top}{missing[1]}")) for top in ("", "src/")):
            return ""  # A module of the app's own.
        command = install_for_app(app.root, _dependencies(app) or "PACKAGE")
        return f"In the app's folder, install what has `{missing[1]}`: {command}"
    if venv is None or venv.has_runtime:
        return ""
    ours = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return (
        f".venv lacks b4tui {_own_version()}, so the app runs on b4tui's own {ours} and libraries, "
        f"with the packages of .venv added. {venv.fix()}"
    )


def _dependencies(app: App) -> str:
    """The arguments that install what the app says it depends on, if it says."""
    if app.traits.lists_graphs:
        from b4tui.core.config.langgraph_project import LangGraphProject  # slow to import

        with suppress(AppError):
            return LangGraphProject.read(app).install_arguments()
    return ""


def _versions(packages: Path) -> dict[str, str]:
    names = (folder.stem.partition("-") for folder in packages.glob("*.dist-info"))
    return {name.lower(): version for name, _, version in names}


def _own_version() -> str:
    from importlib.metadata import version  # slow to import

    return version("b4tui")
