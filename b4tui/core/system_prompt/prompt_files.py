"""`workspace/AGENTS.md` and a route's `memory.md`: the files that join the system prompt."""

from __future__ import annotations

from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.permissions.prompt_links import (
    LinkCheck,
    RefusedLinkError,
    follow_link,
    markdown_only,
)
from b4tui.core.storage.files import open_without_links
from b4tui.core.text.quantities import size

KIB = 1024

_WRITABLE = (
    "These are your notes from workspace/AGENTS.md as they stand now, so there is no need to read "
    "the file. When you learn something that later conversations should know, save the revised "
    'notes with writeFile to the path "AGENTS.md".'
)
_READ_ONLY = (
    "The app's authors keep this guidance in workspace/AGENTS.md. It is shown as it stands now, so "
    "there is no need to read the file. Follow it, and leave the file unchanged."
)
_ROUTE = (
    "People keep this background for this route in its memory.md. It is shown as it stands now."
)


def read_resolved(file: Path, errors: str = "strict") -> str:
    """Read what `follow_link` returned. Fails if a command has since put a link in its path."""
    with TextIOWrapper(open_without_links(file), "utf-8-sig", errors) as text:
        return text.read()


@dataclass(frozen=True)
class PromptFile:
    path: Path
    label: str
    heading: str
    introduction: str
    max_bytes: int

    def fragment(self, check: LinkCheck = markdown_only) -> str:
        """What the model is told of the file now: nothing if it is missing, unreadable or blank."""
        try:
            body = self._body(check)
        except (OSError, B4Error):
            return ""
        return self._framed(body)

    def fragment_of(self, content: bytes, length: int) -> str:
        """What the model is told of a copy that is kept elsewhere, and is `length` bytes long."""
        return self._framed(self._excess(length) or content.decode("utf-8-sig", "replace").strip())

    def refusal(self, check: LinkCheck) -> str:
        """Why the file is not followed, if it is such a link."""
        try:
            follow_link(self.path, check)
        except RefusedLinkError as error:
            return str(error)
        except OSError:
            pass
        return ""

    def warning(self, check: LinkCheck = markdown_only) -> str:
        """Why the model does not get what the file's author meant, if it does not."""
        try:
            if not self.path.is_file():
                return ""
            if refusal := self.refusal(check):
                return refusal
            if (excess := self.path.stat().st_size - self.max_bytes) > 0:
                return f"The model gets none of this file: it is {size(excess)} over its limit."
            if "\0" not in self.path.read_text(encoding="utf-8"):
                return ""
        except OSError:
            return ""
        except UnicodeDecodeError:
            pass
        return "This file is not UTF-8, so the model gets it garbled. Save it as UTF-8."

    def _body(self, check: LinkCheck) -> str:
        if not self.path.is_file():
            return ""
        file = follow_link(self.path, check)
        return self._excess(file.stat().st_size) or read_resolved(file, errors="replace").strip()

    def _excess(self, length: int) -> str:
        if length <= self.max_bytes:
            return ""
        limit = f"{self.max_bytes // KIB} KiB"
        return f"({self.label} is {length} bytes; exceeds {limit} limit — not loaded)"

    def _framed(self, body: str) -> str:
        return "\n\n".join((self.heading, self.introduction, "---", body)) if body else ""


def agents_md(app: App, *, writable: bool) -> PromptFile:
    heading, text = ("# Memory", _WRITABLE) if writable else ("# Project guidance", _READ_ONLY)
    return PromptFile(app.workspace / "AGENTS.md", "workspace/AGENTS.md", heading, text, 64 * KIB)


def memory_md(route_dir: Path) -> PromptFile:
    path = route_dir / "memory.md"
    return PromptFile(path, "route memory.md", "# Route Memory", _ROUTE, 32 * KIB)
