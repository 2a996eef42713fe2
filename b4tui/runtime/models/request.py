"""From a thread's stored history to a request that its model's provider accepts.

Whatever happened earlier in the thread, the request is mended and the store is left as it is.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.runnables import Runnable

from b4tui.core.system_prompt.assembly import system_prompt
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.message_cache import MessageCache
from b4tui.runtime.models.adjustments import Adjustments
from b4tui.runtime.models.model_internals import provider_and_name
from b4tui.runtime.models.shortening import media_count, shorten, size_of, text_only
from b4tui.runtime.models.tool_schemas import with_tools
from b4tui.runtime.runners.agent.results import Step, with_edit_note

ORIGIN_KEY = "b4_origin"
"""In a reply's `response_metadata`: digests of the model that made it, and of its request."""

_NO_REPLY = "(No reply.)"
_NO_CONTENT = "(Empty.)"
_MISSING_REPLY, _MISSING_QUESTION = AIMessage(_NO_REPLY), HumanMessage(_NO_CONTENT)
_BEFORE_IMAGES = "(The images in these results come next.)"
_SHORTENED = "Parts of this conversation were left out, since it is too long to send whole."
_CACHE_MARK = {"type": "ephemeral"}
_PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_CALL_ID_KEYS = {"tool_use": "id", "tool_call": "id", "function_call": "call_id"}
_UNSENT_FIELDS = ("b4_notices", "function_call", "tool_calls", "refusal")
_REASONING_FIELDS = ("reasoning_content", "reasoning_details")

_turns = MessageCache["_SentTurn"]()
"""By the turn's first message."""


@dataclass(frozen=True)
class Destination:
    """A chat model, and what tells it apart from the others that a thread may have used."""

    model: BaseChatModel
    provider: str
    name: str
    id: str

    @classmethod
    def of(cls, model: BaseChatModel) -> Destination:
        provider, name = provider_and_name(model)
        settings = ("openai_api_base", "anthropic_api_url", "base_url", "use_responses_api")
        place = [str(getattr(model, setting, None)) for setting in settings]
        return cls(model, provider, name, _digest([provider, name, *place]))

    @property
    def is_ours(self) -> bool:
        """Whether it is one of the runtime's own classes, which use httpx and change no message."""
        return type(self.model).__module__.rpartition(".")[0] == __package__

    @property
    def changes_no_message(self) -> bool:
        """Whether requests can share their messages. An eval's replay does not even read them."""
        return self.is_ours or self.id == "replay"

    @property
    def binds_thinking(self) -> bool:
        """Whether the model refuses a thinking block once anything before it has changed."""
        return self.provider == "anthropic" or "claude" in self.name

    @property
    def refuses_images(self) -> bool:
        """Whether LangChain's profile of the model says so. Otherwise a rejection tells."""
        return (getattr(self.model, "profile", None) or {}).get("image_inputs") is False

    @property
    def takes_images_in_results(self) -> bool:
        """Chat Completions takes an image only from the user."""
        is_responses = bool(getattr(self.model, "use_responses_api", False))
        return is_responses or self.provider in ("anthropic", "google_genai", "ollama")

    @property
    def takes_response_schema(self) -> bool:
        """Whether the provider can hold a reply to a schema while it offers tools."""
        return self.provider in ("openai", "anthropic")

    @property
    def needs_cache_marks(self) -> bool:
        """Whether to ask for caching: Anthropic needs that, unless the app asks itself."""
        own = getattr(self.model, "model_kwargs", {})
        return self.provider == "anthropic" and "cache_control" not in own


@dataclass(frozen=True)
class Briefing:
    """What a model is told besides the history."""

    stable_prompt: str
    changing_prompt: str
    """The end of the system prompt, which the agent's own work rewrites."""
    tools: Sequence[JsonObject]
    response_schema: JsonObject | None = None
    """The JSON Schema that the provider is to hold the reply's text to."""

    def followed_by(self, text: str) -> Briefing:
        return replace(self, changing_prompt=system_prompt([self.changing_prompt, text]))

    @property
    def size(self) -> int:
        return len(dump_json([self.stable_prompt, self.changing_prompt, self.tools]).encode())


