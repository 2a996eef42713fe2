"""The form of a file that is attached to a user's message: parts that follow the typed text."""

from __future__ import annotations

import re
from typing import Any

from b4tui.core.text.json_text import JsonObject, dump_json

_OPENING = re.compile(r'<attachment path="(.*)" size="(.*)"(>\n|/>\Z)')


def text_parts(path: str, size: str, text: str) -> list[JsonObject]:
    return [{"type": "text", "text": f"{_tag(path, size)}>\n{text}\n</attachment>"}]


def image_parts(path: str, size: str, block: JsonObject) -> list[JsonObject]:
    """An image after its name, in OpenAI's form, which LangChain converts for any provider."""
    url = f"data:{block['mime_type']};base64,{block['base64']}"
    return [
        {"type": "text", "text": f"{_tag(path, size)}/>"},
        {"type": "image_url", "image_url": {"url": url}},
    ]


def split_attachments(content: Any) -> tuple[Any, str]:
    """A message's content without its attachments, and a note that names them, if it has any."""
    if not isinstance(content, list):
        return content, ""
    found = {n: tag for n, part in enumerate(content) if n and (tag := _opening(part))}
    if not found:
        return content, ""
    names = ", ".join(f"{tag[1]} ({tag[2]})" for tag in found.values())
    return content[: min(found)], f"Attached {names}"


def _tag(path: str, size: str) -> str:
    return f"<attachment path={dump_json(path)} size={dump_json(size)}"


def _opening(part: Any) -> re.Match[str] | None:
    text = part.get("text") if isinstance(part, dict) else None
    return _OPENING.match(text) if isinstance(text, str) else None
