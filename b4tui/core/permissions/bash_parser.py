"""The commands in a bash line, and whether the line holds anything else.

tree-sitter and bash disagree at the edges (escaped blanks, carriage returns, words after a
redirection). So the syntax that may pass is listed here, down to the text of each token and of the
gaps between them, and everything else is an obstacle that makes the runtime ask.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_LINE_CHARS = 100_000

_BASH = Language(tree_sitter_bash.language())

_SEQUENCES = frozenset({"program", "list", "pipeline", "redirected_statement"})
_OPERATORS = frozenset({";", "&", "&&", "||", "|", "|&"})
_LITERAL_WORD = re.compile(
    r"""(?!\#)(?>(?: [^\s'"\\$`;&|<>()] | \\. | '[^']*' | "(?:[^"\\$`]|\\.)*" )+)""", re.VERBOSE
)
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<) ?/dev/null")
_ASSIGNMENT = re.compile(r"[^=]*=")
# Builtins such as `test -v` and `printf -v` run a substitution even from inside quotes.
_SUBSTITUTION = re.compile(r"\$[({\[]|`")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")

_UNKNOWN = "shell syntax that a rule cannot vouch for"
_OBSTACLES = {
    "variable_assignment": "an assignment",
    "variable_assignments": "an assignment",
    "declaration_command": "an assignment",
    "file_redirect": "a redirection",
    "heredoc_redirect": "a redirection",
    "herestring_redirect": "a redirection",
}


@dataclass(frozen=True)
class SimpleCommand:
    """One simple command. Its words keep their quotes."""

    words: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def spellings(self) -> tuple[str, ...]:
        """What a deny rule is held against: also without quotes and the program's folder."""
        try:
            program, *arguments = shlex.split(self.text)
        except ValueError:
            return (self.text,)
        names = (program, program.rpartition("/")[2])
        return (self.text, *(" ".join([name, *arguments]) for name in names))


@dataclass(frozen=True)
class ShellLine:
    commands: tuple[SimpleCommand, ...]
    """Every command found, nested ones included."""
    obstacle: str | None
    """What the line holds that no allow rule can admit."""


def parse_line(line: str) -> ShellLine:
    if len(line) > MAX_LINE_CHARS:
        return ShellLine((), f"more than {MAX_LINE_CHARS:,} characters")
    source = line.encode(errors="replace")
    root = Parser(_BASH).parse(source).root_node
    commands = tuple(_command(node) for node in _walk(root) if node.type == "command")
    if _CONTROL.search(line):
        return ShellLine(commands, "a control character")
    if _SUBSTITUTION.search(line):
        return ShellLine(commands, "a substitution")
    if root.has_error:
        return ShellLine(commands, _UNKNOWN)
    return ShellLine(commands, _obstacle(root, source) or (None if commands else "no command"))


def _walk(root: Node, into: frozenset[str] | None = None) -> Iterator[Node]:
    """Nodes in source order. Not recursive, since `a && b && …` nests as deep as it is long."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if into is None or node.type in into:
            stack.extend(reversed(node.children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _command(node: Node) -> SimpleCommand:
    words = (*node.children_by_field_name("name"), *node.children_by_field_name("argument"))
    return SimpleCommand(tuple(map(_text, words)))


def _obstacle(root: Node, source: bytes) -> str | None:
    """Check every token and every gap, so that no byte of the line goes unexamined."""
    end, starts_command = 0, True
    for node in _walk(root, _SEQUENCES | {"command"}):
        if node.type == "command":
            starts_command = True
        elif node.type not in _SEQUENCES:
            gap = source[end : node.start_byte]
            is_word = node.type not in _OPERATORS and node.type != "file_redirect"
            if gap.strip(b" \t\n" if starts_command else b" \t"):
                return _UNKNOWN
            if obstacle := _token_obstacle(node):
                return obstacle
            # Words that touch would be one word to bash.
            if is_word and not gap and end and source[end - 1 : end] not in b";&|":
                return _UNKNOWN
            end, starts_command = node.end_byte, False
    return _UNKNOWN if source[end:].strip(b" \t\n") else None


def _token_obstacle(node: Node) -> str | None:
    text = _text(node)
    if node.type in _OPERATORS or _HARMLESS_REDIRECT.fullmatch(text):
        return None
    if node.type in _OBSTACLES:
        return _OBSTACLES[node.type]
    if node.type == "command_name" and _ASSIGNMENT.match(text):
        return "an assignment"
    if node.parent and node.parent.type == "command" and _LITERAL_WORD.fullmatch(text):
        return None
    return "a substitution" if "$" in text else _UNKNOWN
