"""What the file tools do, once a path has been resolved and let through."""

from __future__ import annotations

import os
import re
from pathlib import Path

from b4tui.runtime.tools.tool import ToolError
from b4tui.sdk.backends import FilesystemBackend

MAX_READ_BYTES = 256 * 1024
MAX_LINES_LISTED = 20


def read_file(
    backend: FilesystemBackend, file: Path, shown: str, start: int | None, end: int | None
) -> str:
    return _lines(_read(backend, file, shown), shown, start, end)


def read_output(file: Path, shown: str, start: int | None, end: int | None) -> str:
    """An offloaded output has no size limit, and reading it puts off its collection."""
    os.utime(file)
    return _lines(file.read_bytes(), shown, start, end)


def _lines(data: bytes, shown: str, start: int | None, end: int | None) -> str:
    text = data.decode("utf-8-sig", errors="replace")
    if start is None and end is None:
        return text
    lines = text.removesuffix("\n").split("\n")
    first, last = start or 1, min(end or len(lines), len(lines))
    if first > len(lines):
        raise ToolError(f"startLine {first} is past the end of {shown} ({len(lines)} lines)")
    if first > last:
        raise ToolError(f"startLine {first} is after endLine {last}")
    heading = f"[{shown} lines {first}-{last} of {len(lines)}]"
    return "\n".join([heading, *lines[first - 1 : last]])


def write_file(backend: FilesystemBackend, file: Path, shown: str, content: str) -> str:
    data = content.encode()
    backend.write_file(file, data)
    return f"wrote {len(data)} bytes to {shown}"


def edit_file(
    backend: FilesystemBackend, file: Path, shown: str, old: str, new: str, replace_all: bool
) -> str:
    try:
        text = _read(backend, file, shown).decode()
    except UnicodeDecodeError:
        raise ToolError(f"{shown} is not valid UTF-8, so an edit would damage it") from None
    if text.count("\r\n") == text.count("\n") > 0:
        # Models write bare line feeds, whatever the file has.
        old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
    first = text.find(old)
    if first < 0:
        raise ToolError(f"oldText was not found in {shown}")
    if not replace_all and text.find(old, first + 1) >= 0:
        raise ToolError(f"oldText occurs more than once in {shown}: lengthen it, or set replaceAll")
    if old == new:
        return "no change: oldText and newText are the same"
    write_file(backend, file, shown, text.replace(old, new))

    starts = [match.start() for match in re.finditer(re.escape(old), text)]
    lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:MAX_LINES_LISTED])
    if len(starts) == 1:
        return f"replaced 1 occurrence in {shown} at line {lines}"
    if len(starts) > MAX_LINES_LISTED:
        lines += f", and {len(starts) - MAX_LINES_LISTED} more"
    return f"replaced {len(starts)} occurrences in {shown} at lines {lines}"


def list_dir(backend: FilesystemBackend, folder: Path) -> list[str]:
    return sorted(backend.list_dir(folder))


def _read(backend: FilesystemBackend, file: Path, shown: str) -> bytes:
    data = backend.read_file(file, MAX_READ_BYTES + 1)
    if len(data) > MAX_READ_BYTES:
        raise ToolError(f"File too large: {shown} is over {MAX_READ_BYTES // 1024} KiB")
    return data
