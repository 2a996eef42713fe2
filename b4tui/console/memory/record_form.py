"""A record as the text fields that a person edits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from b4tui.core.app.routes import RouteMemory
from b4tui.core.errors import B4Error
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.identity import DEFAULT_KEYS
from b4tui.core.memory.records import Record, Source
from b4tui.core.memory.validation.record_fields import checked, parse_json
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.secrets import MASK

BY_HAND = Source("human", "console")

_BLANKS: dict[str, Any] = {"number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}


def blank_record(namespace: str, definition: RouteMemory | None, now: str) -> Record:
    """A new record, with the fields that the route's schema requires."""
    data: JsonObject = dict.fromkeys((*DEFAULT_KEYS, "value"), "")
    if definition and (schema := definition.schema) and "properties" in schema:
        shapes = {name: schema["properties"].get(name) for name in schema.get("required", ())}
        data = {name: _blank(shape) for name, shape in shapes.items()}
    kind = definition.kind if definition else "semantic"
    return Record("new", kind, namespace, "", data, BY_HAND, 1, (), "active", now, now)


def fields_of(record: Record) -> dict[str, str]:
    texts = _texts(record).items()
    return {name: (safe.json if name == "data" else safe.prose)(text) for name, text in texts}


def read_form(old: Record, fields: Mapping[str, str], now: str) -> Record:
    """The record that a form describes. A field left as it was shown keeps its exact value."""
    shown, true = fields_of(old), _texts(old)
    changes: JsonObject = {"updatedAt": now}
    for name, text in fields.items():
        if text == shown[name]:
            continue
        if MASK in text and shown[name].count(MASK) > true[name].count(MASK):
            raise B4Error(f"{name}: {MASK} hides a secret. Take it out, or leave the field alone.")
        try:
            changes["expiresAt" if name == "expires" else name] = _value(name, text.strip(), now)
        except B4Error as error:
            raise B4Error(f"{name}: {error}") from None
    record = checked(old.to_json() | changes)
    if not record.content.strip():
        raise B4Error("content is empty, and it is all that the agent is told of a memory.")
    return record


def outdated_values(old: Record, new: Record) -> list[str]:
    """Values that were changed in the data and still stand in the unchanged content."""
    if old.content != new.content:
        return []
    gone = (value for key, value in old.data.items() if new.data.get(key) != value)
    return [
        str(v) for v in gone if isinstance(v, str | int | float) and v and str(v) in new.content
    ]


def _texts(record: Record) -> dict[str, str]:
    return {
        "content": record.content,
        "data": dump_json(record.data, indent=2),
        "tags": ", ".join(record.tags),
        "confidence": f"{record.confidence:g}",
        "expires": record.expires_at or "",
    }


def _value(name: str, text: str, now: str) -> Any:
    if name == "data":
        return parse_json(text)
    if name == "tags":
        return list(dict.fromkeys(tag.strip() for tag in text.split(",") if tag.strip()))
    if name == "confidence":
        try:
            return float(text)
        except ValueError:
            return text
    if name == "expires":
        return times.resolve_future(text, now) if text else None
    return text


def _blank(shape: Any) -> Any:
    return _BLANKS.get(str(shape.get("type")), "") if isinstance(shape, dict) else ""
