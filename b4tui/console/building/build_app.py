"""A build: what stops it, what it warns of, and writing its targets."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from b4tui.console.building.build_contents import BuildContents
from b4tui.console.building.langsmith_target import (
    APP_FOLDER,
    GRAPHS_FOLDER,
    langsmith_files,
    local_requirements,
)
from b4tui.console.building.python_target import python_files
from b4tui.core.app.description import value_at
from b4tui.core.app.findings import Finding
from b4tui.core.config.build_targets import PYTHON_TARGETS
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.supervisor.python.app_venv import AppVenv

# All that a build writes in its folder. It touches nothing else there.
_OUTPUTS = {
    "python": ("Dockerfile", "Dockerfile.dockerignore"),
    "langsmith": (APP_FOLDER, GRAPHS_FOLDER, "langgraph.json", "requirements.txt", ".dockerignore"),
}


def configured_targets(contents: BuildContents) -> list[str]:
    if contents.app.traits.lists_graphs:
        return ["python"]
    targets = value_at(contents.description.config, "build", "targets")
    return list(PYTHON_TARGETS if targets is None else targets)


def build_findings(contents: BuildContents, targets: Collection[str]) -> Iterator[Finding]:
    app, description = contents.app, contents.description
    if "langsmith" in targets:
        yield from description.langsmith_findings
        yield from local_requirements(contents)
    saved = RuleFile(app).read()
    if "permissions" not in description.stores and (saved.allow or saved.deny):
        problem = "its rules stay on this machine. Put those that should ship in the config."
        yield Finding("warning", ".b4/permissions.json", problem)
    declared = contents.requirement_lines or contents.project_dependencies
    if AppVenv.of(app) and not declared and not app.traits.lists_graphs:
        problem = "its packages are not shipped. List those that the app needs in requirements.txt."
        yield Finding("warning", ".venv", problem)


def write_targets(
    contents: BuildContents, targets: Collection[str], *, force: bool
) -> dict[str, Path]:
    """Write the targets, and return the main file of each."""
    folder = contents.folder
    contents.app.make_state_dirs()
    try:
        main = {}
        files: dict[Path, str] = {}
        if "python" in targets:
            files |= python_files(contents, force=force)
            main["python"] = next(iter(files))
        if "langsmith" in targets:
            files |= langsmith_files(contents)
            main["langsmith"] = folder / "langgraph.json"
        for name in ("b4tui", *(name for target in targets for name in _OUTPUTS[target])):
            _remove(folder / name)
        if not contents.own_url:
            contents.copy_b4tui(folder / "b4tui")
        if "langsmith" in targets:
            contents.copy_app(folder / APP_FOLDER)
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            # With --force, a link is replaced and not written through.
            file.unlink(missing_ok=True)
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise B4Error(f"Cannot write the build: {error}") from error
    return main


def _remove(path: Path) -> None:
    """Remove something that an earlier build wrote, following no link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
