"""What `editFile` does to a text. The tool writes the result, and its approval card shows it."""

from __future__ import annotations

import re


def apply_edit(
    text: str, name: str, old: str, new: str, *, replace_all: bool
) -> tuple[str, list[int]]:
    """The edited text, and where each `old` began. Raises `ValueError` if it is unclear which."""
    if text.count("\r\n") == text.count("\n") > 0:
        # Models write bare line feeds, whatever the file has.
        old, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
    if (first := text.find(old)) < 0:
        raise ValueError(f"oldText was not found in {name}")
    if not replace_all and text.find(old, first + 1) >= 0:
        raise ValueError(f"oldText occurs more than once in {name}: lengthen it, or set replaceAll")
    return text.replace(old, new), [match.start() for match in re.finditer(re.escape(old), text)]
