"""Splitting a tool's content blocks into text, which may be offloaded, and images."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Iterable, Sequence
from typing import Any

from b4tui.core.models.images import MAX_IMAGES, image_block, image_note
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.tools.tool import RichResult

_MEDIA_TYPES = ("image", "image_url", "audio", "video", "file", "document")


def as_rich(result: Any) -> RichResult | None:
    """A plain function's result as blocks, but only if one is an image: the rest is data."""
    if isinstance(result, RichResult):
        return result
    blocks = result if isinstance(result, list) else [result]
    has_image = any(_is_image(block) and _encoded(block) for block in blocks)
    return from_blocks(blocks) if has_image else None


def from_blocks(blocks: Sequence[Any]) -> RichResult:
    texts, images = [], []
    for block in blocks:
        if _is_image(block) and (encoded := _encoded(block)):
            try:
                images.append(base64.b64decode(encoded))
            except (binascii.Error, ValueError):
                texts.append("[An image was left out: it is not valid base64.]")
        else:
            texts.append(_text(block))
    return with_images("\n".join(texts), images)


def with_images(text: str, images: Iterable[bytes]) -> RichResult:
    """A result whose text has a line for each image, for the transcript and for blind models."""
    lines = [text] if text else []
    blocks: list[JsonObject] = []
    for data in images:
        try:
            if len(blocks) == MAX_IMAGES:
                raise ValueError(f"a result holds up to {MAX_IMAGES}")
            blocks.append(image_block(data))
            lines.append(image_note(data))
        except ValueError as error:
            lines.append(f"[An image was left out: {error}.]")
    return RichResult(well_formed("\n".join(lines)), blocks)


def _is_image(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("image", "image_url")


def _encoded(block: JsonObject) -> str | None:
    """A block's base64, in LangChain's, MCP's, Anthropic's or OpenAI's form."""
    match block:
        case {"base64": str(data)} | {"data": str(data)} | {"source": {"data": str(data)}}:
            return data
    url = _url(block)
    return url.partition(";base64,")[2] if url.startswith("data:") else None


def _url(block: JsonObject) -> str:
    match block:
        case (
            {"url": str(url)}
            | {"image_url": str(url) | {"url": str(url)}}
            | {"source": {"url": str(url)}}
        ):
            return url
    return ""


def _text(block: Any) -> str:
    match block:
        case str(text) | {"type": "text" | "text-plain", "text": str(text)}:
            return text
        case {"type": str(kind)} if kind in _MEDIA_TYPES:
            what = block.get("mime_type") or kind.removesuffix("_url")
            # A link stays text: some providers' clients would fetch it from this machine.
            if (url := _url(block)) and not url.startswith("data:"):
                return f"[Link ({what}): {url}]"
            return f"[An attachment ({what}) was left out: only text and images are sent.]"
    return dump_json(block)
