"""Keeping a transcript in step with the runtime, through lost connections and restarts."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from b4tui.client.errors import (
    ClientError,
    ConnectionLostError,
    ProtocolError,
    RefusedError,
    UnreachableError,
    UnsupportedError,
)
from b4tui.console.session.services import Services
from b4tui.console.threads.turn_trace import Trace
from b4tui.console.transcript.reducer import Transcript
from b4tui.console.transcript.subagent_records import keep_subagents, with_subagents
from b4tui.core.approvals.node_checkpoints import subagent_messages
from b4tui.core.errors import StoreError
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.decoder import UNNAMED, decode_done
from b4tui.protocol.encoder import encode_output
from b4tui.protocol.events import Delta, Done, Event, Snapshot, UserMessage
from b4tui.protocol.messages import history, json_or_text

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient, Events

RETRY_S = 0.5
# A gateway that has lost the server, or a server that is shutting down.
PASSING_STATUSES = (502, 503, 504)
# A run that sends nothing for this long is shown as waiting, with a time that each tick renews.
LONG_SILENCE_S = 5.0
TICK_S = 1.0
CUT_SHORT = "This turn was cut short before it finished. Send a message to go on."


class Follower:
    def __init__(self, services: Services, on_live: Callable[[], None] = lambda: None) -> None:
        self.transcript = Transcript()
        self.trace = Trace()
        self.outcome = Done()
        """How the latest run ended."""
        self.accepted = False
        """Whether the server may have taken the latest request."""
        self.reconnecting = False
        self.seen_update = ""
        """The `updated_at` of the thread that the transcript reflects."""
        self.context: JsonObject = {}
        """The context that the runtime keeps for a graph's thread."""
        self._services = services
        self._on_live = on_live
        self._heard_at: float | None = None

    @property
    def silence(self) -> float:
        """For how many seconds the run has sent nothing, or 0 until that is long."""
        seconds = 0 if self._heard_at is None else time.monotonic() - self._heard_at
        return seconds if seconds >= LONG_SILENCE_S else 0

    async def follow(self, client: AgentClient, thread_id: str, events: Events) -> None:
        """Apply a run's events. If they break off, catch up; the run is never sent again."""
        prompts = self.transcript.requests
        self.transcript.begin_run()
        self.trace.resume()
        self._services.changed.emit()
        self.accepted = True
        try:
            await self._apply(client, thread_id, events)
        except (RefusedError, UnreachableError):
            self.accepted = False
            self.transcript.abandon_run(prompts)
            raise
        except ConnectionLostError:
            await self._reconnect(thread_id)
        except ProtocolError as error:
            self.end(Done(error=str(error)))
        else:
            await self._mark_seen(client, thread_id)

    async def catch_up(self, thread_id: str) -> None:
        try:
            await self._read_thread(thread_id)
        except (ConnectionLostError, UnreachableError):
            await self._reconnect(thread_id)

    def end(self, done: Done) -> None:
        self.transcript.apply(done)
        self.outcome = replace(done, error=done.error or self.transcript.reply_fault)
        if self._services.target.traits.dialect == "prefix":
            self.transcript.calls.mark_unasked_compounds()
        self._services.changed.emit()

    def fail(self, message: str) -> None:
        """Report a failure of the console's own. Approval requests that were waiting still wait."""
        self.outcome = Done(error=message)
        self.transcript.note(message, "error")
        self._services.connection.note(message)

    def keep_plain_run(self, thread_id: str, text: str) -> None:
        """Write the latest run to the journal. B4 keeps only an agent's in its state."""
        if (app := self._services.target.app) and app.traits.keeps_plain_runs:
            return
        done = Done(error=CUT_SHORT) if self.transcript.running else self.outcome
        output = encode_output(done)
        self._services.record(self._services.journal.note_plain_run, thread_id, text, output)

    async def _reconnect(self, thread_id: str) -> None:
        self._services.connection.note(f"Lost the stream of {thread_id}, and is joining it again")
        try:
            while True:
                self.reconnecting = True
                self._services.changed.emit()
                try:
                    return await self._read_thread(thread_id)
                except RefusedError as error:
                    if error.status not in PASSING_STATUSES:
                        raise
                except (ConnectionLostError, UnreachableError):
                    pass
                await asyncio.sleep(RETRY_S)
        finally:
            self.reconnecting = False

    async def _read_thread(self, thread_id: str) -> None:
        client = await self._services.connection.client(patient=True)
        thread = await client.get_thread(thread_id)
        if thread.status == "busy" and await self._join(client, thread_id):
            await self._mark_seen(client, thread_id)
            return
        await self.read_state(client, thread_id)
        self.seen_update = thread.updated_at

    async def read_state(self, client: AgentClient, thread_id: str, *, live: bool = False) -> None:
        """Take the thread as it was last saved. If it is `live`, its last turn has not ended."""
        if self.transcript.running:
            keep_subagents(self._services, thread_id, self.transcript)
        state = await client.state(thread_id)
        if state is None:
            await self._read_plain_runs(client, thread_id)
            return
        try:
            prompts = await client.pending_prompts(thread_id)
        except UnsupportedError:
            prompts = self.transcript.requests if state.parked else []
        transcript = await self.rebuild(client, thread_id, state)
        transcript.requests = prompts
        for_client = state.parked and transcript.calls.left_for_client()
        finished = prompts or for_client or transcript.ends_with_answer
        self.transcript = transcript
        if not live:
            self.end(state.ending or (Done() if finished else Done(error=CUT_SHORT)))

    async def _read_plain_runs(self, client: AgentClient, thread_id: str) -> None:
        if self.transcript.running:
            self.end(Done(error=CUT_SHORT))
            return
        kept = await self.rebuild(client, thread_id, Snapshot(()))
        if len(kept.turns) > len(self.transcript.turns):
            self.transcript = kept

    async def _join(self, client: AgentClient, thread_id: str) -> bool:
        """Follow the run in progress to its end. Returns whether the transcript is whole."""
        try:
            async with aclosing(client.reattach(thread_id)) as events:
                snapshot = await anext(events)
                if not isinstance(snapshot, Snapshot):
                    raise ConnectionLostError("The server sent no snapshot.")
                if not snapshot.live:
                    return False
                self.transcript = await self.rebuild(client, thread_id, snapshot)
                self.trace = Trace()
                self._go_live()
                await self._apply(client, thread_id, events)
                return not snapshot.truncated
        except UnsupportedError:
            self._go_live()
            while (await client.get_thread(thread_id)).status == "busy":  # noqa: ASYNC110
                await asyncio.sleep(RETRY_S)
        except RefusedError as error:
            if error.code != "thread_route_unknown":
                raise
        return False

    async def _apply(self, client: AgentClient, thread_id: str, events: Events) -> None:
        apply, services = self.transcript.apply, self._services
        self._heard_at, ticking = time.monotonic(), services.spawn(self._tick())
        try:
            async with aclosing(events):
                async for event in events:
                    only_text = isinstance(event, Delta) and not self.silence
                    self._heard_at = time.monotonic()
                    self.trace.record(event)
                    if isinstance(event, Done):
                        await self._name_prompts(client, thread_id)
                        await self._read_thrown_calls(thread_id)
                        self.end(event)
                        keep_subagents(services, thread_id, self.transcript)
                    else:
                        apply(event)
                        (services.streamed if only_text else services.changed).emit()
        except asyncio.CancelledError:
            keep_subagents(services, thread_id, self.transcript)
            raise
        finally:
            self._heard_at = None
            ticking.cancel()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            if self.silence:
                self._services.changed.emit()

    async def _name_prompts(self, client: AgentClient, thread_id: str) -> None:
        """Fetch the ids of an app's own interrupts, which only the runtime's list has."""
        if any(prompt.id == UNNAMED for prompt in self.transcript.requests):
            with suppress(ClientError, StoreError):  # It still shows as waiting.
                listed = await client.pending_prompts(thread_id)
                self.transcript.requests = listed or self.transcript.requests

    async def _read_thrown_calls(self, thread_id: str) -> None:
        """Read the errors of subagents' tools, which older releases of B4 store but never send."""
        calls, stores = self.transcript.calls, self._services.stores
        if stores is None or stores.app.traits.streams_nested_errors:
            return
        if any(call.nested and call.block.result is None for call in calls):
            subagents = sum(bool(call.block.subagent) for call in calls)
            with suppress(StoreError):  # The call still shows as failed.
                stored = await asyncio.to_thread(
                    subagent_messages, stores.app, thread_id, subagents
                )
                calls.settle_from(history(stored))

    async def rebuild(self, client: AgentClient, thread_id: str, state: Snapshot) -> Transcript:
        """A transcript of the runtime's state, with what only the journal has kept."""
        services, self.context = self._services, state.context
        if state.history:
            past = await with_subagents(services, client, thread_id, state.history)
        else:
            past = _plain_run_events(await services.on_disk(services.journal.plain_runs, thread_id))
        return await asyncio.to_thread(Transcript, chain(past, state.run_so_far))

    async def _mark_seen(self, client: AgentClient, thread_id: str) -> None:
        with suppress(ClientError):
            self.seen_update = (await client.get_thread(thread_id)).updated_at

    def _go_live(self) -> None:
        self.reconnecting = False
        self._on_live()
        self._services.changed.emit()


def _plain_run_events(runs: Iterable[tuple[str, str]]) -> Iterable[Event]:
    for text, output in runs:
        yield from (UserMessage(text), decode_done(json_or_text(output)))
