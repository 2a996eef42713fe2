"""The ways to show an output. Each works on a piece at a time, so no file is ever parsed whole."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

INDENT = "  "
MAX_INDENTS = 40

_HALF_ESCAPE = re.compile(rb"(\\u[dD][89abAB]\w\w)?(\\(u\w{0,3})?)?\Z")
STRING = r'"(?>(?:[^"\\]++|\\.?)*)"?'
"""A JSON string, or as much of one as there is."""
_TOKEN = re.compile(rf"{STRING}|[ \t\r\n]+|[{{\[][ \t\r\n]*[}}\]]|[{{}}\[\],:]", re.DOTALL)
_WHITE_SPACE = b" \t\r\n"
_BRACKETS = bytes.maketrans(b"{}", b"[]")


class Mark(NamedTuple):
    """A place between two pieces, with all that is needed to go on from there."""

    offset: int = 0
    line: int = 1
    mid_line: bool = False
    depth: int = 0
    in_string: bool = False


class OutputForm:
    """The file as it is."""

    name = "raw"
    errors = "surrogateescape"
    """For both decoding and encoding. This one gives invalid bytes back as they were."""

    def cut(self, data: bytes, mark: Mark) -> int:
        """Where best to end a piece that starts at `mark`."""
        return data.rfind(b"\n") + 1 or self.whole(data)

    def whole(self, data: bytes) -> int:
        """The length without a last character that may be incomplete."""
        starts = (i for i in reversed(range(len(data))[-3:]) if data[i] >= 0xC0)
        return next(starts, len(data))

    def characters(self, data: bytes, mark: Mark) -> str:
        """The text before any layout, which is quick to get."""
        return data.decode(errors=self.errors)

    def text(self, data: bytes, mark: Mark) -> str:
        return self.characters(data, mark)

    def after(self, data: bytes, mark: Mark) -> Mark:
        text = self.characters(data, mark)
        mid_line = not text.endswith("\n") if text else mark.mid_line
        return Mark(mark.offset + len(data), mark.line + text.count("\n"), mid_line)


class _Escaped(OutputForm):
    """A form of JSON, whose escapes must not be cut."""

    errors = "replace"

    def cut(self, data: bytes, mark: Mark) -> int:
        found = _plain_escapes(data).rfind(b"\\n")
        return found + 2 if found >= 0 else self.whole(data)

    def whole(self, data: bytes) -> int:
        end = super().whole(data)
        half = _HALF_ESCAPE.search(_plain_escapes(data), max(end - 12, 0), end)
        return half.start() if half else end


class Decoded(_Escaped):
    """The value of a file that is one JSON string."""

    name = "decoded string"

    def characters(self, data: bytes, mark: Mark) -> str:
        text = super().characters(data, mark)
        # The quote that is added ends any piece but the last, which has its own.
        quoted = f'{text.lstrip()}"' if mark.offset == 0 else f'"{text}"'
        try:
            value, end = _DECODER.raw_decode(quoted)
        except ValueError:
            return text
        rest = quoted[end:-1]
        return f"{value}{rest if rest.strip() else ''}"


class Indented(_Escaped):
    """JSON with a line for each value. Only white space changes, so numbers stay exact."""

    name = "JSON"

    def cut(self, data: bytes, mark: Mark) -> int:
        plain = _plain_escapes(data)
        end, outside = len(plain), plain.count(b'"') % 2 == mark.in_string
        while end >= 0:
            quote = plain.rfind(b'"', 0, end)
            if outside and (comma := plain.rfind(b",", quote + 1, end)) >= 0:
                return comma + 1
            end, outside = quote, not outside
        return super().cut(data, mark)

    def text(self, data: bytes, mark: Mark) -> str:
        depth = mark.depth

        def lay_out(match: re.Match[str]) -> str:
            nonlocal depth
            token = match[0]
            if token[0] == '"':
                return token
            if token in ("{", "[", ","):
                depth += token != ","
                return f"{token}\n{_indent(depth)}"
            if token in ("}", "]"):
                depth -= 1
                return f"\n{_indent(depth)}{token}"
            return ": " if token == ":" else "".join(token.split())

        quote = '"' * mark.in_string
        text = _TOKEN.sub(lay_out, quote + self.characters(data, mark))[len(quote) :]
        text = text if mark.mid_line else _indent(mark.depth) + text
        # The last line's indent is the next piece's to write.
        return text if self.after(data, mark).mid_line else text.rstrip(" ")

    def after(self, data: bytes, mark: Mark) -> Mark:
        """The mark after a piece. It counts what `text` would write, many times faster."""
        parts = _plain_escapes(data).split(b'"')
        in_string = len(parts) % 2 == mark.in_string
        outside = b'"'.join(parts[mark.in_string :: 2]) + b'"' * in_string
        shape = outside.translate(_BRACKETS, _WHITE_SPACE)
        opened, closed = shape.count(b"["), shape.count(b"]")
        return Mark(
            mark.offset + len(data),
            mark.line + shape.count(b",") + opened + closed - 2 * shape.count(b"[]"),
            not shape.endswith((b",", b"[")) if shape or len(parts) > 1 else mark.mid_line,
            mark.depth + opened - closed,
            in_string,
        )


RAW, DECODED, INDENTED = OutputForm(), Decoded(), Indented()
_DECODER = json.JSONDecoder(strict=False)


def form_of(head: bytes, *, whole: bool) -> OutputForm:
    """The best form for a file that starts with `head`, or is no more than that."""
    text = head.decode(errors="replace")
    form = {'"': DECODED, "{": INDENTED, "[": INDENTED}.get(text.lstrip()[:1], RAW)
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        # JSON that is merely cut short fails in its last token.
        cut_short = error.msg.startswith("Unterminated string") or error.pos > len(text) - 12
        return form if cut_short and not whole else RAW
    except (ValueError, RecursionError):
        return RAW
    return form


def _plain_escapes(data: bytes) -> bytes:
    """Blank out escaped backslashes and quotes, so that each quote left bounds a string."""
    return data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data


def _indent(depth: int) -> str:
    return INDENT * min(depth, MAX_INDENTS)
