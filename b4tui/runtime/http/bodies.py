"""Reading request bodies, with B4's errors for the wrong ones."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request

from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.ownership import MAX_ASKED_THREADS
from b4tui.runtime.approvals.resume_entries import MALFORMED_RESUME, ResumeEntry, parse_entry
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import parse_storable

MAX_BODY_BYTES = 8 * 1024 * 1024

_MALFORMED = "Malformed request body"
_RESERVED_KEYS = ("__", "checkpoint_id", "checkpoint_ns", "checkpoint_map", "thread_id")


def thread_metadata(body: JsonObject) -> JsonObject:
    metadata = body.get("metadata", {})
    if not isinstance(metadata, dict):
        raise RequestError(400, "metadata must be an object")
    return metadata


def thread_ids(body: JsonObject) -> list[str]:
    match body.get("thread_ids"):
        case list(ids) if len(ids) <= MAX_ASKED_THREADS and all(type(id) is str for id in ids):
            return ids
    message = f"thread_ids must be a list of up to {MAX_ASKED_THREADS} strings"
    raise RequestError(400, message, "invalid_request")


def run_request(body: JsonObject) -> tuple[str, Any, JsonObject]:
    if not isinstance(body.get("route"), str):
        raise RequestError(
            400, "Request body must include route as a string (assistant_id or route_id)"
        )
    return body["route"], {} if body.get("input") is None else body["input"], _settings(body)


def resume_request(body: JsonObject) -> tuple[str, list[ResumeEntry]]:
    match body:
        case {"route": str(route), "resume": list(entries), **rest} if route and not rest:
            return route, [parse_entry(entry) for entry in entries]
    raise RequestError(400, MALFORMED_RESUME)


def _settings(body: JsonObject) -> JsonObject:
    """The `context` and `config.configurable` that the body gives, under those names."""
    config = body.get("config") or {}
    if not isinstance(config, dict):
        raise RequestError(400, "config must be an object")
    given = {"context": body.get("context"), "configurable": config.get("configurable")}
    settings = {name: value for name, value in given.items() if value is not None}
    for name, value in settings.items():
        if not isinstance(value, dict):
            raise RequestError(400, f"{name} must be an object")
        if key := next((key for key in value if key.startswith(_RESERVED_KEYS)), None):
            raise RequestError(400, f"{name} cannot set {key}, which is the runtime's own")
    return settings


async def read_bytes(request: Request, limit: int) -> bytes:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > limit:
            raise RequestError(
                413, "Request body is too large", "payload_too_large", maxBytes=limit
            )
    return bytes(data)


async def read_object(
    request: Request, malformed: str = _MALFORMED, limit: int = MAX_BODY_BYTES
) -> JsonObject:
    data = await read_bytes(request, limit)
    try:
        body = parse_storable(data.decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise RequestError(400, malformed) from error
    if not isinstance(body, dict):
        raise RequestError(400, malformed)
    return body
