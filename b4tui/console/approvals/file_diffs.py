"""What a file tool's call would change, as a diff."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from b4tui.console.session.services import Services
from b4tui.core.app.folder import App
from b4tui.core.text.characters import text_diff
from b4tui.core.text.edits import apply_edit

# Past these, the arguments are shown whole instead.
MAX_FILE_BYTES = 256 * 1024
MAX_LINES = 5_000


def app_on_this_disk(services: Services) -> App | None:
    """The app, if its file tools are known to use the files that the console reads. It blocks."""
    stores, address = services.stores, services.target.address
    if stores is None or (address is not None and not address.is_loopback):
        return None
    summary = stores.summary()
    return None if summary.sandboxed or summary.custom_files or summary.notice else stores.app


def file_diff(app: App | None, tool: str, arguments: Any) -> str | None:
    """The diff of a file tool's call, or None unless the change is certain. It reads the disk."""
    match tool, arguments:
        case "writeFile", {"path": str(path), "content": str(new)}:
            old = _current_text(app, path)
        case "editFile", {"path": str(path), "oldText": str(before), "newText": str(after)}:
            if not ((old := _current_text(app, path)) and before):
                return None
            replace_all = arguments.get("replaceAll") is True
            try:
                new, _ = apply_edit(old, path, before, after, replace_all=replace_all)
            except ValueError:
                return None
        case _:
            return None
    if old is None or max(old.count("\n"), new.count("\n")) > MAX_LINES:
        return None
    return text_diff(old, new) or "(no change)"


def _current_text(app: App | None, path: str) -> str | None:
    if app is None:
        return None
    try:
        file = Path(app.workspace, path)
        if not file.exists():
            return ""
        if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
            return file.read_bytes().decode()
    except (OSError, ValueError):
        pass
    return None
