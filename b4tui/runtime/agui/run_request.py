"""Reading a `RunAgentInput`, with B4's limits and codes. All that it holds is untrusted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ag_ui import core as ag
from pydantic import ValidationError

from b4tui.core.config.deployment import Agui
from b4tui.core.text.json_text import JsonObject, dump_json, is_shallow
from b4tui.core.threads.client_tool_calls import CLIENT_PREFIX, ClientResult
from b4tui.runtime.approvals.resume_entries import ResumeEntry, parse_entry
from b4tui.runtime.errors import RequestError
from b4tui.runtime.models.tool_schemas import portable
from b4tui.runtime.tools.content_blocks import from_blocks
from b4tui.runtime.tools.tool import RichResult, definition

MAX_ID_CHARS = 256
MAX_TOOLS = 32
MAX_TOOL_NAME_CHARS = 64 - len(CLIENT_PREFIX)  # Providers take 64, and see the prefix too.
MAX_DESCRIPTION_CHARS = 1024
MAX_SCHEMA_CHARS = 8192
MAX_SCHEMA_LEVELS = 8
MAX_EXPANDED_VALUES = 4096
MAX_TOOLS_CHARS = 32_768
MAX_RESULT_BYTES = 64 * 1024

_TOOL_NAME = re.compile(rf"(?!{CLIENT_PREFIX})[a-zA-Z0-9_-]{{1,{MAX_TOOL_NAME_CHARS}}}")


class EnvelopeError(RequestError):
    """A part of the input that the route does not take."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(422, message, code)
        self._b4_code = "B4_E5402" if "response_schema" in code else "B4_E5401"

    def to_json(self) -> JsonObject:
        return {"error": {**super().to_json()["error"], "code": self._b4_code}}


@dataclass(frozen=True)
class RunRequest:
    thread_id: str
    run_id: str
    tools: dict[str, JsonObject]
    """The client's tools, by the names that the model sees."""
    response_schema: JsonObject | None
    entries: list[ResumeEntry]
    messages: Sequence[ag.Message]
    state: JsonObject
    """Only the keys that name the route's dynamic segments are used."""

    @property
    def is_resuming(self) -> bool:
        return bool(self.entries) or (bool(self.messages) and self.messages[-1].role == "tool")

    def route_input(self) -> JsonObject:
        """The newest user message alone. The stored history is the only one that a model sees."""
        newest = next((m for m in reversed(self.messages) if isinstance(m, ag.UserMessage)), None)
        if newest is None:
            return {"messages": []}
        rich = as_result(_content(newest.content))
        content = [{"type": "text", "text": rich.text}, *rich.images] if rich.images else rich.text
        return {"messages": [{"role": "user", "content": content}]}

    def result_for(self, call_id: str) -> ClientResult | None:
        sent = (m for m in self.messages if isinstance(m, ag.ToolMessage))
        if (message := next((m for m in sent if m.tool_call_id == call_id), None)) is None:
            return None
        content = _content(message.content)
        if message.error:
            failure = f"Error: {message.error}"
            if isinstance(content, str):
                content = f"{failure}\n{content}".strip()
            else:
                content = [{"type": "text", "text": failure}, *content]
        if _text_bytes(content) > MAX_RESULT_BYTES:
            problem = f"A tool's result can have at most {MAX_RESULT_BYTES:,} bytes of text"
            raise RequestError(413, problem, "client_tool_result_too_large")
        return content


def parse_input(body: JsonObject) -> ag.RunAgentInput:
    try:
        return ag.RunAgentInput.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise RequestError(400, f"Invalid RunAgentInput. {place}: {first['msg']}") from error


def read_run_request(given: ag.RunAgentInput, route_id: str, settings: Agui) -> RunRequest:
    _check_id("threadId", given.thread_id, "invalid_thread_id")
    if "/" in given.thread_id:
        # No path under /threads could name the thread, to read, cancel or delete it.
        raise EnvelopeError("invalid_thread_id", "threadId cannot hold a slash")
    _check_id("runId", given.run_id, "invalid_run_id")
    if re.fullmatch(r"(?!1\.)\d+\.\d+", given.protocol_version or ""):
        raise RequestError(400, "This server speaks AG-UI 1", "unsupported_protocol_version")
    if "state" in given.model_fields_set and not isinstance(given.state, dict):
        raise EnvelopeError("invalid_state", "state must be an object")
    if given.tools and route_id not in settings.client_tools:
        message = f"This route takes no client tools. List {route_id} in server.agui.clientTools"
        raise EnvelopeError("client_tools_not_allowed", message)
    schema = _response_schema(given.forwarded_props, route_id, settings)
    tools, entries = _definitions(given.tools or ()), list(map(_entry, given.resume or ()))
    return RunRequest(
        given.thread_id, given.run_id, tools, schema, entries, given.messages, given.state or {}
    )


def takes_prop(settings: Agui, route_id: str, name: str) -> bool:
    """Whether the route takes this key of `forwardedProps`."""
    opened = settings.client_forwarded_props
    if not isinstance(opened, dict):
        return route_id in opened
    lists = (opened.get(key, ()) for key in (route_id, "*"))
    return any(names is True or name in names for names in lists)


def as_result(content: ClientResult) -> RichResult:
    """Text and inline images. Any other part becomes a line of text, so no URL is fetched."""
    return RichResult(content) if isinstance(content, str) else from_blocks([*map(_block, content)])


