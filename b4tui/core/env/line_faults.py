"""An env file line by line, without its values: what is set, and what B4 would misread."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.env.env_file import assignments, env_text, read_env_file

_NAME = re.compile(r"[A-Za-z_][\w.-]*")
# The end of a key that spilled over its line would otherwise pass for a name.
_BASE64 = re.compile(r"[\w+/-]*==|(?=.*[a-z])[A-Za-z0-9+/]+=")
# What dotenv understands in a value, and B4 takes to the letter.
_IN_A_VALUE = {
    r"""^(["']).*\1\s*#|^[^"'].*\s#""": "B4 takes the comment for part of the value. Move it.",
    r"\$\{": "B4 does not expand ${…}. Write the value out.",
    r"""^".*\\[nrt"\\]|^'.*\\'""": "B4 keeps the backslash, since it knows no escapes.",
}


@dataclass(frozen=True)
class EnvLine:
    name: str
    """The variable's name, or empty if the line has none that is safe to show."""
    line: int | None = None
    blank: bool = False
    surprise: str = ""

    @property
    def overridden(self) -> bool:
        return self.name in os.environ


def env_lines(app: App, file: Path) -> list[EnvLine]:
    """The lines of an env file. Blocks, and raises `AppError` if dotenv cannot read it."""
    if app.traits.env_syntax == "dotenv":
        return [EnvLine(name, blank=not value) for name, value in read_env_file(app, file).items()]
    text = env_text(file)
    if "\0" in text:
        return [EnvLine("", 1, surprise="B4 reads only UTF-8, and this file is not. Save it so.")]
    return list(_node_lines(text))


def _node_lines(text: str) -> Iterator[EnvLine]:
    first_lines: dict[str, int] = {}
    lines, value_ends = text.removeprefix("\ufeff").split("\n"), 0
    for number, line in enumerate(lines, 1):
        if number <= value_ends:  # The rest of a value, which may be a private key.
            continue
        if (assigned := next(assignments(line), None)) and not _BASE64.fullmatch(line.strip()):
            given, value = assigned
            name = given.removeprefix("export ").strip(" '\"")
            written = line.partition("=")[2].strip()
            quote = written[:1] if written[:1] in "'\"" else ""
            if open_quote := "" if quote in written[1:] else quote:
                closings = (
                    n for n, later in enumerate(lines[number:], number + 1) if quote in later
                )
                value_ends = next(closings, 0)
            surprise = _surprise(given, written, first_lines.get(given), open_quote)
            first_lines.setdefault(given, number)
            yield EnvLine(name if _NAME.fullmatch(name) else "", number, not value, surprise)
        elif line.strip() and not line.strip().startswith("#"):
            yield EnvLine(
                "", number, surprise="This line is not NAME=value, so B4 gets nothing from it."
            )


def _surprise(name: str, written: str, first_line: int | None, open_quote: str) -> str:
    if name.startswith("export "):
        return 'B4 takes "export" for part of the name. Remove it.'
    if not _NAME.fullmatch(name):
        return "B4 takes all before the = for the name, quotes and spaces too."
    if first_line:
        return f"B4 uses line {first_line} instead: the first to set a name wins."
    if open_quote:
        return "B4 reads only this line of the value, with its quote. Put it on one line."
    return next((text for sign, text in _IN_A_VALUE.items() if re.search(sign, written)), "")