@dataclass(frozen=True)
class ModelRequest:
    model: Runnable[LanguageModelInput, AIMessage]
    messages: list[AnyMessage]
    history: list[AnyMessage]
    """The part of the history that `messages` was made from."""
    is_shortened: bool
    origin: JsonObject
    """What to store with the reply, under `ORIGIN_KEY`."""

    @property
    def history_size(self) -> int:
        return sum(map(size_of, self.history))


@dataclass(frozen=True)
class _SentTurn:
    """A turn, and what it became in a request."""

    rest: list[AnyMessage]
    """Its messages after the first."""
    readable: list[AnyMessage]
    sent: list[AnyMessage]
    call_ids: set[str]


def build_request(
    history: Sequence[AnyMessage],
    briefing: Briefing,
    destination: Destination,
    adjustments: Adjustments,
) -> ModelRequest:
    """One system message, then turns that alternate, with a result after each call."""
    kept, messages = _turn_by_turn(history, destination, adjustments)
    shortened = shorten(kept, adjustments.room) if adjustments.room else None
    if shortened:
        kept, briefing = shortened, briefing.followed_by(_SHORTENED)
        messages = [*_with_results(kept, destination, adjustments, _WireIds(set()))]
    prompt = [text for text in (briefing.stable_prompt, briefing.changing_prompt) if text.strip()]

    messages = list(_alternating(messages))
    origin = {"model": destination.id}
    if destination.binds_thinking:
        messages, origin["request"] = _without_stale_thinking(messages, [prompt, briefing.tools])
    if adjustments.reasoning == "required" or adjustments.signed_calls:
        messages = [_with_required_fields(message, adjustments) for message in messages]

    model = with_tools(destination.model, destination.provider, briefing.tools)
    if briefing.response_schema is not None:
        model = model.bind(**_output_format(destination.provider, briefing.response_schema))
    if prompt:
        system = _system_message(prompt, destination.needs_cache_marks)
        messages = with_system(system, messages, adjustments)
    if destination.needs_cache_marks:
        model = model.bind(cache_control=_CACHE_MARK)
    return ModelRequest(model, messages, kept, shortened is not None, origin)


def with_system(
    system: SystemMessage, messages: Sequence[AnyMessage], adjustments: Adjustments
) -> list[AnyMessage]:
    """The system message first. Where there is no such role, it opens the user's first message."""
    if adjustments.system_role:
        return [system, *messages]
    first, *rest = messages
    if isinstance(first.content, str):
        return [HumanMessage(system_prompt([system.text, first.content])), *rest]
    return [HumanMessage([{"type": "text", "text": system.text}, *first.content]), *rest]