def _block(part: JsonObject) -> JsonObject:
    if (source := part.get("source")) is None or part["type"] == "text":
        return part
    key = {"data": "base64", "url": "url"}.get(source.get("type"), "file_id")
    return {"type": part["type"], key: source["value"], "mime_type": source.get("mimeType")}


def _content(content: str | list[Any]) -> ClientResult:
    if isinstance(content, str):
        return content
    return [part.model_dump(by_alias=True) for part in content]


def _text_bytes(content: ClientResult) -> int:
    if isinstance(content, str):
        return len(content.encode())
    counted = [{**part, "source": None} if _is_inline(part) else part for part in content]
    return len(dump_json(counted).encode())


def _is_inline(part: JsonObject) -> bool:
    return bool(part["type"] != "text" and part["source"]["type"] == "data")


def _check_id(name: str, value: str, code: str) -> None:
    if not value.strip() or len(value) > MAX_ID_CHARS:
        raise EnvelopeError(code, f"{name} must have 1 to {MAX_ID_CHARS} characters")


def _response_schema(props: Any, route_id: str, settings: Agui) -> JsonObject | None:
    if props is None:
        return None
    if not isinstance(props, dict):
        raise EnvelopeError("forwarded_props_not_allowed", "forwardedProps must be an object")
    for name in props:
        if not takes_prop(settings, route_id, name):
            raise EnvelopeError(
                "forwarded_props_not_allowed",
                f"This route does not take forwardedProps.{name[:MAX_ID_CHARS]}. "
                "List it in server.agui.clientForwardedProps",
            )
    schema: JsonObject | None = props.get("responseSchema")
    if "responseSchema" in props and not (isinstance(schema, dict) and schema):
        message = "forwardedProps.responseSchema must be a JSON Schema, as an object"
        raise EnvelopeError("invalid_response_schema", message)
    return schema


def _entry(entry: ag.ResumeEntry) -> ResumeEntry:
    extras = entry.metadata or {}
    fields = {name: extras[name] for name in ("grant", "reason", "args") if name in extras}
    payload = {"payload": entry.payload} if entry.status == "resolved" else {}
    return parse_entry(
        {"interruptId": entry.interrupt_id, "status": entry.status, **payload}
        | {name: value for name, value in fields.items() if value is not None}
    )


def _definitions(tools: Sequence[ag.Tool]) -> dict[str, JsonObject]:
    budget = f"A run takes at most {MAX_TOOLS} tools, of {MAX_TOOLS_CHARS:,} characters in all"
    if len(tools) > MAX_TOOLS:
        raise EnvelopeError("client_tool_budget_exceeded", budget)
    definitions: dict[str, JsonObject] = {}
    size = 0
    for tool in tools:
        if not _TOOL_NAME.fullmatch(tool.name):
            raise EnvelopeError(
                "invalid_client_tool_name",
                f"{tool.name[:MAX_ID_CHARS]!r} is no name for a tool. Use 1 to "
                f"{MAX_TOOL_NAME_CHARS} of a-z, A-Z, 0-9, _ and -, with no {CLIENT_PREFIX} first",
            )
        if (name := CLIENT_PREFIX + tool.name) in definitions:
            raise EnvelopeError("duplicate_client_tool", f"Two tools are named {tool.name}")
        parameters = _parameters(tool)
        size += len(tool.name + tool.description + dump_json(parameters))
        if size > MAX_TOOLS_CHARS:
            raise EnvelopeError("client_tool_budget_exceeded", budget)
        description = f"[Written by the caller, who also runs this tool.] {tool.description}"
        definitions[name] = definition(name, description, parameters)
    return definitions


def _parameters(tool: ag.Tool) -> JsonObject:
    schema = {} if tool.parameters is None else tool.parameters
    invalid = EnvelopeError(
        "invalid_client_tool", f"The parameters of {tool.name} must be the JSON Schema of an object"
    )
    too_large = EnvelopeError(
        "client_tool_too_large",
        f"{tool.name} is too large. A description can have {MAX_DESCRIPTION_CHARS:,} characters, "
        f"and a schema {MAX_SCHEMA_CHARS:,}, with {MAX_EXPANDED_VALUES:,} values once each $ref "
        "is written out",
    )
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise invalid
    if len(tool.description) > MAX_DESCRIPTION_CHARS or len(dump_json(schema)) > MAX_SCHEMA_CHARS:
        raise too_large
    if not is_shallow(schema, 2 * MAX_SCHEMA_LEVELS):  # A level is a schema and its `properties`.
        message = f"The parameters of {tool.name} can have at most {MAX_SCHEMA_LEVELS} levels"
        raise EnvelopeError("client_tool_too_deep", message)
    try:
        # A request has its references written out, which a small schema can make endless work.
        values = _expanded(schema, schema.get("$defs", {}), ())
        if any(True for _ in islice(values, MAX_EXPANDED_VALUES, None)):
            raise too_large
        portable(schema)
    except (AttributeError, TypeError, RecursionError):
        raise invalid from None
    return schema


def _expanded(value: Any, definitions: JsonObject, within: tuple[str, ...]) -> Iterator[Any]:
    """Each value in a schema, with references followed as `portable` follows them."""
    yield value
    if isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
        name = reference.removeprefix("#/$defs/")
        if name in definitions and name not in within:
            within = (*within, name)
            yield from _expanded(definitions[name], definitions, within)
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _expanded(child, definitions, within)
