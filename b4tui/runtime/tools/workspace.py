# ruff: noqa: N802, N803 - the tools and their arguments have B4's names.
"""The five workspace tools, and the jail that makes paths outside the workspace ask."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from b4tui.core.app import App
from b4tui.core.permissions.rules import Rule
from b4tui.runtime.tools import files
from b4tui.runtime.tools.shell import run_bash
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES, Action, Tool, ToolError

LineNumber = Annotated[int, Field(ge=1)]
Text = Annotated[str, Field(min_length=1)]


class Workspace:
    """Each tool's method plans a call. Its docstring and hints are what the model reads."""

    def __init__(self, app: App, read_only: Path | None) -> None:
        self._root = app.workspace
        self._read_only = read_only
        # Calls run in parallel, and two edits of one file must not lose either.
        self._writing = threading.Lock()
        planners = {name: getattr(self, name) for name in WORKSPACE_TOOL_NAMES}
        self._tools = {name: Tool.from_planner(name, plan, plan) for name, plan in planners.items()}

    def tools(self) -> dict[str, Tool]:
        return self._tools if self._root.is_dir() else {}

    def readFile(
        self, path: str, startLine: LineNumber | None = None, endLine: LineNumber | None = None
    ) -> Action:
        """Read a text file. Paths start at the workspace. Lines count from 1, endLine included."""
        file = self._resolve(path)
        read = partial(files.read_file, file, path, startLine, endLine)
        return Action(read, self._gates(file, "readFile"))

    def writeFile(self, path: str, content: str) -> Action:
        """Create or replace a text file, and any folders above it. Paths start at the workspace."""
        file = self._resolve_for_writing(path)
        write = partial(files.write_file, file, path, content)
        return Action(partial(self._alone, write), self._gates(file, "writeFile"))

    def editFile(self, path: str, oldText: Text, newText: str, replaceAll: bool = False) -> Action:
        """Replace exact text in a file. oldText must occur just once, unless replaceAll is set."""
        file = self._resolve_for_writing(path)
        edit = partial(files.edit_file, file, path, oldText, newText, replaceAll)
        return Action(partial(self._alone, edit), self._gates(file, "readFile", "writeFile"))

    def listDir(self, path: str = ".") -> Action:
        """List the names in a folder. Paths start at the workspace."""
        folder = self._resolve(path)
        return Action(partial(files.list_dir, folder), self._gates(folder, "listDir"))

    def runBash(self, command: Text) -> Action:
        """Run a bash command in the workspace, with no input. Returns stdout, stderr, exitCode."""
        return Action(partial(run_bash, command, self._root), [Rule("bash", command)])

    def _resolve(self, path: str) -> Path:
        resolved = Path(os.path.realpath(self._root / path))
        # At a symlink loop, realpath gives up and leaves the links after it unresolved.
        if any(part.is_symlink() for part in (resolved, *resolved.parents)):
            raise ToolError(f"{path} leads through a loop of symbolic links")
        return resolved

    def _resolve_for_writing(self, path: str) -> Path:
        file = self._resolve(path)
        if self._read_only is not None:
            # Letter case is ignored, as it is on a Mac's disk.
            protected = Path(os.path.realpath(self._read_only).lower())
            if Path(str(file).lower()).is_relative_to(protected):
                raise ToolError(f"{path} is read-only: the config sets agentsMd.writable to false")
        return file

    def _gates(self, path: Path, *operations: str) -> list[Rule]:
        inside = path.is_relative_to(os.path.realpath(self._root))
        return [] if inside else [Rule(operation, str(path)) for operation in operations]

    def _alone(self, change: Callable[[], str]) -> str:
        with self._writing:
            return change()
