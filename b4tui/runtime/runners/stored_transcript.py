"""What a thread remembers of a graph, chain or workflow: the events of its runs, in order.

An agent's past can be read from its messages, but a graph's cannot: nodes rewrite the state, and
the path is not in it. So the events are kept, in the checkpointer, where they go with the thread.
Each batch is one pending write on one empty checkpoint, which any saver stores in linear space.
The entries are a stored format.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.types import StateSnapshot

from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.decoder import decode_state
from b4tui.protocol.encoder import encode_past_event
from b4tui.protocol.events import Done, Emit, Event, Prose
from b4tui.runtime.debugging.switch import debugger_is_on, with_allowed_diagnostics
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import plain
from b4tui.runtime.runners.agent.state import ParkedCall, StoredThread
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.runtime.runs.live_events import joined

# The entries that are no events. Requests wait only while `waiting` is the last entry.
_BOOKKEEPING = ("settings", "params", "waiting", "resume", "recording")


class StoredTranscript:
    """One route's transcript on one thread. Only the thread's run may add to it."""

    def __init__(self, saver: BaseCheckpointSaver[Any], route_id: str, thread_id: str) -> None:
        self.entries: list[JsonObject] = []
        self.config: RunnableConfig = {
            "configurable": {"thread_id": thread_id, "checkpoint_ns": f"transcript:{route_id}"}
        }
        self._saver = saver
        self._batches = 0

    @property
    def id(self) -> str | None:
        """None until something has been added."""
        return self.config["configurable"].get("checkpoint_id")

    async def load(self) -> StoredTranscript:
        if saved := await self._saver.aget_tuple(self.config):
            batches = sorted(saved.pending_writes or ())
            self.config, self._batches = saved.config, int(batches[-1][0]) if batches else 0
            self.entries = [entry for *_, batch in batches for entry in json.loads(batch)]
        return self

    async def create(self) -> None:
        if self.id is None:
            self.config = await self._saver.aput(self.config, empty_checkpoint(), {}, {})

    async def add(self, entries: Sequence[JsonObject]) -> None:
        await self.create()
        self._batches += 1
        writes = [("entries", dump_json(entries))]
        await self._saver.aput_writes(self.config, writes, f"{self._batches:012}")

    def last(self, kind: str) -> Any:
        """The data of the newest entry of a kind, if there is one."""
        return next((e.get("data") for e in reversed(self.entries) if e["type"] == kind), None)

    def turn_start(self, turn: int) -> int:
        """How many entries the first `turn` turns have."""
        starts = [index for index, entry in enumerate(self.entries) if entry["type"] == "input"]
        if not 0 <= turn <= len(starts):
            raise RequestError(400, f"The thread has {len(starts)} turns", "turn_not_found")
        return [*starts, len(self.entries)][turn]

    def inputs_since_failure(self) -> list[JsonObject]:
        """The entries that open each turn after the last one that failed."""
        inputs: list[JsonObject] = []
        for entry in self.entries:
            match entry:
                case {"type": "input"}:
                    inputs.append(entry)
                case {"type": "done", "data": {"output": {"error": _}}}:
                    inputs.clear()
        return inputs

    def last_turn(self) -> Sequence[Event]:
        starts = (i for i, entry in enumerate(self.entries) if entry["type"] == "input")
        return decode_state({"transcript": self.entries[max(starts, default=0) :]}).history


@dataclass(frozen=True)
class TranscribedThread(StoredThread):
    """A thread as a graph, chain or workflow left it."""

    transcript: StoredTranscript

    @classmethod
    def of_values(cls, values: JsonObject, transcript: StoredTranscript) -> TranscribedThread:
        """A thread whose values are in no checkpoint."""
        config: RunnableConfig = {"configurable": {}}
        return cls(StateSnapshot(values, (), config, None, None, None, (), ()), transcript)

    @property
    def checkpoint_id(self) -> str | None:
        return super().checkpoint_id or self.transcript.id

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.transcript.last("params") or {})

    @property
    def messages(self) -> list[AnyMessage]:
        """One for each turn. Those in a graph's state may have been trimmed, or be anything."""
        inputs = (entry["data"] for entry in self.transcript.entries if entry["type"] == "input")
        return [HumanMessage(dump_json(given)) for given in inputs]

    @property
    def requests(self) -> list[JsonObject]:
        entries = self.transcript.entries
        return entries[-1]["data"] if entries and entries[-1]["type"] == "waiting" else []

    @property
    def waiting(self) -> list[ParkedCall]:
        """The requests as the decision log reads them. None has a rule to save."""
        return [cast(ParkedCall, {**request, "suggestions": []}) for request in self.requests]

    @property
    def settings(self) -> JsonObject:
        return self.transcript.last("settings") or {"context": {}, "configurable": {}}

    def values(self) -> Any:
        return None if self.checkpoint_id is None else shown(self.snapshot.values)

    def past(self) -> JsonObject:
        """The fields that a state has beyond B4's."""
        events = [entry for entry in self.transcript.entries if entry["type"] not in _BOOKKEEPING]
        return {"transcript": with_allowed_diagnostics(events), **self.settings}

    def to_json(self) -> JsonObject:
        return {
            "config": self.snapshot.config,
            "created_at": self.snapshot.created_at,
            "metadata": shown(self.snapshot.metadata or {}),
            "next": ["__interrupt__"] if self.requests else [],
            "parent_config": self.snapshot.parent_config,
            "values": self.values(),
            **self.past(),
            **({"recording": self._recording()} if debugger_is_on() else {}),
        }

    def _recording(self) -> JsonObject:
        """What an eval needs besides the transcript: see `call_recorder`."""
        turns: list[list[JsonObject]] = []
        for entry in self.transcript.entries:
            if entry["type"] == "input":
                turns.append([])
            elif entry["type"] == "recording":
                turns[-1] += entry["data"]
        return {"params": self.params, "turns": turns}


