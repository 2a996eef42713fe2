"""Making, releasing, copying and destroying the threads' sandboxes.

A sandbox is recorded before its provider is asked for it, and forgotten only after the provider
has destroyed it. So whenever the runtime is killed, the next one can finish the step.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

from b4tui.core.config import ConfigError
from b4tui.core.config.deployment import Sandbox, StagedWorkspaces
from b4tui.core.config.parse import parse_block
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.ownership import STAMP_KEY
from b4tui.core.threads.thread_store import Thread
from b4tui.protocol.sandboxes import TOKEN_KEY, SandboxInfo
from b4tui.runtime.errors import RequestError
from b4tui.runtime.failure_log import failure_logged
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.sandboxes.contents import SandboxContents
from b4tui.runtime.sandboxes.records import SandboxRecord, SandboxRecords
from b4tui.runtime.sandboxes.seeds import SourceBundle, WorkspaceSeed
from b4tui.runtime.sandboxes.settings import ThreadChoice, policy_for
from b4tui.runtime.sandboxes.thread_sandbox import ThreadSandbox
from b4tui.runtime.sandboxes.uploads import Uploads
from b4tui.runtime.tools.tool import call_app
from b4tui.sdk.sandbox import (
    SandboxHandle,
    SandboxPolicy,
    SandboxProvider,
    SandboxUnavailableError,
    SeedFile,
    SeedLink,
)

LOST = (
    "this thread's files are not where its provider keeps them. They were removed, are on another "
    "machine, or belong to another provider or scope. Restore that, or start a new thread."
)

_BASELINE = """
export GIT_{AUTHOR,COMMITTER}_{NAME=b4,EMAIL=b4@localhost,DATE=2000-01-01T00:00:00Z}
rm -rf .git && git init -q -b main && git add -Af && git commit -q --allow-empty -m Baseline
"""

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Slot:
    """A thread's sandbox with its users. It is kept while it is in use or holds compute."""

    sandbox: ThreadSandbox
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: int = 0
    idle_timer: asyncio.TimerHandle | None = None
    acquired_key: str | None = None


