"""What the file tools do, once a path has been resolved and let through."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from b4tui.core.models.images import IMAGE_SUFFIXES, MAX_IMAGE_BYTES, image_type
from b4tui.core.storage.files import open_without_links
from b4tui.core.text.edits import apply_edit
from b4tui.core.text.quantities import size
from b4tui.core.text.secrets import environment_secrets
from b4tui.runtime.tools.content_blocks import with_images
from b4tui.runtime.tools.tool import RichResult, ToolError
from b4tui.sdk.backends import FilesystemBackend

MAX_WHOLE_CHARS = 256 * 1024
"""A read of more than this is given a page at a time."""
PAGE_CHARS = 32_000
MAX_READ_BYTES = 256 * 2**20
MAX_EDIT_BYTES = 16 * 2**20
MAX_NAMES_LISTED = 2_000
MAX_LINES_LISTED = 20

_SAMPLE_BYTES = 8192
# Enough to hold more than MAX_WHOLE_CHARS, at four bytes for a character.
_WINDOW_BYTES = 4 * MAX_WHOLE_CHARS + 8


def read_file(
    backend: FilesystemBackend,
    file: Path,
    shown: str,
    start: int | None,
    end: int | None,
    column: int | None = None,
) -> str | RichResult:
    if file.suffix.lower() in IMAGE_SUFFIXES:
        data = backend.read_file(file, MAX_IMAGE_BYTES + 1)
        if image_type(data):
            return with_images(f"[{shown}]", [data])
    return _read_text(partial(backend.read_file, file), shown, start, end, column)


def read_whole(backend: FilesystemBackend, file: Path, shown: str) -> bytes:
    data = backend.read_file(file, MAX_READ_BYTES + 1)
    if len(data) > MAX_READ_BYTES:
        raise ToolError(f"File too large: {shown} is over {size(MAX_READ_BYTES)}")
    return data


def read_output(
    file: Path, shown: str, start: int | None, end: int | None, column: int | None = None
) -> str:
    """Read an offloaded output, and touch it, which puts off its deletion."""
    with open_without_links(file) as stream:
        os.utime(stream.fileno())
        return _read_text(lambda n: os.pread(stream.fileno(), n, 0), shown, start, end, column)


def _read_text(
    read: Callable[[int], bytes], shown: str, start: int | None, end: int | None, column: int | None
) -> str:
    first, skipped = start or 1, (column or 1) - 1
    if end is not None and first > end:
        raise ToolError(f"startLine {first} is after endLine {end}")
    wanted = _WINDOW_BYTES + 4 * skipped
    data, offset, is_whole = _read_to_line(read, shown, first, wanted)
    if _is_binary(data[:_SAMPLE_BYTES]):
        amount = size(len(data)) if is_whole else f"over {size(len(data))}"
        return f"[{shown} is not UTF-8 text ({amount}), so it is not shown.]"
    text = data[offset : offset + wanted].decode("utf-8-sig", errors="replace")
    if not (start or end or column) and len(text) <= MAX_WHOLE_CHARS:
        return text

    total = data.count(b"\n") + (not data.endswith(b"\n"))
    if is_whole and first > total:
        raise ToolError(f"startLine {first} is past the end of {shown} ({total} lines)")
    lines = text.removesuffix("\n").split("\n")[: None if end is None else end - first + 1]
    if skipped > len(lines[0]):
        raise ToolError(f"startColumn {column} is past the end of line {first} of {shown}")
    body, advice = _page("\n".join(lines)[skipped:], first, skipped)
    last = first + body.count("\n")
    return f"[{shown} lines {first}-{last}{f' of {total}' if is_whole else ''}]\n{body}{advice}"


def _read_to_line(
    read: Callable[[int], bytes], shown: str, line: int, wanted: int
) -> tuple[bytes, int, bool]:
    """The file as far as `wanted` bytes after a line's start, that start, and whether it is all."""
    limit, offset, reached = _WINDOW_BYTES, 0, 1
    while True:
        data = read(limit + 1)
        while reached < line and (found := data.find(b"\n", offset)) >= 0:
            offset, reached = found + 1, reached + 1
        if len(data) <= limit or (reached == line and len(data) - offset >= wanted):
            return data, offset, len(data) <= limit
        if limit == MAX_READ_BYTES:
            raise ToolError(f"readFile reads only the first {size(limit)} of {shown}. Use runBash.")
        limit = min(8 * limit, MAX_READ_BYTES)


def _is_binary(sample: bytes) -> bool:
    """Whether the sample is not text. A few bad bytes, as in a Latin-1 file, are allowed."""
    faults = sample.decode(errors="replace").count("\ufffd")
    return b"\0" in sample or faults > max(len(sample) // 5, 8)


def _page(text: str, first: int, skipped: int) -> tuple[str, str]:
    """As much of `text` as one result holds, and how to get the rest."""
    if len(text) <= MAX_WHOLE_CHARS:
        return text, ""
    page, newline, _ = text[:PAGE_CHARS].rpartition("\n")
    if newline:
        place = f"startLine={first + page.count(newline) + 1}"
    else:
        page = environment_secrets().split_unfinished(text[:PAGE_CHARS])[0]
        place = f"startLine={first}, startColumn={skipped + len(page) + 1}"
    return page, f"\n[There is more. To go on, call readFile with {place}.]"


def write_file(backend: FilesystemBackend, file: Path, shown: str, content: str) -> str:
    data = content.encode()
    backend.write_file(file, data)
    return f"wrote {len(data)} bytes to {shown}"


def edit_file(
    backend: FilesystemBackend, file: Path, shown: str, old: str, new: str, replace_all: bool
) -> str:
    data = backend.read_file(file, MAX_EDIT_BYTES + 1)
    if len(data) > MAX_EDIT_BYTES:
        raise ToolError(f"File too large: {shown} is over {size(MAX_EDIT_BYTES)}")
    try:
        text = data.decode()
        edited, starts = apply_edit(text, shown, old, new, replace_all=replace_all)
    except UnicodeDecodeError:
        raise ToolError(f"{shown} is not valid UTF-8, so an edit would damage it") from None
    except ValueError as error:
        raise ToolError(str(error)) from None
    if edited == text:
        return "no change: oldText and newText are the same"
    write_file(backend, file, shown, edited)
    lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:MAX_LINES_LISTED])
    if len(starts) == 1:
        return f"replaced 1 occurrence in {shown} at line {lines}"
    if len(starts) > MAX_LINES_LISTED:
        lines += f", and {len(starts) - MAX_LINES_LISTED} more"
    return f"replaced {len(starts)} occurrences in {shown} at lines {lines}"


def list_dir(backend: FilesystemBackend, folder: Path) -> list[str]:
    names = sorted(backend.list_dir(folder))
    more = len(names) - MAX_NAMES_LISTED
    return names if more <= 0 else [*names[:MAX_NAMES_LISTED], f"[and {more:,} more]"]
