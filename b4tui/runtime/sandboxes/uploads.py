"""Staged workspaces: a client uploads a source, and then names it when it creates a thread."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import Field

from b4tui.core.config import ConfigError
from b4tui.core.config.parse import parse_block
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.errors import RequestError
from b4tui.runtime.sandboxes.records import SandboxRecord, SandboxRecords, source_not_held
from b4tui.runtime.sandboxes.seeds import (
    DIGEST,
    SeedOptions,
    SourceBundle,
    WorkspaceSeed,
    options_of,
)

MAX_STAMP_BYTES = 16 * 1024
MAX_CREATES = 4


class WorkspaceRequest(SeedOptions):
    """The `workspace` of `POST /threads`."""

    source_digest: str = Field(pattern=DIGEST)

    @classmethod
    def parse(cls, given: object) -> WorkspaceRequest:
        try:
            return parse_block(cls, given)
        except ConfigError as error:
            place = ".".join(("workspace", *error.path))
            raise RequestError(400, f"{place}: {error.problem}", "invalid_request") from None


class Uploads:
    """Takes and checks uploads. Each is held in memory meanwhile, so only a few go at once."""

    def __init__(self, records: SandboxRecords) -> None:
        self._records = records
        self._is_uploading = False
        self._creates = 0

    @contextmanager
    def uploading(self, stamp: JsonObject | None) -> Iterator[None]:
        if len(dump_json(stamp).encode()) > MAX_STAMP_BYTES:
            message = f"The thread access policy's stamp is over {MAX_STAMP_BYTES} bytes"
            raise RequestError(422, message, "workspace_uploader_invalid")
        if self._is_uploading:
            raise RequestError(429, "Another upload is in flight. Try again", "upload_in_flight")
        self._is_uploading = True
        try:
            yield
        finally:
            self._is_uploading = False

    def keep(self, digest: str, body: bytes, stamp: JsonObject | None) -> bool:
        """Check and hold a bundle. Returns whether it is new. Blocks."""
        try:
            source = SourceBundle.from_bundle(json.loads(body))
        except (ValueError, RecursionError) as error:
            raise RequestError(400, "Malformed request body", "invalid_request") from error
        except ConfigError as error:
            raise RequestError(422, str(error), "workspace_source_invalid") from None
        if source.digest != digest:
            message = f"The bundle's digest is {source.digest}, and the path names another"
            raise RequestError(400, message, "digest_mismatch")
        return self._records.upload(source, stamp)

    async def uploaders(self, wanted: WorkspaceRequest) -> list[JsonObject] | None:
        return await asyncio.to_thread(self._records.uploaders, wanted.source_digest)

    async def require_usable(self, wanted: WorkspaceRequest) -> None:
        if self._creates >= MAX_CREATES:
            message = "Too many threads are being given a workspace. Try again"
            raise RequestError(429, message, "workspace_create_in_flight")
        self._creates += 1
        try:
            await asyncio.to_thread(self._check, wanted)
        finally:
            self._creates -= 1

    async def stage(self, thread: Thread, wanted: WorkspaceRequest) -> None:
        """Keep the source for the thread, whose resolver gets it at the first run."""
        record = SandboxRecord(
            thread.thread_id, thread.created_at, "staged", wanted.source_digest, options_of(wanted)
        )
        await asyncio.to_thread(self._records.add, record)

    def _check(self, wanted: WorkspaceRequest) -> None:
        if self._records.uploaders(wanted.source_digest) is None:
            raise source_not_held(422)
        try:
            WorkspaceSeed(SourceBundle(tuple(self._records.files(wanted.source_digest))), wanted)
        except ConfigError as error:
            raise RequestError(422, str(error), "workspace_invalid") from None
