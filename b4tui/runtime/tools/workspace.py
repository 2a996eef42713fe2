# ruff: noqa: N802, N803 - the tools and their arguments have B4's names.
"""The five workspace tools, and the jail that makes paths outside the workspace ask."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from b4tui.core.jsontext import JsonObject
from b4tui.core.permissions.rules import Rule
from b4tui.core.prompt_files import agents_md
from b4tui.runtime.loader import LoadedApp
from b4tui.runtime.offloading import Offloader
from b4tui.runtime.tools import files
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES, Action, Text, Tool, ToolError, call_app
from b4tui.sdk.backends import ExecBackend, FilesystemBackend, LocalExec, LocalFilesystem

LineNumber = Annotated[int, Field(ge=1)]


class Workspace:
    """Each tool's method plans a call. Its docstring and hints are what the model reads."""

    def __init__(self, loaded: LoadedApp) -> None:
        app, config = loaded.app, loaded.config
        filesystem, shell = config.backends.filesystem, config.backends.exec
        self._root = app.workspace
        self._filesystem: FilesystemBackend = (
            LocalFilesystem() if filesystem is None else filesystem
        )
        self._shell: ExecBackend = LocalExec() if shell is None else shell
        self.offloader = Offloader(app, config.tool_output)
        self._read_only = None if config.agents_md.writable else agents_md(app, writable=False).path
        # Calls run in parallel, and two edits of one file must not lose either.
        self._writing = threading.Lock()
        planners = {name: getattr(self, name) for name in WORKSPACE_TOOL_NAMES}
        self._tools = {name: Tool.from_planner(name, plan, plan) for name, plan in planners.items()}

    def tools(self, names: Iterable[str]) -> dict[str, Tool]:
        return {name: self._tools[name] for name in names} if self._root.is_dir() else {}

    def readFile(
        self, path: str, startLine: LineNumber | None = None, endLine: LineNumber | None = None
    ) -> Action:
        """Read a text file. Paths start at the workspace. Lines count from 1, endLine included."""
        if output := self.offloader.find(path):
            return Action(partial(files.read_output, output, path, startLine, endLine))
        file = self._resolve(path)
        read = partial(files.read_file, self._filesystem, file, path, startLine, endLine)
        return Action(read, self._gates(file, "readFile"))

    def writeFile(self, path: str, content: str) -> Action:
        """Create or replace a text file, and any folders above it. Paths start at the workspace."""
        file = self._resolve_for_writing(path)
        write = partial(files.write_file, self._filesystem, file, path, content)
        return Action(partial(self._alone, write), self._gates(file, "writeFile"))

    def editFile(self, path: str, oldText: Text, newText: str, replaceAll: bool = False) -> Action:
        """Replace exact text in a file. oldText must occur just once, unless replaceAll is set."""
        file = self._resolve_for_writing(path)
        edit = partial(files.edit_file, self._filesystem, file, path, oldText, newText, replaceAll)
        return Action(partial(self._alone, edit), self._gates(file, "readFile", "writeFile"))

    def listDir(self, path: str = ".") -> Action:
        """List the names in a folder. Paths start at the workspace."""
        folder = self._resolve(path)
        return Action(
            partial(files.list_dir, self._filesystem, folder), self._gates(folder, "listDir")
        )

    def runBash(self, command: Text) -> Action:
        """Run a bash command in the workspace, with no input. Returns stdout, stderr, exitCode."""
        return Action(partial(self._run, command), [Rule("bash", command)])

    async def _run(self, command: str) -> JsonObject:
        result = await call_app(partial(self._shell.run_command, command, self._root))
        return {"stdout": result.stdout, "stderr": result.stderr, "exitCode": result.exit_code}

    def _resolve(self, path: str) -> Path:
        # The jail must hold even if a backend with no links hands the path back unchanged.
        return Path(os.path.normpath(self._filesystem.real_path(self._root / path)))

    def _resolve_for_writing(self, path: str) -> Path:
        file = self._resolve(path)
        if self._read_only is not None:
            # Letter case is ignored, as it is on a Mac's disk.
            protected = Path(str(self._filesystem.real_path(self._read_only)).lower())
            if Path(str(file).lower()).is_relative_to(protected):
                raise ToolError(f"{path} is read-only: the config sets agentsMd.writable to false")
        return file

    def _gates(self, path: Path, *operations: str) -> list[Rule]:
        inside = path.is_relative_to(self._resolve("."))
        return [] if inside else [Rule(operation, str(path)) for operation in operations]

    def _alone(self, change: Callable[[], str]) -> str:
        with self._writing:
            return change()
