"""The text that stands in for an offloaded output, in B4's words."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import environment_secrets

MAX_PREVIEW_CHARS = 8192

_CLOSING = "Read the full output with the readFile tool at the path above.]"
_STUB = re.compile(
    r"\[Tool output offloaded — (?P<chars>\d[\d,]{0,20}) chars exceeded the [\d,]+-char limit\.\n"
    r"Full output saved to: (?P<path>[^\n]+)\n"
    rf"Preview \(first [^\n]*\):\n(?P<preview>.*)\n{re.escape(_CLOSING)}",
    re.DOTALL,
)


@dataclass(frozen=True)
class Stub:
    chars: int
    path: str
    """The file, from the workspace. A stub can be forged, so open it through `OutputFolder`."""
    preview: str

    @property
    def readable_preview(self) -> str:
        """The preview as text. B4 previews a string as one line of JSON, whole or cut."""
        for ending in ("", '"') if self.preview.startswith('"') else ():
            with suppress(ValueError):
                return str(json.loads(self.preview + ending))
        return self.preview


def char_count(text: str) -> int:
    """The length in UTF-16 code units, which is what B4's threshold counts."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def parse_stub(content: str) -> Stub | None:
    """The stub that a tool result's content is, if it is one."""
    match = _STUB.fullmatch(content)
    return match and Stub(int(match["chars"].replace(",", "")), match["path"], match["preview"])


def stub_text(content: str, path: str, *, threshold: int, preview_lines: int) -> str:
    return (
        f"[Tool output offloaded — {_excess(content, threshold)}.\n"
        f"Full output saved to: {path}\n"
        f"{_preview(content, preview_lines)}\n{_CLOSING}"
    )


def failure_text(content: str, reason: str, *, threshold: int, preview_lines: int) -> str:
    """What the model gets if the output could not be saved."""
    return (
        f"[Tool output too large — {_excess(content, threshold)}.\n"
        f"Offloading failed: {reason}\n"
        f"{_preview(content, preview_lines)}\n"
        "The tool did run, but only this preview was kept.]"
    )


def _excess(content: str, threshold: int) -> str:
    return f"{char_count(content):,} chars exceeded the {threshold:,}-char limit"


def _preview(content: str, line_count: int) -> str:
    start = environment_secrets().mask(_readable(content)[: 2 * MAX_PREVIEW_CHARS])
    lines = start[: MAX_PREVIEW_CHARS + 1].split("\n")[:line_count]
    text = "\n".join(lines)
    clipped = f", clipped to {MAX_PREVIEW_CHARS:,} chars" if len(text) > MAX_PREVIEW_CHARS else ""
    return f"Preview (first {len(lines)} lines{clipped}):\n{text[:MAX_PREVIEW_CHARS]}"


def _readable(content: str) -> str:
    """A result laid out for its preview, since it is usually one line of JSON."""
    try:
        value = json.loads(content)
        return value if isinstance(value, str) else dump_json(value, indent=2)
    except (ValueError, RecursionError):
        return content
