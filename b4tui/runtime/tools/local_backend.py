"""The workspace backend of an app with no sandbox: its own folder, and commands on this machine."""

from __future__ import annotations

from pathlib import Path

from b4tui.core.offloads.output_folder import OutputFolder
from b4tui.core.system_prompt.prompt_files import PromptFile
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.rule_sources import Rules
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.tools.offloading import Offloader
from b4tui.sdk.backends import FilesystemBackend, LocalFilesystem


class LocalBackend:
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
