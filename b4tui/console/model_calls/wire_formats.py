"""The requests and replies of each provider's API, read into one form.

The APIs are Chat Completions, Responses, Anthropic's Messages, Gemini's and Ollama's. Their shapes
do not clash, so each is known by its keys. What is not known is kept, as JSON.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.messages import as_list, as_object, as_text

PartKind = Literal["text", "reasoning", "call", "result", "media", "error", "other"]

_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_HISTORY_KEYS = ("messages", "input", "contents", "prompt")
_ROLES = {"model": "assistant", "developer": "system"}
_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio")


@dataclass(frozen=True)
class MessagePart:
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    kind: PartKind
    text: str
    """For a call, its arguments as JSON."""
    name: str = ""
    """The tool of a call or a result."""
    call_id: str = ""

    @property
    def title(self) -> str:
        if self.kind in ("call", "result"):
            return f"{self.name or 'tool'} {self.kind}"
        return self.role if self.kind == "text" else f"{self.role} {self.kind}"


@dataclass(frozen=True)
class OfferedTool:
    name: str
    description: str
    schema: Any


@dataclass(frozen=True)
class ReadRequest:
    system: str
    tools: list[OfferedTool]
    messages: list[MessagePart]
    parameters: JsonObject


def read_request(body: JsonObject) -> ReadRequest:
    parts = [p for key in _SYSTEM_KEYS for p in _content("system", body.get(key))]
    for key in _HISTORY_KEYS:
        history = body.get(key)
        for message in history if isinstance(history, list) else [history]:
            parts += _message(message)
    opening = next((n for n, part in enumerate(parts) if part.role != "system"), len(parts))
    names = {part.call_id: part.name for part in parts if part.kind == "call"}
    messages = [
        replace(p, name=names.get(p.call_id, "")) if p.kind == "result" and not p.name else p
        for p in parts[opening:]
    ]
    read = (*_SYSTEM_KEYS, *_HISTORY_KEYS, "tools")
    return ReadRequest(
        "\n\n".join(part.text for part in parts[:opening]),
        [tool for given in as_list(body.get("tools")) for tool in _tools(as_object(given))],
        messages,
        {key: value for key, value in body.items() if key not in read},
    )


def read_reply(body: str) -> list[MessagePart]:
    """A whole or a streamed reply. One that is no JSON, such as a proxy's page, is an error."""
    events = _events(body)
    if not events:
        return [MessagePart("assistant", "error", body)] if body.strip() else []
    if whole := as_list(as_object(events[-1].get("response")).get("output")):
        events = [{"output": whole}]
    parts: list[tuple[MessagePart, list[str]]] = []
    places: dict[object, int] = {}
    for event in events:
        for place, part in _fragments(event):
            if part.kind == "call" and part.name:
                places[place] = len(parts)
                parts.append((part, [part.text]))
            elif part.kind == "call" and place in places:
                parts[places[place]][1].append(part.text)
            elif parts and parts[-1][0].kind == part.kind in ("text", "reasoning"):
                parts[-1][1].append(part.text)
            elif part.text:
                parts.append((part, [part.text]))
    return [replace(part, text="".join(texts)) for part, texts in parts]


def _events(body: str) -> list[JsonObject]:
    with suppress(ValueError):
        whole = json.loads(body)
        return [as_object(event) for event in (whole if isinstance(whole, list) else [whole])]
    events = []
    for line in body.split("\n"):
        with suppress(ValueError):
            events.append(as_object(json.loads(line.removeprefix("data:"))))
    return events


def _fragments(event: JsonObject) -> list[tuple[object, MessagePart]]:
    """What an event adds to a reply. A call's later fragments have its place, and no name."""
    match event:
        case {"error": error} | {"response": {"error": error}} if error:
            return [(None, MessagePart("assistant", "error", _as_json(error)))]
        case {"choices": [dict(choice), *_]}:
            said = choice.get("delta") or choice.get("message") or choice.get("text")
        case {"message": said, "done": _} | {"response": said, "done": _}:
            pass
        case _:
            place = event.get("index", event.get("output_index"))
            return [(place, part) for part in _event_parts(event)]
    message = said if isinstance(said, dict) else {"content": said}
    words = _message(message | {"role": "assistant", "tool_calls": None})
    calls = map(as_object, as_list(message.get("tool_calls")))
    return [
        *((None, part) for part in words),
        *((str(call.get("index")), _function_call(call)) for call in calls),
    ]


