"""What a file tool's call would change, as a diff."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from b4tui.console.session.services import Services
from b4tui.core.app.folder import App
from b4tui.core.text.characters import text_diff
from b4tui.core.text.edits import apply_edit

# Past these, the arguments are shown whole instead.
MAX_FILE_BYTES = 256 * 1024
MAX_LINES = 5_000

Files = App | Mapping[str, bytes] | None
"""Where a tool's files are: on this disk, read from a sandbox by path, or out of reach."""


def app_on_this_disk(services: Services) -> App | None:
    """The app, if its file tools are known to use the files that the console reads. It blocks."""
    stores, address = services.stores, services.target.address
    if stores is None or (address is not None and not address.is_loopback):
        return None
    summary = stores.summary()
    return None if summary.sandboxed or summary.custom_files or summary.notice else stores.app


def file_diff(files: Files, tool: str, arguments: Any) -> str | None:
    """The diff of a file tool's call, or None unless the change is certain. It reads the disk."""
    match tool, arguments:
        case "writeFile", {"path": str(path), "content": str(new)}:
            old = _current_text(files, path)
        case "editFile", {"path": str(path), "oldText": str(before), "newText": str(after)}:
            if not ((old := _current_text(files, path)) and before):
                return None
            replace_all = arguments.get("replaceAll") is True
            try:
                new, _ = apply_edit(old, path, before, after, replace_all=replace_all)
            except ValueError:
                return None
        case _:
            return None
    diff = None if old is None else _bounded_diff(old, new)
    return "(no change)" if diff == "" else diff


def content_diff(old: bytes, new: bytes) -> str | None:
    """The diff of two files' contents, or None if one is too long or is not text."""
    before, after = _text_of(old), _text_of(new)
    return None if before is None or after is None else _bounded_diff(before, after)


def _bounded_diff(old: str, new: str) -> str | None:
    return None if max(old.count("\n"), new.count("\n")) > MAX_LINES else text_diff(old, new)


def _text_of(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= MAX_FILE_BYTES else None
    except UnicodeDecodeError:
        return None


def _current_text(files: Files, path: str) -> str | None:
    if not isinstance(files, App):
        return _text_of(files[path]) if files and path in files else None
    try:
        file = Path(files.workspace, path)
        if not file.exists():
            return ""
        if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
            return _text_of(file.read_bytes())
    except (OSError, ValueError):
        pass
    return None
