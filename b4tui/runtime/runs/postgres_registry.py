"""The claims of every replica that shares a database, and what replicas ask of each other.

A run that nobody rejoins sends nothing. The messages between replicas are:

    cancel ID TOKEN CHANNEL    stop the run that has this claim, and answer on that channel
    watch ID TOKEN CHANNEL     send its stream there
    leave ID                   the viewer has gone
    part ID LEFT BASE64        a piece of an answer, which LEFT more pieces complete
    end ID                     no more answers follow; if none came, there is no such run
    look NAME CHANNEL          say whether the workspace has this file
"""

from __future__ import annotations

import asyncio
import logging
import secrets
import tempfile
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from b4tui.core.errors import StoreError
from b4tui.protocol.encoder import frame
from b4tui.runtime.errors import RequestError, shutting_down
from b4tui.runtime.runs.live_events import MAX_VIEWER_LAG_BYTES
from b4tui.runtime.runs.local_state import LocalState
from b4tui.runtime.runs.registry import Claim, Frames, LocalRunRegistry
from b4tui.sdk.postgres.claims import ClaimTable, Holder, Replica
from b4tui.sdk.postgres.database import CLAIM_LOST, Fence
from b4tui.sdk.postgres.pool import Pool
from b4tui.sdk.postgres.replica_session import TransactionPoolerError, replica_session

RETRY_S = 0.5
SILENCE_S = 1
"""After this long with no answer, a replica checks that the run is still there."""
ANSWER_LIMIT_S = 10
FLUSH_LIMIT_S = 2
PART_BYTES = 5_700
"""A piece of this size, as base64, fits a notification's 8,000 bytes."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Held:
    claim: Claim
    token: str
    fence: Fence


class _Answers:
    """What a run's replica sends for one request. None is the end."""

    def __init__(self, thread_id: str, holder: Holder) -> None:
        self.thread_id, self.holder = thread_id, holder
        self.request_id = secrets.token_hex(8)
        self._queue: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._parts: list[bytes] = []
        self._unread_bytes = 0
        self._ended = False

    def add(self, part: bytes, *, is_last: bool) -> None:
        if self._ended:
            return
        self._parts.append(part)
        if not is_last:
            return
        whole, self._parts = b"".join(self._parts), []
        if self._unread_bytes > MAX_VIEWER_LAG_BYTES:
            self._queue.put_nowait(frame("detached", {"reason": "overflow"}))
            self.end()
        else:
            self._unread_bytes += len(whole)
            self._queue.put_nowait(whole)

    def end(self) -> None:
        self._ended = True
        self._queue.put_nowait(None)

    async def get(self) -> bytes | None:
        answer = await self._queue.get()
        self._unread_bytes -= len(answer or b"")
        return answer


