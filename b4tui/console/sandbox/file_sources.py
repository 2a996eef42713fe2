"""Reading a thread's sandbox: through the Python runtime's endpoints, or B4's inspection."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from b4tui.client.errors import RefusedError, UnsupportedError
from b4tui.console.sandbox.sandbox_facts import sandbox_block
from b4tui.console.session.services import Services
from b4tui.core.app.description import value_at
from b4tui.core.errors import B4Error
from b4tui.core.offloads.output_folder import FOLDER
from b4tui.core.permissions.confinement import SANDBOX_WORKSPACE
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.messages import as_list, as_object, as_text
from b4tui.protocol.sandboxes import FileChange, SandboxChanges, SandboxInfo

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient

# The most that B4 allows.
INSPECTION_LIMITS = {"maxFileBytes": 16 << 20, "maxTotalBytes": 32 << 20}

NOT_SHOWN = (
    "This server does not show a sandbox's files, so there are no changes, diffs or outputs to "
    "read here. B4 shows them if the app sets sandbox.workspaceRead, with a sandbox.workspace or "
    "sandbox.thread and a thread-access policy."
)
_INSPECTION_REFUSALS = {
    "run_in_flight": "B4 shows a sandbox's files only between runs.",
    "workspace_inspection_refused": (
        "B4 shows no file of a sandbox while one is executable, binary, a link or too large."
    ),
}


class FileSource(Protocol):
    """One thread's files."""

    is_live: ClassVar[bool]
    """Whether it knows the seed, and is cheap to read again. B4's inspection is neither."""

    async def changes(self) -> SandboxChanges: ...

    async def read(self, path: str, *, seeded: bool = False) -> bytes | None:
        """A file as a tool would read it, or as it was seeded. None if there is no such file."""


@dataclass(frozen=True)
class LiveFiles:
    is_live: ClassVar[bool] = True
    client: AgentClient
    thread_id: str
    info: SandboxInfo

    async def changes(self) -> SandboxChanges:
        return await self.client.sandbox_changes(self.thread_id)

    async def read(self, path: str, *, seeded: bool = False) -> bytes | None:
        return await self.client.sandbox_file(self.thread_id, path, seeded=seeded)


@dataclass(frozen=True)
class InspectedFiles:
    """The files at one moment. B4 does not say what they started as, so all count as added."""

    is_live: ClassVar[bool] = False
    files: dict[str, bytes]
    unread: tuple[str, ...]
    """The names in the root that the inspection did not look under."""

    async def changes(self) -> SandboxChanges:
        listed = SandboxChanges([], [])
        for path, data in sorted(self.files.items()):
            group = listed.outputs if path.startswith(f"{FOLDER}/") else listed.changes
            group.append(FileChange(path, "added", size=len(data)))
        return listed

    async def read(self, path: str, *, seeded: bool = False) -> bytes | None:
        name = posixpath.relpath(SANDBOX_WORKSPACE / path, SANDBOX_WORKSPACE)
        if name.partition("/")[0] in ("..", *self.unread):
            raise B4Error(f"B4 does not show {path}.")
        return None if seeded else self.files.get(name)


async def open_files(services: Services, thread_id: str) -> FileSource:
    """The best way that the runtime has to read the thread's files. Raises if it has none."""
    client = await services.connection.client()
    try:
        return LiveFiles(client, thread_id, await client.sandbox(thread_id))
    except RefusedError as error:
        if not (isinstance(error, UnsupportedError) or error.code == "debugger_off"):
            raise
    try:
        return await _inspect(client, thread_id, sandbox_block(services))
    except UnsupportedError:
        raise B4Error(NOT_SHOWN) from None
    except RefusedError as error:
        if cause := _INSPECTION_REFUSALS.get(error.code or ""):
            raise B4Error(f"{cause} It says: {error}") from error
        raise


async def read_known(services: Services, thread_id: str, paths: Iterable[str]) -> dict[str, bytes]:
    """Those of the files whose content is certain. One that does not exist is empty."""
    known = {}
    with suppress(B4Error):
        source = await open_files(services, thread_id)
        for path in paths:
            with suppress(B4Error):
                known[path] = await source.read(path) or b""
    return known


async def _inspect(client: AgentClient, thread_id: str, block: JsonObject) -> InspectedFiles:
    """One link or binary file fails B4's whole read, so the links that it seeds are named."""
    seeded = map(as_object, as_list(value_at(block, "workspace", "environmentLinks")))
    links = {as_text(link.get("path")): as_text(link.get("target")) for link in seeded}
    links = {path: target for path, target in links.items() if "/" not in path}
    options: JsonObject = {**INSPECTION_LIMITS, "expectedRootSymlinks": links}
    skipped: list[str] = []
    try:
        found = await client.inspect_workspace(thread_id, options)
    except RefusedError as error:
        if error.code != "workspace_inspection_refused":
            raise
        skipped = options["excludeRootDirectories"] = [".git"]
        found = await client.inspect_workspace(thread_id, options)
    texts = as_object(found.get("files"))
    files = {path: as_text(text).encode(errors="replace") for path, text in texts.items()}
    return InspectedFiles(files, (*links, *skipped))
