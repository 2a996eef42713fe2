"""Where a file that joins the system prompt may lead, if it is a link."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.core.permissions.path_comparison import real_path

LinkCheck = Callable[[Path], str]
"""Why a prompt file may not lead to a file, as the words after "which". Empty if it may."""


class RefusedLinkError(B4Error):
    """A prompt file is a link to something that the model may not read."""


def markdown_only(target: Path) -> str:
    """The `LinkCheck` for when no rule decides: only Markdown files may be linked to."""
    is_markdown = target.suffix.lower() in (".md", ".markdown", ".mdc", ".mdx")
    return "" if is_markdown else "is not a Markdown file, and no readFile rule allows it"


def follow_link(path: Path, check: LinkCheck) -> Path:
    """The real path of a prompt file. Raises `RefusedLinkError` if it may not lead there."""
    target = real_path(path)
    is_link = target != real_path(path.parent) / path.name or target.stat().st_nlink > 1
    if is_link and (refusal := check(target)):
        raise RefusedLinkError(
            f"The model gets none of this file: it links to {target}, which {refusal}."
        )
    return target