def _event_parts(event: JsonObject) -> Iterable[MessagePart]:
    """The parts in an event of Gemini, Anthropic or the Responses API."""
    match event:
        case {"candidates": [{"content": content}, *_]} | {"type": "message", "content": content}:
            return _content("assistant", content)
        case {"content_block": dict(block)} | {"type": "response.output_item.added", "item": block}:
            return _message(as_object(block) | {"input": "", "arguments": ""})
        case {"delta": {"partial_json": str(text)}}:
            return [_call("", text, "")]
        case {"delta": {"text": _} | {"thinking": _} as delta}:
            return _content("assistant", delta)
        case {"type": "response.function_call_arguments.delta", "delta": str(text)}:
            return [_call("", text, "")]
        case {"type": str(kind), "delta": str(text)}:
            return [MessagePart("assistant", "reasoning" if "reasoning" in kind else "text", text)]
    return (part for item in as_list(event.get("output")) for part in _message(item))


def _tools(tool: JsonObject) -> Iterator[OfferedTool]:
    declared = tool.get("functionDeclarations") or [tool.get("function") or tool]
    for each in map(as_object, as_list(declared)):
        keys = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")
        schema = next((each[key] for key in keys if key in each), each)
        name = each.get("name") or each.get("type") or next(iter(each), "")
        yield OfferedTool(str(name), as_text(each.get("description")), schema)


def _message(message: Any) -> Iterator[MessagePart]:
    if not isinstance(message, dict):
        yield from _content("user", message)
        return
    if "role" not in message and "parts" not in message:  # An item of the Responses API.
        yield from _content("assistant", message)
        return
    role = as_text(message.get("role")) or "user"
    role = _ROLES.get(role, role)
    if role == "tool":
        name = as_text(message.get("name") or message.get("tool_name"))
        yield _result(message.get("content"), name, message.get("tool_call_id"))
        return
    thoughts = (as_text(message.get(k)) for k in ("reasoning_content", "reasoning", "thinking"))
    if thought := next(filter(None, thoughts), ""):
        yield MessagePart(role, "reasoning", thought)
    for key in ("content", "parts", "refusal"):
        yield from _content(role, message.get(key))
    yield from (MessagePart(role, "media", "[image]") for _ in as_list(message.get("images")))
    yield from (_function_call(as_object(call)) for call in as_list(message.get("tool_calls")))


def _content(role: str, content: Any) -> Iterator[MessagePart]:
    match content:
        case None | "":
            pass
        case str(text):
            yield MessagePart(role, "text", text)
        case list(blocks) | {"parts": list(blocks)}:
            for block in blocks:
                yield from _content(role, block)
        case {"thought": True, "text": str(text)} | {"thinking": str(text)}:
            yield MessagePart(role, "reasoning", text)
        case {"type": "reasoning"}:
            yield MessagePart(role, "reasoning", _text_of(content.get("summary")))
        case {"text": str(text)} | {"refusal": str(text)}:
            yield from _content(role, text)
        case dict():
            yield _block(role, content)


def _block(role: str, block: JsonObject) -> MessagePart:
    """A part that is not words."""
    match block:
        case {"type": "tool_use", "input": args} | {"type": "function_call", "arguments": args}:
            return _call(block.get("name"), args, block.get("call_id") or block.get("id"))
        case {"functionCall": dict(call)}:
            return _call(call.get("name"), call.get("args", {}), call.get("id"))
        case {"type": "tool_result"}:
            return _result(block.get("content"), "", block.get("tool_use_id"))
        case {"type": "function_call_output"}:
            return _result(block.get("output"), "", block.get("call_id"))
        case {"functionResponse": dict(result)}:
            name = as_text(result.get("name"))
            return _result(_as_json(result.get("response")), name, result.get("id"))
        case {"type": kind} if kind in _MEDIA:
            return MessagePart(role, "media", "[image]" if "image" in kind else "[file]")
        case {"inlineData": _} | {"fileData": _}:
            return MessagePart(role, "media", "[file]")
    return MessagePart(role, "other", dump_json(block))


def _function_call(call: JsonObject) -> MessagePart:
    function = as_object(call.get("function"))
    return _call(function.get("name"), function.get("arguments", ""), call.get("id"))


def _call(name: Any, arguments: Any, call_id: Any) -> MessagePart:
    return MessagePart("assistant", "call", _as_json(arguments), as_text(name), as_text(call_id))


def _result(content: Any, name: str, call_id: Any) -> MessagePart:
    return MessagePart("tool", "result", _text_of(content), name, as_text(call_id))


def _text_of(content: Any) -> str:
    return "\n".join(part.text for part in _content("", content))


def _as_json(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dump_json(value)