def _output_format(provider: str, schema: JsonObject) -> JsonObject:
    if provider == "anthropic":
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    named = {"name": "b4_response", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _turn_by_turn(
    history: Sequence[AnyMessage], destination: Destination, adjustments: Adjustments
) -> tuple[list[AnyMessage], list[AnyMessage]]:
    """The history as the model can read it, and that with its results in place.

    A turn that an earlier request has sent in the same way is not worked out again.
    """
    readable: list[AnyMessage] = []
    sent: list[AnyMessage] = []
    used_ids: set[str] = set()
    variant = destination.id, destination.refuses_images, adjustments
    may_keep = destination.changes_no_message
    starts = [
        index for index, message in enumerate(history) if not index or message.type == "human"
    ]
    for start, end in pairwise([*starts, len(history)]):
        first, rest = history[start], [*history[start + 1 : end]]
        turn = _turns.get(first, variant) if may_keep else None
        if not (turn and turn.rest == rest and used_ids.isdisjoint(turn.call_ids)):
            kept = [_readable(with_edit_note(m), destination, adjustments) for m in (first, *rest)]
            ids = _WireIds(used_ids)
            turn = _SentTurn(
                rest, kept, [*_with_results(kept, destination, adjustments, ids)], ids.own
            )
            if may_keep and not ids.met_earlier:
                _turns.keep(first, turn, variant)
        readable += turn.readable
        sent += turn.sent
        used_ids |= turn.call_ids
    return readable, sent


def _readable(message: AnyMessage, destination: Destination, adjust: Adjustments) -> AnyMessage:
    """A message with only what this model can read. Signatures and reasoning go to their maker."""
    is_foreign = message.type == "ai" and _origin(message).get("model") != destination.id
    is_unseen = message.type == "tool" and media_count(message) and destination.refuses_images
    if is_foreign or is_unseen or message.id in adjust.text_only:
        message = text_only(message)
    content = _without_blanks(message.content)
    if not isinstance(message, AIMessage):
        return message.model_copy(update={"content": content or _NO_CONTENT})
    if not (message.text.strip() or message.tool_calls):
        return AIMessage(_NO_REPLY)
    if isinstance(content, list) and not _has_same_calls(content, message.tool_calls):
        return _readable(text_only(message), destination, adjust)
    unsent = _UNSENT_FIELDS + (_REASONING_FIELDS if adjust.reasoning == "never" else ())
    fields = {key: value for key, value in message.additional_kwargs.items() if key not in unsent}
    return message.model_copy(update={"content": content, "additional_kwargs": fields})


def _without_blanks(content: str | list[Any]) -> str | list[Any]:
    if isinstance(content, str):
        return content if content.strip() else ""
    blocks = ({"type": "text", "text": b} if isinstance(b, str) else b for b in content)
    # A block with an id is an item of the Responses API, which the reasoning before it requires.
    return [b for b in blocks if b.get("type") != "text" or "id" in b or b.get("text", "").strip()]


def _has_same_calls(blocks: Sequence[JsonObject], calls: Sequence[ToolCall]) -> bool:
    """Whether the blocks that repeat the calls still match them. A new id makes them stale."""
    ids = [b.get(_CALL_ID_KEYS[b["type"]]) for b in blocks if b.get("type") in _CALL_ID_KEYS]
    return not ids or ids == [call["id"] for call in calls]


def _with_results(
    history: Sequence[AnyMessage], destination: Destination, adjustments: Adjustments, ids: _WireIds
) -> Iterator[AnyMessage]:
    """Each call followed by one result, in the order of the calls, and no other results."""
    for index, message in enumerate(history):
        if isinstance(message, ToolMessage):
            continue
        if not (isinstance(message, AIMessage) and message.tool_calls):
            yield message
            continue
        stored = _results_after(history, index)
        calls, results = [], []
        for call in message.tool_calls:
            result = stored.get(call["id"]) or Step(call).cancelled(may_have_run=True)
            call_id = ids.take(str(call["id"]), is_own=bool(_origin(message)))
            name = re.sub(r"[^a-zA-Z0-9_-]", "_", call["name"])[:64]  # A model may invent one.
            calls.append(ToolCall(name=name, args=call["args"], id=call_id, type="tool_call"))
            # The extras are for people, and hold what the call printed and its traceback.
            sent = {"tool_call_id": call_id, "name": name, "additional_kwargs": {}}
            results.append(result.model_copy(update=sent))
        is_unchanged = calls == message.tool_calls
        reply = message if is_unchanged else AIMessage(message.text, tool_calls=calls)
        if destination.takes_images_in_results and adjustments.calls != "as_text":
            yield from _arranged(reply, results, adjustments)
        else:
            yield from _with_images_apart(reply, results, adjustments)


def _with_images_apart(
    reply: AIMessage, results: Sequence[ToolMessage], adjustments: Adjustments
) -> Iterator[AnyMessage]:
    """The results as text, and then their images in a message of the user's."""
    parts: list[Any] = []
    texts = []
    for result in results:
        if media_count(result):
            heading = (
                f"From the result of {result.name} ({result.tool_call_id}), not from the user:"
            )
            images = (p for p in result.content if isinstance(p, dict) and p["type"] != "text")
            parts += [{"type": "text", "text": heading}, *images]
            result = result.model_copy(update={"content": str(result.text)})
        texts.append(result)
    yield from _arranged(reply, texts, adjustments)
    if parts:
        yield from (AIMessage(_BEFORE_IMAGES), HumanMessage(parts))


def _arranged(
    reply: AIMessage, results: Sequence[ToolMessage], adjustments: Adjustments
) -> Iterator[AnyMessage]:
    if adjustments.calls == "as_text":
        calls = (f"[Called {call['name']}: {dump_json(call['args'])}]" for call in reply.tool_calls)
        yield AIMessage("\n".join([reply.text, *calls]).strip())
        yield HumanMessage("\n".join(f"[{r.name} returned: {dump_json(r.text)}]" for r in results))
    elif adjustments.calls == "singly" and len(results) > 1:
        text, fields = str(reply.text), reply.additional_kwargs
        for call, result in zip(reply.tool_calls, results, strict=True):
            yield AIMessage(text, additional_kwargs=fields, tool_calls=[call])
            yield result
            text, fields = "", {}
    else:
        yield reply
        yield from results


def _results_after(history: Sequence[AnyMessage], index: int) -> dict[str | None, ToolMessage]:
    results: dict[str | None, ToolMessage] = {}
    while (index := index + 1) < len(history) and isinstance(m := history[index], ToolMessage):
        results.setdefault(m.tool_call_id, m)
    return results


class _WireIds:
    """The ids under which calls are sent, after those that `earlier` turns have used."""

    def __init__(self, earlier: set[str]) -> None:
        self.own: set[str] = set()
        self.met_earlier = False
        """Whether an id was changed for being one of the earlier turns'."""
        self._earlier = earlier

    def take(self, call_id: str, *, is_own: bool) -> str:
        """A call's id to send: the model's own, or else nine characters, which all accept."""
        if not is_own:
            call_id = _digest(call_id)[:9]
        while call_id in self.own or call_id in self._earlier:
            self.met_earlier |= call_id in self._earlier
            call_id = _digest(call_id)[:9]
        self.own.add(call_id)
        return call_id


def _alternating(messages: Iterable[AnyMessage]) -> Iterator[AnyMessage]:
    """A reply before each of the user's later messages, as Gemma's and Mistral's templates ask."""
    last = None
    for message in messages:
        if message.type == "human" and last in ("human", "tool"):
            yield _MISSING_REPLY
        elif message.type == "ai" and last in (None, "ai"):
            yield _MISSING_QUESTION
        yield message
        last = message.type


def _without_stale_thinking(
    messages: Iterable[AnyMessage], opening: Any
) -> tuple[list[AnyMessage], str]:
    """The messages, with thinking kept only after the very request that produced it.

    Also returns the digest of this request, which the next reply is bound to.
    """
    digest, kept = _digest(opening), []
    for message in messages:
        if message.type == "ai" and _origin(message).get("request") != digest:
            message = text_only(message)
        kept.append(message)
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        digest = _digest([digest, message.type, message.content, calls])
    return kept, digest


def _with_required_fields(message: AnyMessage, adjustments: Adjustments) -> AnyMessage:
    """Placeholders for what DeepSeek, Kimi and Gemini require of any model's reply."""
    if not isinstance(message, AIMessage):
        return message
    fields = dict(message.additional_kwargs)
    if adjustments.reasoning == "required" and not fields.get("reasoning_content"):
        fields["reasoning_content"] = " "
    if adjustments.signed_calls and message.tool_calls and not fields.get("extra_content"):
        fields["extra_content"] = {message.tool_calls[0]["id"]: _PLACEHOLDER_SIGNATURE}
    return message.model_copy(update={"additional_kwargs": fields})


def _system_message(prompt: Sequence[str], mark_for_cache: bool) -> SystemMessage:
    if not mark_for_cache:
        return SystemMessage(system_prompt(prompt))
    first, *rest = ({"type": "text", "text": text} for text in prompt)
    return SystemMessage([{**first, "cache_control": _CACHE_MARK}, *rest])


def _origin(message: AnyMessage) -> JsonObject:
    origin: JsonObject = message.response_metadata.get(ORIGIN_KEY, {})
    return origin


def _digest(value: Any) -> str:
    return hashlib.sha256(dump_json(value).encode(errors="replace")).hexdigest()[:16]
