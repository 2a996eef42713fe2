"""Reading request bodies, with B4's errors for the wrong ones."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request

from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.grant_lifecycle import ResumeEntry
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import parse_storable

MAX_BODY_BYTES = 8 * 1024 * 1024

_MALFORMED = "Malformed request body"
_MALFORMED_RESUME = "Malformed resume request body"


async def thread_metadata(request: Request) -> JsonObject:
    body = await _read(request, _MALFORMED)
    if "workspace" in body:
        raise RequestError(400, "This server takes no workspace", "workspace_not_accepted")
    metadata = body.get("metadata", {})
    if not isinstance(metadata, dict):
        raise RequestError(400, "metadata must be an object")
    return metadata


async def run_request(request: Request) -> tuple[str, Any]:
    body = await _read(request, _MALFORMED)
    if not isinstance(body.get("route"), str):
        raise RequestError(
            400, "Request body must include route as a string (assistant_id or route_id)"
        )
    return body["route"], {} if body.get("input") is None else body["input"]


async def resume_request(request: Request) -> tuple[str, list[ResumeEntry]]:
    match await _read(request, _MALFORMED_RESUME):
        case {"route": str(route), "resume": list(entries), **rest} if route and not rest:
            return route, [_resume_entry(entry) for entry in entries]
    raise RequestError(400, _MALFORMED_RESUME)


def _resume_entry(entry: Any) -> ResumeEntry:
    match entry:
        case {"interruptId": str(interrupt_id), **rest} if isinstance(rest.pop("grant", ""), str):
            if rest == {"status": "cancelled"}:
                return ResumeEntry(interrupt_id, "deny", entry.get("grant"))
            for answer in ("once", "always", "deny"):
                if rest == {"status": "resolved", "payload": answer}:
                    return ResumeEntry(interrupt_id, answer, entry.get("grant"))
    raise RequestError(400, _MALFORMED_RESUME)


async def _read(request: Request, malformed: str) -> JsonObject:
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > MAX_BODY_BYTES:
            raise RequestError(
                413, "Request body is too large", "payload_too_large", maxBytes=MAX_BODY_BYTES
            )
    try:
        body = parse_storable(data.decode("utf-8-sig").strip() or "{}")
    except ValueError as error:
        raise RequestError(400, malformed) from error
    if not isinstance(body, dict):
        raise RequestError(400, malformed)
    return body
