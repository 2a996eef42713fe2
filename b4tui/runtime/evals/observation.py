"""A turn's events, read as its calls, its model's replies and its transcript."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from b4tui.core.evals.cases import RecordedCall, RecordedReply, unreadable_call
from b4tui.core.evals.drift import digest
from b4tui.core.evals.placeholders import Placeholders
from b4tui.core.evals.run_result import MadeCall
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol import events
from b4tui.protocol.encoder import encode_past_event
from b4tui.runtime.runs.live_events import joined

_NOT_KEPT = (events.ArgumentsDelta, events.ToolStep, events.ReasoningDelta)


@dataclass
class _Message:
    pieces: list[str] = field(default_factory=list)
    call_ids: list[str] = field(default_factory=list)


class Observation:
    """Every value that it gives is portable."""

    def __init__(self, placeholders: Placeholders, call_checks: Mapping[str, JsonObject]) -> None:
        self.calls: dict[str, MadeCall] = {}
        self.input_tokens = self.output_tokens = 0
        self._portable, self._call_checks = placeholders.portable, call_checks
        self._messages: defaultdict[str | None, defaultdict[str, _Message]] = defaultdict(
            lambda: defaultdict(_Message)
        )
        """By the `task` call of their subagent, then by id."""
        self._events: list[list[events.Event]] = []

    def emit(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text, message_id):
                self._messages[event.scope][message_id].pieces.append(text)
            case events.ToolCalled(id, name, arguments) if id not in self.calls:
                subagent = event.subagent.name if event.subagent else ""
                self.calls[id] = MadeCall(name, self._portable(arguments), subagent=subagent)
                self._messages[event.scope][event.message_id].call_ids.append(id)
            case events.ToolResult(id, _, value, status) if id in self.calls:
                self.calls[id].result, self.calls[id].status = self._portable(value), status
            case events.Usage(sent, written):
                self.input_tokens += sent
                self.output_tokens += written
        last: Any = self._events[-1][0] if self._events else None
        is_text = isinstance(event, events.TextDelta) and isinstance(last, events.TextDelta)
        if is_text and getattr(event, "message_id", None) == last.message_id:
            self._events[-1].append(event)
        elif not isinstance(event, _NOT_KEPT):
            self._events.append([event])

    @property
    def text(self) -> str:
        """The route's last message, if no call followed it."""
        last = next(reversed(self._messages[None].values()), _Message())
        return "" if last.call_ids else self._text(last)

    def transcript(self, given: Any, ending: events.Done) -> list[JsonObject]:
        past = map(encode_past_event, [*map(joined, self._events), ending])
        return list(self._portable([{"type": "input", "data": given}, *past]))

    def replies(
        self, given: Any, briefings: Mapping[str | None, Sequence[str]], scope: str | None = None
    ) -> list[RecordedReply]:
        """An agent's replies, each with its request's digest. `given` is what it was asked."""
        replies = []
        for message, briefing in zip(
            self._messages[scope].values(), briefings.get(scope, ()), strict=False
        ):
            calls = [self._recorded_call(id, briefings) for id in message.call_ids]
            fields: JsonObject = {"text": self._text(message), "calls": calls}
            fields["request"] = f"{briefing}-{digest(self._portable(given))}"
            if calls or fields["text"].strip():
                replies.append(RecordedReply(**{k: v for k, v in fields.items() if v}))
            given = [self.calls[id].result for id in message.call_ids]
        return replies

    def _recorded_call(
        self, id: str, briefings: Mapping[str | None, Sequence[str]]
    ) -> RecordedCall:
        call = self.calls[id]
        fields: JsonObject = {"tool": call.tool, "args": call.args}
        fields |= unreadable_call(call.result) | self._portable(self._call_checks.get(id, {}))
        fields["replies"] = self.replies(call.args, briefings, id)
        return RecordedCall(**{key: value for key, value in fields.items() if value})

    def _text(self, message: _Message) -> str:
        return str(self._portable("".join(message.pieces)))
