"""One model call: its chunks relayed as events, then joined into a message that is safe to keep."""

from __future__ import annotations

import secrets
import uuid
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCall, ToolCallChunk

from b4tui.core.text import well_formed
from b4tui.runtime.agent.results import Emit, announce_call
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, TASK_TOOL_NAME
from b4tui.runtime.values import parse_storable, plain, reasoning_of


@dataclass
class _DraftCall:
    id: str
    provider_id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)


class Reply:
    def __init__(self, emit: Emit, used_call_ids: set[str | None]) -> None:
        self.id = str(uuid.uuid4())
        self.faults: dict[str | None, str] = {}
        """Why a call cannot be attempted, by its id."""
        self._emit = emit
        self._used_call_ids = used_call_ids
        self._chunks: list[AIMessageChunk] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_DraftCall] = []
        self._open_calls: dict[int | None, _DraftCall] = {}

    def add(self, chunk: AIMessage) -> None:
        if not isinstance(chunk, AIMessageChunk):  # From a model that does not stream.
            chunk = AIMessageChunk(**chunk.model_dump(exclude={"type"}))
        self._chunks.append(chunk)
        if reasoning := reasoning_of(chunk):
            self._reasoning.append(reasoning)
            self._emit("reasoning", well_formed(reasoning))
        if text := str(chunk.text):
            self._text.append(text)
            self._emit("chunk", well_formed(text))
        for piece in chunk.tool_call_chunks:
            self._add_to_call(piece)

    def finish(self) -> AIMessage:
        whole = AIMessageChunk(content="") + self._chunks
        message = AIMessage(
            plain(whole.content),
            id=self.id,
            additional_kwargs=plain(whole.additional_kwargs),
            response_metadata=plain(whole.response_metadata),
            usage_metadata=whole.usage_metadata,
            tool_calls=[self._parse(call) for call in self._calls],
        )
        if message.usage_metadata:
            names = {"provider": "model_provider", "model": "model_name"}
            known = message.response_metadata
            source = {name: known[key] for name, key in names.items() if key in known}
            self._emit("usage", {**source, "usage_metadata": message.usage_metadata})
        if self._text or self._reasoning:
            self._emit("message_end", {"messageId": self.id})
        for call in message.tool_calls:
            announce_call(self._emit, call, messageId=self.id)
        return message

    def so_far(self) -> list[AIMessage]:
        """The words that the user has seen of a reply that was cut off. Its calls are dropped."""
        text, reasoning = (well_formed("".join(part)) for part in (self._text, self._reasoning))
        extra = {"reasoning_content": reasoning} if reasoning else {}
        return [AIMessage(text, id=self.id, additional_kwargs=extra)] if text.strip() else []

    def _add_to_call(self, piece: ToolCallChunk) -> None:
        index, given_id = piece.get("index"), piece.get("id")
        call = None if index is None else self._open_calls.get(index)
        if call is None or (given_id and call.provider_id and given_id != call.provider_id):
            call = self._open_calls[index] = _DraftCall(self._unique_id(given_id), given_id)
            self._calls.append(call)
        call.name = call.name or well_formed(piece.get("name") or "")
        call.pieces.append(piece.get("args") or "")
        if call.name in (PLAN_TOOL_NAME, TASK_TOOL_NAME):  # These have events of their own.
            return
        delta = well_formed(call.pieces[-1])
        self._emit(
            "tool_call_args",
            {"id": call.id, "name": call.name, "delta": delta, "messageId": self.id},
        )

    def _unique_id(self, given: str | None) -> str:
        """Answers and results are matched by id, and local servers omit or repeat theirs."""
        call_id = well_formed(given or "")
        if not call_id or call_id in self._used_call_ids:
            call_id = f"call_{secrets.token_hex(8)}"
        self._used_call_ids.add(call_id)
        return call_id

    def _parse(self, call: _DraftCall) -> ToolCall:
        # LangChain would complete truncated JSON, and so run `rm -r build` for `rm -r build/tmp`.
        try:
            text = "".join(call.pieces).strip() or "{}"
            args = parse_storable(text)
            if not isinstance(args, dict):
                raise ValueError("they are not an object")
        except ValueError as error:
            self.faults[call.id] = f"The arguments are not valid JSON for a tool: {error}"
            args = {}
        return ToolCall(name=call.name or "unnamed", args=args, id=call.id, type="tool_call")
