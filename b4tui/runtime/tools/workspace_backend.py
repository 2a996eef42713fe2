"""Where the workspace tools act: this machine, or a thread's sandbox."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from b4tui.core.system_prompt.prompt_files import PromptFile
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.rule_sources import Rules
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.tools.local_backend import LocalBackend
from b4tui.runtime.tools.multi_user_backend import MultiUserBackend
from b4tui.runtime.tools.offloading import Offloader
from b4tui.sdk.backends import FilesystemBackend


class WorkspaceBackend(Protocol):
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


def default_backend(loaded: LoadedApp) -> WorkspaceBackend:
    """The local backend or, in an app that has sandboxes, a sandbox that belongs to no thread."""
    if (block := loaded.config.sandbox) is None:
        return MultiUserBackend(loaded) if loaded.hooks.auth else LocalBackend(loaded)
    from b4tui.runtime.sandboxes.lifecycle import Sandboxes

    return Sandboxes(loaded, block).of("")
