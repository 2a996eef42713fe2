# ruff: noqa: N802, N803 - the tools and their arguments have B4's names.
"""The five workspace tools, and the gates that each of their calls must pass."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import Field

from b4tui.core.permissions.rules import Rule
from b4tui.core.system_prompt.assembly import PromptPart
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.tools import file_tools
from b4tui.runtime.tools.tool import (
    WORKSPACE_TOOL_NAMES,
    Action,
    Text,
    Tool,
    ToolError,
    ToolSignature,
)
from b4tui.runtime.tools.workspace_backend import WorkspaceBackend, default_backend
from b4tui.sdk.backends import FilesystemBackend

LineNumber = Annotated[int, Field(ge=1)]


class Workspace:
    """The workspace tools. Each method plans a call; the model reads its docstring and hints."""

    def __init__(self, loaded: LoadedApp, backend: WorkspaceBackend | None = None) -> None:
        self._backend = backend or default_backend(loaded)
        self.rules = self._backend.rules
        self.offloader = self._backend.offloader
        self._notes_are_writable = loaded.config.agents_md.writable
        self.before_write: Callable[[], None] = lambda: None
        """Raises if no file may be written. It may block."""
        # Calls run in parallel, and two edits of one file must not lose either.
        self._writing = threading.Lock()
        hidden = () if self._backend.takes_unconfined else ("unconfined",)
        self._tools = {
            name: _signature(name, hidden).tool(getattr(self, name))
            for name in WORKSPACE_TOOL_NAMES
        }
        self._about_commands = self._tools["runBash"].schema["function"]["description"]

    @property
    def _root(self) -> Path:
        return self._backend.root

    @property
    def _filesystem(self) -> FilesystemBackend:
        return self._backend.filesystem

    def tools(self, names: Iterable[str]) -> dict[str, Tool]:
        # A sandbox's limits are known only once it has started.
        about = self._about_commands + self._backend.command_limits()
        self._tools["runBash"].schema["function"]["description"] = about
        return {name: self._tools[name] for name in names} if self._backend.has_workspace() else {}

    def with_own_notes(self, part: PromptPart) -> PromptPart:
        """A part of the system prompt, with the `AGENTS.md` of this workspace. Blocks."""
        file = part.file if part.name == "agents_md" else None
        text = self._backend.own_notes(file) if file else None
        return part if text is None else replace(part, text=text)

    def readFile(
        self,
        path: str,
        startLine: LineNumber | None = None,
        endLine: LineNumber | None = None,
        startColumn: LineNumber | None = None,
    ) -> Action:
        """Read a text file or an image. Paths start at the workspace.

        Lines count from 1, endLine included. A long text comes a page at a time, and each page
        says how to get the next.
        """
        part = (startLine, endLine, startColumn)
        if output := self.offloader.find(path):
            read_output = partial(file_tools.read_output, output, path, *part)
            return Action(read_output, vetoes=[Rule("readFile", str(output))])
        file = self._resolve(path)
        read = partial(file_tools.read_file, self._filesystem, file, path, *part)
        return self._guarded(read, path, file, "readFile")

    def writeFile(self, path: str, content: str) -> Action:
        """Create or replace a text file, and any folders above it. Paths start at the workspace."""
        file = self._resolve_for_writing(path)
        write = partial(file_tools.write_file, self._filesystem, file, path, content)
        return self._guarded(partial(self._alone, write), path, file, "writeFile")

    def editFile(self, path: str, oldText: Text, newText: str, replaceAll: bool = False) -> Action:
        """Replace exact text in a file. oldText must occur just once, unless replaceAll is set."""
        file = self._resolve_for_writing(path)
        edit = partial(
            file_tools.edit_file, self._filesystem, file, path, oldText, newText, replaceAll
        )
        return self._guarded(partial(self._alone, edit), path, file, "readFile", "writeFile")

    def listDir(self, path: str = ".") -> Action:
        """List the names in a folder. Paths start at the workspace."""
        folder = self._resolve(path)
        listing = partial(file_tools.list_dir, self._filesystem, folder)
        return self._guarded(listing, path, folder, "listDir")

    def runBash(self, command: Text, unconfined: bool = False) -> Action:
        """Run a bash command in the workspace, with no input. Returns stdout, stderr, exitCode."""
        run = partial(self._backend.run, command, unconfined=unconfined)
        gate = Rule("hostBash" if unconfined else "bash", command)
        confined = self._backend.confined and not unconfined
        return Action(run, [gate], confined=confined)

    # These four are `current_run().fs`, for an app's own code.

    def read_file(self, path: str) -> str:
        return self.read_binary_file(path).decode("utf-8-sig")

    def read_binary_file(self, path: str) -> bytes:
        file = self._resolve(path)
        read = partial(file_tools.read_whole, self._filesystem, file, path)
        return cast(bytes, self._unasked(self._guarded(read, path, file, "readFile")))

    def write_file(self, path: str, content: str | bytes) -> None:
        file = self._resolve_for_writing(path)
        data = content.encode() if isinstance(content, str) else content
        write = partial(self._alone, partial(self._filesystem.write_file, file, data))
        self._unasked(self._guarded(write, path, file, "writeFile"))

    def list_dir(self, path: str = ".") -> list[str]:
        folder = self._resolve(path)
        listing = partial(self._filesystem.list_dir, folder)
        return sorted(self._unasked(self._guarded(listing, path, folder, "listDir")))

    def _unasked(self, action: Action) -> Any:
        """Run an action that no rule stops. Code that is running cannot wait for an answer."""
        policy = self.rules.current()
        for rule in (*action.vetoes, *action.gates):
            decision = policy.check(rule.key, rule.pattern).decision
            if decision == "deny":
                raise PermissionError(f"A rule denies {rule.key} of {rule.pattern}")
            if decision != "allow" and rule in action.gates:
                raise PermissionError(f"No rule allows {rule.key} of {rule.pattern}")
        return action.run()

    def _resolve(self, path: str) -> Path:
        # The jail must hold even if a backend with no links hands the path back unchanged.
        return Path(os.path.normpath(self._filesystem.real_path(self._root / path)))

    def _resolve_for_writing(self, path: str) -> Path:
        file = self._resolve(path)
        if not self._notes_are_writable:
            # Letter case is ignored, as it is on a Mac's disk.
            protected = Path(str(self._filesystem.real_path(self._root / "AGENTS.md")).lower())
            if Path(str(file).lower()).is_relative_to(protected):
                raise ToolError(f"{path} is read-only: the config sets agentsMd.writable to false")
        return file

    def _guarded(self, run: Callable[[], object], given: str, real: Path, *keys: str) -> Action:
        """Inside the workspace only a protected path asks, but a deny rule counts everywhere."""
        inside = real.is_relative_to(self._resolve("."))
        gates, vetoes = [], []
        for key in keys:
            if self._backend.needs_permission(real, inside=inside, writing=key == "writeFile"):
                gates.append(Rule(key, str(real)))
            else:
                vetoes.append(Rule(key, str(real)))
            # A link in a denied folder is denied too, wherever it leads.
            if (written := os.path.normpath(self._root / given)) != str(real):
                vetoes.append(Rule(key, written))
        return Action(run, gates, vetoes)

    def _alone(self, change: Callable[[], object]) -> object:
        self.before_write()
        with self._writing:
            return change()


def build_signatures() -> None:
    """Make the usual tools' schemas ahead of any app, so that no reload makes them again."""
    for name in WORKSPACE_TOOL_NAMES:
        _signature(name, ())


@cache
def _signature(name: str, hidden: tuple[str, ...]) -> ToolSignature:
    """Cached, since each sandboxed thread has a `Workspace` of its own."""
    return ToolSignature(name, getattr(Workspace, name), ("self", *hidden))
