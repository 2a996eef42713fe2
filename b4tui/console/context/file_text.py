"""A prompt file's bytes as text to edit, and back, with nothing changed that was not edited."""

from __future__ import annotations

from codecs import BOM_UTF8
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.core.storage.files import replace_file
from b4tui.core.text.quantities import size

MAX_BYTES = 1 << 20

Content = bytes | None
"""None for a file that does not exist."""


class ChangedMeanwhileError(B4Error):
    def __init__(self, theirs: Content) -> None:
        super().__init__("The file has been changed by something else, so it was left alone.")
        self.theirs = theirs


def read(path: Path) -> Content:
    try:
        if not path.is_file():
            return None
        if (length := path.stat().st_size) > MAX_BYTES:
            raise B4Error(
                f"{path.name} has {size(length)}. Files up to {size(MAX_BYTES)} open here."
            )
        return path.read_bytes()
    except OSError as error:
        raise B4Error(f"Cannot read {path}: {error.strerror}.") from error


def write(path: Path, content: Content, *, over: Content) -> None:
    """Save the file, but only if it still holds `over`."""
    if (theirs := read(path)) != over:
        raise ChangedMeanwhileError(theirs)
    try:
        if content is None:
            path.unlink(missing_ok=True)
            return
        path.parent.mkdir(exist_ok=True)
        # This gives a new file the usual mode, and fails on a file that is read-only.
        path.open("ab").close()
        replace_file(path, content)
    except OSError as error:
        raise B4Error(f"Cannot save {path}: {error.strerror}. Your text is kept.") from error


def text_of(content: Content, errors: str = "replace") -> str:
    return (content or b"").decode("utf-8-sig", errors).replace("\r\n", "\n")


def edited(base: Content, text: str) -> bytes:
    """The edited text as bytes. Old lines keep their ends, and new ones get the usual one."""
    old = (base or b"").removeprefix(BOM_UTF8)
    ends = {line.removesuffix(b"\r"): line.endswith(b"\r") for line in old.split(b"\n")[:-1]}
    usual = 2 * old.count(b"\r\n") > old.count(b"\n")
    *lines, last = text.encode(errors="replace").split(b"\n")
    ended = (line + (b"\r\n" if ends.get(line, usual) else b"\n") for line in lines)
    return BOM_UTF8 * (base or b"").startswith(BOM_UTF8) + b"".join(ended) + last
