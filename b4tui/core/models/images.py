"""Images for a model: the formats and the size that every provider takes."""

from __future__ import annotations

import base64
import re

from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import size

# Anthropic's limit is the lowest: 5 MiB once encoded.
MAX_IMAGE_BYTES = 5 * 2**20 * 3 // 4
MAX_IMAGES = 10
"""In one message or one result."""
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def image_type(data: bytes) -> str | None:
    """The media type by the first bytes, since Anthropic refuses one that does not match them."""
    return next((t for t, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def image_block(data: bytes) -> JsonObject:
    """An image as a LangChain content block. Raises ValueError for one that a provider refuses."""
    if not (media_type := image_type(data)):
        raise ValueError("it is not a PNG, JPEG, GIF or WebP image")
    if len(data) > MAX_IMAGE_BYTES:
        raise ValueError(f"it is over {size(MAX_IMAGE_BYTES)}")
    return {"type": "image", "base64": base64.b64encode(data).decode(), "mime_type": media_type}


def image_note(data: bytes) -> str:
    """What stands for an image in text, such as `[Image: PNG, 4 KB]`."""
    kind = str(image_type(data)).removeprefix("image/").upper()
    return f"[Image: {kind}, {size(len(data))}]"
