"""The latest turn as it was watched: what took how long, and the events as they came."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from b4tui.protocol.events import (
    ArgumentsDelta,
    Delta,
    Done,
    Event,
    Interrupt,
    MessageEnd,
    ReasoningDelta,
    SubagentStart,
    TextDelta,
    ToolCalled,
    ToolResult,
    Usage,
)

MAX_RAW_EVENTS = 2_000

Kind = Literal["model", "tool", "subagent", "approval"]


@dataclass(eq=False)
class Span:
    kind: Kind
    name: str
    depth: int
    start: float
    """Its start, in seconds since the turn began."""
    end: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(eq=False)
class RawEvent:
    at: float
    name: str
    pieces: list[str] = field(default_factory=list)
    """Its data. The tokens of a text are gathered in one, as a secret may span several."""


class Trace:
    """A turn's spans and events.

    No runtime reports when a model is called, so that is taken to be when the last tool ends.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.events: deque[RawEvent] = deque(maxlen=MAX_RAW_EVENTS)
        self._began = time.monotonic()
        self._models: dict[str | None, Span] = {}
        self._calls: dict[str, Span] = {}
        self._texts: dict[tuple[str, str | None], RawEvent] = {}
        self._idle_since: dict[str | None, float] = {}
        self._wait: Span | None = None

    @property
    def now(self) -> float:
        return time.monotonic() - self._began

    def resume(self) -> None:
        if self._wait is not None:
            self._wait.end, self._wait = self.now, None
        self._idle_since[None] = self.now

    def record(self, event: Event) -> None:
        now, scope = self.now, event.scope
        self._keep_raw(event, now)
        match event:
            case TextDelta() | ReasoningDelta() | ArgumentsDelta() | MessageEnd():
                self._model(scope).end = now
            case Usage():
                model = self._model(scope)
                model.end = now
                model.input_tokens, model.output_tokens = event.input_tokens, event.output_tokens
            case ToolCalled():
                self._begin_call(event, now)
            case ToolResult():
                self._end_call(event, now)
            case SubagentStart():
                self._idle_since[scope] = now
                if call := self._calls.get(scope or ""):
                    call.kind, call.name = "subagent", event.name
            case Interrupt():
                self._wait = self._wait or Span("approval", "waiting for you", 0, now)
            case Done():
                self._end_run(now)

    def _begin_call(self, event: ToolCalled, now: float) -> None:
        # A resume begins with the calls that were parked, which no model has just made.
        resumed = self.spans and self.spans[-1].kind == "approval"
        if not (event.replayed or resumed or event.scope in self._models):
            self._model(event.scope).end = now
        self._calls[event.id] = Span("tool", event.name, self._depth(event.scope), now)
        self._add(self._calls[event.id], event.scope)

    def _end_call(self, event: ToolResult, now: float) -> None:
        self._models.pop(event.scope, None)
        self._idle_since[event.scope] = now
        if call := self._calls.get(event.id):
            call.end = now

    def _end_run(self, now: float) -> None:
        for span in self.spans:
            span.end = now if span.end is None else span.end
        self._models.clear()
        if self._wait is not None:
            self._wait.start = now
            self.spans.append(self._wait)

    def _model(self, scope: str | None) -> Span:
        if scope not in self._models:
            start = self._idle_since.get(scope, 0)
            self._models[scope] = Span("model", "model", self._depth(scope), start)
            self._add(self._models[scope], scope)
        return self._models[scope]

    def _add(self, span: Span, scope: str | None) -> None:
        """Put a subagent's span under its own `task`, whatever has started since."""
        place = len(self.spans)
        if (task := self._calls.get(scope or "")) and task in self.spans:
            later = range(self.spans.index(task) + 1, place)
            place = next((n for n in later if self.spans[n].depth < span.depth), place)
        self.spans.insert(place, span)

    def _depth(self, scope: str | None) -> int:
        return self._calls[scope].depth + 1 if scope in self._calls else 0

    def _keep_raw(self, event: Event, now: float) -> None:
        name, data = event.frame or ("", "")
        if isinstance(event, Delta):
            if (raw := self._texts.get((name, event.scope))) is None:
                raw = self._texts[name, event.scope] = RawEvent(now, name)
                self.events.append(raw)
            raw.pieces.append(event.text)
        else:
            self._texts = {key: raw for key, raw in self._texts.items() if key[1] != event.scope}
            self.events.append(RawEvent(now, name, [data]))
