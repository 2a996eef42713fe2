"""Where the workspace tools act: this machine, or a thread's sandbox."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from b4tui.core.offloads.output_folder import OutputFolder
from b4tui.core.permissions.rules import Rule
from b4tui.core.system_prompt.prompt_files import PromptFile
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.tools.offloading import Offloader
from b4tui.sdk.backends import FilesystemBackend, LocalFilesystem


class Rules(Protocol):
    def current(self) -> Judge: ...

    def allow(self, rules: Iterable[Rule]) -> None:
        """Save the rules of an "always"."""


class Machine(Protocol):
    confined: bool
    """Whether a command is confined unless it asks not to be."""
    takes_unconfined: bool
    offloader: Offloader

    @property
    def root(self) -> Path: ...

    @property
    def filesystem(self) -> FilesystemBackend: ...

    @property
    def rules(self) -> Rules: ...

    def has_workspace(self) -> bool: ...

    def needs_permission(self, path: Path, *, inside: bool, writing: bool) -> bool:
        """Whether a real path needs a rule or an answer. Raises if neither could admit it."""

    def command_limits(self) -> str:
        """What the model is told of `runBash`, beyond its docstring."""

    async def run(self, command: str, *, unconfined: bool = False) -> JsonObject:
        """Run a command that the gates have admitted. The result is what the model gets."""

    def own_notes(self, file: PromptFile) -> str | None:
        """The part of the prompt that takes the place of the app's `AGENTS.md`, if one does."""


class LocalMachine:
    takes_unconfined = True

    def __init__(self, loaded: LoadedApp) -> None:
        backend = loaded.config.backends.filesystem
        self.root = loaded.app.workspace
        self.filesystem: FilesystemBackend = LocalFilesystem() if backend is None else backend
        self.rules: Rules = loaded.rules
        self._protected = loaded.rules.protected
        self.confined = loaded.confinement.state == "on"
        self.offloader = Offloader(OutputFolder(loaded.app), loaded.config.tool_output)
        self._commands = loaded.commands

    def has_workspace(self) -> bool:
        return self.root.is_dir()

    def needs_permission(self, path: Path, *, inside: bool, writing: bool) -> bool:
        return not inside or self._protected.find(path, writing=writing) is not None

    def command_limits(self) -> str:
        confinement = self._commands.confinement
        if not self.confined:
            return " Commands are not confined here, so leave `unconfined` out."
        lacks = "a file elsewhere" if confinement.network else "the network or a file elsewhere"
        more = "".join(f", {folder}" for folder in confinement.write[1:])
        return (
            f" It is confined: it can write only in the workspace{more} and $TMPDIR (not /tmp), it "
            "can read only those, the system and what the app grants, and it has "
            f"{'the' if confinement.network else 'no'} network. Set `unconfined` only if it needs "
            f"{lacks}, or if its result says that the boundary stopped it. A person must then "
            "approve it each time, so keep that command short and do the rest confined."
        )

    async def run(self, command: str, *, unconfined: bool = False) -> JsonObject:
        return await self._commands.run(command, unconfined=unconfined)

    def own_notes(self, file: PromptFile) -> None:
        return None


def default_machine(loaded: LoadedApp) -> Machine:
    """This machine or, in an app that has sandboxes, one that belongs to no thread."""
    if (block := loaded.config.sandbox) is None:
        from b4tui.runtime.tools.multi_user_machine import MultiUserMachine

        return MultiUserMachine(loaded) if loaded.hooks.auth else LocalMachine(loaded)
    from b4tui.runtime.sandboxes.lifecycle import Sandboxes

    return Sandboxes(loaded, block).of("")