class PostgresRunRegistry:
    sees_every_run = True

    def __init__(self, pool: Pool, local_state: LocalState) -> None:
        self._pool, self._table = pool, ClaimTable(pool)
        self._local_state = local_state
        self._local = LocalRunRegistry()
        self._held: dict[str, _Held] = {}
        self._replica: Replica | None = None
        self._session: asyncio.Task[None] | None = None
        self._connect_decided = asyncio.Event()
        """Set while the database has let this replica in, or has refused it."""
        self._failure = ""
        self._asked: WeakValueDictionary[str, _Answers] = WeakValueDictionary()
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._channels_sharing_workspace: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self) -> None:
        self._session = asyncio.create_task(self._stay_connected())

    async def claim(self, thread_id: str) -> Claim | None:
        replica = await self._connected()
        if (claim := await self._local.claim(thread_id)) is None:
            return None
        token = secrets.token_hex(16)
        fence = self._table.new_fence(thread_id, token)
        claim.fenced = fence.applied
        self._held[thread_id] = _Held(claim, token, fence)
        try:
            if await asyncio.to_thread(self._table.take, thread_id, token, replica):
                return claim
        except BaseException:  # The row may have been written all the same.
            self._spawn(self._give_up_later(thread_id, token))
            await self._forget(claim)
            raise
        await self._forget(claim)
        return None

    async def release(self, claim: Claim) -> None:
        held = self._held[claim.thread_id]
        try:
            if not held.fence.lost:
                await asyncio.to_thread(self._table.give_up, claim.thread_id, held.token)
        except StoreError:
            self._spawn(self._give_up_later(claim.thread_id, held.token))
        finally:
            held.fence.released = True
            await self._forget(claim)

    async def is_claimed(self, thread_id: str) -> bool:
        return thread_id in self._held or await self._holder(thread_id) is not None

    async def cancel(self, thread_id: str) -> bool:
        return await self._local.cancel(thread_id) or bool(await self._ask("cancel", thread_id))

    async def subscribe(self, thread_id: str) -> Frames | None:
        if (frames := await self._local.subscribe(thread_id)) is not None:
            return frames
        asked = await self._ask("watch", thread_id)
        return asked and self._relayed(*asked)

    async def close(self) -> None:
        if (session := self._session) is None:
            return
        self._session = None
        if self._answering:  # Viewers on other replicas have yet to get `done`.
            await asyncio.wait(self._answering.values(), timeout=FLUSH_LIMIT_S)
        tasks = [session, *self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def require_ready(self) -> None:
        await self._connected()

    def require_one_folder(self, refusal: str) -> None:
        """Refuse to use something in `.b4/` that another replica cannot see. It blocks."""
        if self._table.channels_outside(self._local_state.folder):
            raise StoreError(refusal)

    def require_one_workspace(self) -> None:
        """Refuse to write a file that another replica would not find. It blocks."""
        local = self._local_state
        others = self._table.channels_outside(local.folder)
        if unknown := others - self._channels_sharing_workspace:
            # Nothing else tells one network volume from two copies of a folder.
            with tempfile.NamedTemporaryFile(dir=local.workspace, prefix=".b4tui-") as probe:
                seen = self._table.poll(unknown, f"look {Path(probe.name).name}", ANSWER_LIMIT_S)
            if not unknown & self._table.channels_outside(local.folder) <= set(seen):
                raise StoreError(
                    "Nothing was written, since another replica of the app cannot see this "
                    "workspace/. Mount one volume there on all of them."
                )
        self._channels_sharing_workspace = others

    async def _forget(self, claim: Claim) -> None:
        del self._held[claim.thread_id]
        await self._local.release(claim)

    async def _give_up_later(self, thread_id: str, token: str) -> None:
        while True:
            await asyncio.sleep(RETRY_S)
            with suppress(StoreError):
                return await asyncio.to_thread(self._table.give_up, thread_id, token)

    async def _holder(self, thread_id: str) -> Holder | None:
        return await asyncio.to_thread(self._table.holder, thread_id)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    # The session

    async def _connected(self) -> Replica:
        """This replica. Like the pool, it waits a while for a database that is away."""
        if self._session is None:
            raise shutting_down()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pool.timeout):
                await self._connect_decided.wait()
        if self._replica is None:
            raise StoreError(self._failure or "Postgres does not answer. Try again.")
        return self._replica

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._listen(Replica())
            except TransactionPoolerError as error:
                self._connect_decided.set()
                self._note_failure(str(error))
            except Exception as error:
                self._connect_decided.clear()
                self._note_failure(str(error))
            finally:
                self._disconnect()
            await asyncio.sleep(RETRY_S)

    async def _listen(self, replica: Replica) -> None:
        local = self._local_state
        async with replica_session(self._pool, replica, self._send) as payloads:
            alone = bool(local.unshared)
            enrolled = await asyncio.to_thread(
                self._table.enrol, replica, local.folder, alone=alone
            )
            self._connect_decided.set()
            if not enrolled:
                self._note_failure(local.refusal())
                return
            self._replica, self._failure = replica, ""
            async for payload in payloads:
                self._receive(replica, payload)

    def _note_failure(self, failure: str) -> None:
        if failure != self._failure:
            logger.warning("This replica takes no runs for now. %s", failure)
        self._failure = failure

    def _disconnect(self) -> None:
        self._replica = None
        for held in self._held.values():
            held.fence.lost = True
            held.claim.lose(CLAIM_LOST)
        for answers in list(self._asked.values()):
            answers.end()

    def _receive(self, replica: Replica, payload: str) -> None:
        match payload.split(" "):
            case ["cancel" | "watch" as verb, request_id, token, channel]:
                task = self._spawn(self._answer(verb, request_id, token, channel))
                self._answering[request_id] = task
                task.add_done_callback(lambda _: self._answering.pop(request_id, None))
            case ["leave", request_id] if request_id in self._answering:
                self._answering[request_id].cancel()
            case ["part", request_id, left, part] if answers := self._asked.get(request_id):
                answers.add(b64decode(part), is_last=left == "0")
            case ["end", request_id] if answers := self._asked.get(request_id):
                answers.end()
            case ["look", name, channel]:
                self._spawn(self._look(replica, name, channel))

    async def _send(self, channel: str, *payloads: str) -> None:
        await asyncio.to_thread(self._table.notify, channel, payloads)

    # Asking about another replica's run

    async def _ask(self, verb: str, thread_id: str) -> tuple[bytes, _Answers] | None:
        """The first answer and the rest, or None if the thread has no run."""
        if (holder := await self._holder(thread_id)) is None:
            return None
        replica, answers = await self._connected(), _Answers(thread_id, holder)
        self._asked[answers.request_id] = answers
        request = f"{verb} {answers.request_id} {holder.token} {replica.channel}"
        await self._send(holder.channel, request)
        try:
            async with asyncio.timeout(ANSWER_LIMIT_S):
                first = await self._next(answers)
        except TimeoutError:
            self._spawn(self._leave(answers))
            message = "The replica that has this thread's run does not answer. Restart it"
            raise RequestError(503, message, "replica_unresponsive") from None
        return None if first is None else (first, answers)

    async def _next(self, answers: _Answers) -> bytes | None:
        """The next answer. A run gives up its claim before its `done`, which gets time to come."""
        has_claim = True
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE_S):
                    return await answers.get()
            if not has_claim:
                return None
            has_claim = await self._holder(answers.thread_id) == answers.holder

    async def _relayed(self, first: bytes, answers: _Answers) -> AsyncIterator[bytes]:
        """The stream of another replica's run. If that replica dies, it ends with no `done`."""
        try:
            yield first
            with suppress(StoreError):
                while (frames := await self._next(answers)) is not None:
                    yield frames
        finally:
            if self._replica:
                self._spawn(self._leave(answers))

    async def _leave(self, answers: _Answers) -> None:
        with suppress(StoreError):
            await self._send(answers.holder.channel, f"leave {answers.request_id}")

    # Answering other replicas

    async def _look(self, replica: Replica, name: str, channel: str) -> None:
        with suppress(StoreError, OSError):
            is_there = await asyncio.to_thread((self._local_state.workspace / name).exists)
            await self._send(channel, replica.channel if is_there else "no")

    async def _answer(self, verb: str, request_id: str, token: str, channel: str) -> None:
        thread_id = next((id for id, held in self._held.items() if held.token == token), None)
        found: Frames | None = None
        if thread_id is not None and verb == "watch":
            found = await self._local.subscribe(thread_id)
        elif thread_id is not None and await self._local.cancel(thread_id):
            found = b"cancelled"
        with suppress(StoreError):
            if isinstance(found, bytes):
                await self._send(channel, *_parts(request_id, found))
            elif found is not None:
                async for frames in found:
                    await self._send(channel, *_parts(request_id, frames))
            await self._send(channel, f"end {request_id}")


def _parts(request_id: str, answer: bytes) -> list[str]:
    pieces = [answer[start : start + PART_BYTES] for start in range(0, len(answer), PART_BYTES)]
    return [
        f"part {request_id} {len(pieces) - number} {b64encode(piece).decode()}"
        for number, piece in enumerate(pieces, 1)
    ]