class Sandboxes:
    def __init__(self, loaded: LoadedApp, block: Sandbox) -> None:
        self.block = block
        self.provider: SandboxProvider = block.provider
        staging = block.staged_workspaces
        self.staging = staging if isinstance(staging, StagedWorkspaces) else StagedWorkspaces()
        self.records = SandboxRecords(loaded.app, self.staging)
        self.uploads = Uploads(self.records)
        self._loaded = loaded
        self._sandboxes: WeakValueDictionary[str, ThreadSandbox] = WeakValueDictionary()
        self._slots: WeakValueDictionary[str, _Slot] = WeakValueDictionary()
        self._releases: set[asyncio.Task[None]] = set()

    def of(self, thread_id: str) -> ThreadSandbox:
        made = ThreadSandbox(self._loaded, self.records, thread_id)
        return self._sandboxes.setdefault(thread_id, made)

    def policy(self, record: SandboxRecord | None) -> SandboxPolicy:
        app = self._loaded.app
        policy = policy_for(app, self.block, record.settings if record else None)
        # These may lie outside the app, as an env file in /etc does.
        secret = (app.state_dir, self._loaded.env_file, app.root / ".env")
        return replace(policy, hidden=(*policy.hidden, *secret))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Clear what a killed runtime left, and release every sandbox when the block ends."""
        with self.records.in_use():
            with failure_logged(logger, "clear what an earlier runtime left"):
                await self._clear_strays()
            try:
                yield
            finally:
                for slot in list(self._slots.values()):
                    self._release_soon(slot, even_if_used=True)
                await asyncio.gather(*self._releases)

    @asynccontextmanager
    async def in_use(self, thread: Thread) -> AsyncIterator[ThreadSandbox]:
        """The thread's sandbox, made if need be. Its idle time counts from the block's end."""
        slot = self._slot(thread.thread_id)
        slot.users += 1
        try:
            async with slot.lock:
                try:
                    await self._start(slot, thread)
                except SandboxUnavailableError:
                    raise
                except Exception as error:
                    raise SandboxUnavailableError(error_text(error)) from error
            yield slot.sandbox
        finally:
            slot.users -= 1
            if slot.idle_timer:
                slot.idle_timer.cancel()
            loop, delay = asyncio.get_running_loop(), self.block.idle_timeout_ms / 1000
            slot.idle_timer = loop.call_later(delay, self._release_soon, slot)

    async def record_of(self, thread: Thread) -> SandboxRecord | None:
        """The thread's record, and never that of an earlier thread with its id."""
        record = await asyncio.to_thread(self.records.get, thread.thread_id)
        if record is None or record.state == "deleting":
            return None
        if record.thread_created_at:
            return record if record.thread_created_at == thread.created_at else None
        return record if record.token == thread.metadata.get(TOKEN_KEY) else None

    async def contents(self, thread: Thread) -> SandboxContents:
        """The thread's files, with no process started. Raises B4's refusal if there are none."""
        record = await self.record_of(thread)
        if (record is None or record.state == "staged") and TOKEN_KEY not in thread.metadata:
            message = "This thread has no sandbox yet. Its first run makes one"
            raise RequestError(404, message, "workspace_not_found")
        if record and record.state == "creating":
            raise RequestError(409, "This thread's sandbox is not ready", "workspace_not_ready")
        if record is None or (files := await self.provider.open_files(record.key)) is None:
            raise RequestError(404, f"The sandbox is lost: {LOST}", "workspace_lost")
        return SandboxContents(record, self.records, files)

    async def describe(self, thread: Thread) -> SandboxInfo:
        record, permissions = await self.record_of(thread), None
        policy = self.policy(record)
        state: Literal["none", "running", "released", "lost"]
        try:
            await self.contents(thread)
            state = "running" if self.of(thread.thread_id).started else "released"
        except RequestError as refusal:
            state = "lost" if refusal.details["code"] == "workspace_lost" else "none"
        if record and record.settings and (own := record.settings.permissions):
            saved = await asyncio.to_thread(self.records.saved_rules, thread.thread_id)
            permissions = own.model_dump() | {"saved": saved.allow}
        return SandboxInfo(
            self.provider.name,
            state,
            str(self.of(thread.thread_id).root),
            policy.network,
            policy.timeout_ms,
            policy.pids_limit,
            self.block.idle_timeout_ms,
            policy.memory_mb,
            policy.cpus,
            policy.disk_gb,
            policy.image,
            sorted(policy.env),
            record.digest if record else None,
            permissions,
        )

    async def destroy(self, thread_id: str) -> None:
        slot = self._slot(thread_id)
        async with slot.lock:
            await self._destroy(slot)
            # A tool that outlived its run must not reach the next thread with this id.
            self._slots.pop(thread_id, None)
            self._sandboxes.pop(thread_id, None)

    @asynccontextmanager
    async def copied(self, origin: Thread, new_id: str) -> AsyncIterator[JsonObject]:
        """Copy a thread's sandbox for a fork, whose row the block makes with this metadata."""
        if TOKEN_KEY not in origin.metadata:
            yield {}
            return
        source = (await self.contents(origin)).record
        record = SandboxRecord(
            new_id, "", "copying", source.digest, source.options, source.settings
        )
        await asyncio.to_thread(self.records.add, record)
        try:
            await self.provider.copy(source.key, record.key)
        except Exception as error:
            message = f"Cannot copy this thread's sandbox for a fork: {error_text(error)}"
            raise RequestError(409, message, "sandbox_not_copied") from error
        saved = await asyncio.to_thread(self.records.saved_rules, origin.thread_id)
        rules = [entry.rule for entry in saved.entries("saved")]
        await asyncio.to_thread(self.records.save_rules, new_id, rules)
        yield {TOKEN_KEY: record.token}
        await asyncio.to_thread(self.records.set_state, new_id, "ready")

    def _slot(self, thread_id: str) -> _Slot:
        return self._slots.setdefault(thread_id, _Slot(self.of(thread_id)))

    async def _start(self, slot: _Slot, thread: Thread) -> None:
        record = await self.record_of(thread)
        if record is None:
            await self._destroy(slot)
            if TOKEN_KEY in thread.metadata:
                record = await self._adopt(thread)
        if record is None or record.state == "staged":
            record = await self._choose(thread, record)
        if slot.sandbox.started and slot.acquired_key == record.key:
            return
        if self.block.thread is not None and record.settings is None:
            raise SandboxUnavailableError(
                "this thread began before sandbox.thread was set, and so has none of the limits "
                "that it chooses. Start a new thread."
            )
        policy, is_new = self.policy(record), record.state == "creating"
        if not is_new and await self.provider.open_files(record.key) is None:
            raise SandboxUnavailableError(LOST)
        await self._end_compute(slot)
        slot.acquired_key = record.key
        handle = await self.provider.acquire(record.key, policy, self._seed(record))
        if is_new:
            await self._finish(record, handle)
        slot.sandbox.started = record, policy, handle

    async def _adopt(self, thread: Thread) -> SandboxRecord:
        """The record for a sandbox that another replica made, if its provider has the files."""
        token = thread.metadata[TOKEN_KEY]
        record = SandboxRecord(thread.thread_id, thread.created_at, "ready", token=str(token))
        is_seeded = self.block.workspace is not None or self.block.thread is not None
        if (
            is_seeded
            or not record.token.isalnum()
            or not await self.provider.open_files(record.key)
        ):
            raise SandboxUnavailableError(LOST)
        await asyncio.to_thread(self.records.add, record)
        return record

    async def _choose(self, thread: Thread, staged: SandboxRecord | None) -> SandboxRecord:
        """Decide, once, what the sandbox starts with. If that fails, nothing is recorded."""
        record = SandboxRecord(thread.thread_id, thread.created_at, "creating")
        key = "workspace" if self.block.thread is None else "thread"
        definition, source = getattr(self.block, key), None
        is_seeded = definition is not None
        if callable(definition):
            offered = await asyncio.to_thread(self._captured, staged) if staged else None
            metadata = {k: v for k, v in thread.metadata.items() if k != STAMP_KEY}
            arguments = {"thread_id": thread.thread_id, "metadata": metadata, "staged": offered}
            try:
                definition = await call_app(partial(definition, **arguments))
            except Exception as error:
                problem = f"sandbox.{key} raised {error_text(error)}"
                logger.exception("%s", problem)
                raise SandboxUnavailableError(problem) from error
        try:
            if key == "thread":
                choice = parse_block(ThreadChoice, definition)
                record, definition = replace(record, settings=choice.settings()), choice.workspace
            if is_seeded:
                seed = await asyncio.to_thread(WorkspaceSeed.capture, self._loaded.app, definition)
                source, digest = seed.source, await asyncio.to_thread(lambda: seed.source.digest)
                record = replace(record, digest=digest, options=seed.options)
        except ConfigError as error:
            place = ".".join(error.path) or "its value"
            problem = f"what sandbox.{key} gives is not valid. {place}: {error.problem}"
            raise SandboxUnavailableError(problem) from None
        if refusals := self.provider.refusals(self.policy(record)):
            raise SandboxUnavailableError(" ".join(refusals))
        await asyncio.to_thread(self.records.add, record, source)
        return record

    def _captured(self, staged: SandboxRecord) -> JsonObject:
        source = SourceBundle(tuple(self.records.files(staged.digest)))
        return WorkspaceSeed(source, staged.options).to_json()

    def _seed(self, record: SandboxRecord) -> Iterator[SeedFile | SeedLink]:
        yield from self.records.files(record.digest)
        for link in record.options.environment_links:
            yield SeedLink(link.path, link.target)

    async def _finish(self, record: SandboxRecord, handle: SandboxHandle) -> None:
        if record.options.baseline:
            result = await handle.exec.run_command(_BASELINE, handle.workspace_root)
            if result.exit_code:
                problem = f"the baseline commit failed, and needs git. {result.stderr.strip()}"
                raise SandboxUnavailableError(problem)
        mark = {TOKEN_KEY: record.token}
        await asyncio.to_thread(self._loaded.threads.update_metadata, record.thread_id, mark)
        await asyncio.to_thread(self.records.set_state, record.thread_id, "ready")

    async def _destroy(self, slot: _Slot) -> None:
        thread_id = slot.sandbox.thread_id
        await self._end_compute(slot)
        if record := await asyncio.to_thread(self.records.get, thread_id):
            await asyncio.to_thread(self.records.set_state, thread_id, "deleting")
            await self.provider.destroy(record.key)
            await asyncio.to_thread(self.records.remove, thread_id)

    def _release_soon(self, slot: _Slot, even_if_used: bool = False) -> None:
        async def release() -> None:
            async with slot.lock:
                if even_if_used or not slot.users:
                    with failure_logged(logger, "release a sandbox"):
                        await self._end_compute(slot)

        task = asyncio.create_task(release())
        self._releases.add(task)
        task.add_done_callback(self._releases.discard)

    async def _end_compute(self, slot: _Slot) -> None:
        if slot.idle_timer:
            slot.idle_timer.cancel()
        key, slot.acquired_key, slot.sandbox.started = slot.acquired_key, None, None
        if key is not None:
            await self.provider.release(key)

    async def _clear_strays(self) -> None:
        await asyncio.to_thread(self.records.drop_unused_sources)
        await self.provider.clear_strays()
        for record in await asyncio.to_thread(self.records.unfinished):
            thread = await asyncio.to_thread(self._loaded.threads.get_thread, record.thread_id)
            if record.state == "deleting" or thread is None:
                await self.destroy(record.thread_id)