@dataclass
class Transcriber:
    """Passes one run's events on to its viewers, and keeps them for the transcript."""

    before: TranscribedThread
    viewers: Emit = lambda _: None
    recording: deque[JsonObject] = field(default_factory=deque)
    """The entries of `call_recorder` that are not yet saved. Any thread may add one."""
    _entries: list[JsonObject] = field(default_factory=list)
    _events: list[Event] = field(default_factory=list)

    def open(self, scope: RunScope, given: Any) -> JsonObject:
        """Begin a turn, and return the settings that it runs with."""
        anchor = self.before.snapshot.config["configurable"].get("checkpoint_id")
        self._entries.append({"type": "input", "data": given, "checkpointId": anchor})
        if (settings := self.before.settings | scope.settings) != self.before.settings:
            self.note("settings", settings)
        if scope.params != self.before.params:
            self.note("params", scope.params)
        return settings

    def emit(self, event: Event) -> None:
        self._events.append(event)
        self.viewers(event)

    def note(self, kind: str, data: Any = None) -> None:
        self._entries += [*self._take_events(), {"type": kind, "data": data}]

    def end(self, done: Done) -> None:
        """Keep how the turn ended. The run itself tells the viewers."""
        self._events.append(done)

    async def save(self) -> None:
        await self.before.transcript.create()  # First, so that a cancel cannot lose the batch.
        if batch := [*self._entries, *self._take_events()]:
            self._entries = []
            await self.before.transcript.add(batch)

    def _take_events(self) -> Iterator[JsonObject]:
        events, self._events = self._events, []
        if events and (count := len(self.recording)):  # Nothing may follow `done` or `waiting`.
            yield {"type": "recording", "data": [self.recording.popleft() for _ in range(count)]}
        for _, pieces in groupby(events, _text_of):
            yield encode_past_event(joined(list(pieces)))


def shown(value: Any) -> Any:
    """A part of a graph's state as JSON. It is only for reading, so any value will do."""
    try:
        return plain(value)
    except (TypeError, ValueError):
        return f"<{type(value).__name__} with no JSON form>"


def _text_of(event: Event) -> object:
    """What the pieces of one text have in common, and no two other events have."""
    return (type(event), event.message_id) if isinstance(event, Prose) else id(event)
