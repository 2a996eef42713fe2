"""YAML that holds JSON's values and nothing else: read with lines, written, and edited in place.

Plain scalars are read as in JSON, so `no`, `12:30` and `2027-01-02` stay texts.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import yaml

from b4tui.core.errors import AppError
from b4tui.core.text.json_text import MAX_NESTING

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?$")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_BREAK = re.compile("(?<=[\n\x85\u2028\u2029])")


@dataclass
class YamlDocument:
    file: str
    value: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str, file: str) -> YamlDocument:
        """Raises `AppError`, with the line."""
        document = cls(file)
        events = yaml.parse(text, _Loader)
        try:
            for event in events:
                if isinstance(event, yaml.NodeEvent):
                    if document.lines:
                        raise document._refusal(event, "A file has one document. Remove the ---.")
                    document.value = document._read(event, events, ())
        except yaml.MarkedYAMLError as error:
            # An unclosed quote or bracket is noticed far below where it opens.
            is_open = any(word in (error.context or "") for word in ("flow", "quoted", "key"))
            mark = error.context_mark if is_open else error.problem_mark
            problem = f"This is not valid YAML: {error.problem}. Check its indentation and quotes."
            raise AppError(problem, file, mark.line + 1 if mark else None) from error
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, text.find(chr(error.character))) + 1
            raise AppError("This line has a control character. Remove it.", file, line) from error
        return document

    def fault(self, place: Sequence[str | int], problem: str) -> AppError:
        """An error at the line of a value, or of the nearest one that holds it."""
        places = (tuple(place[:depth]) for depth in range(len(place), -1, -1))
        return AppError(problem, self.file, next(filter(None, map(self.lines.get, places)), 1))

    def _read(self, event: Any, events: Iterator[Any], place: Place) -> Any:
        self.lines.setdefault(place, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent) or event.tag:
            problem = "Aliases and tags are not read. Write the value out, or put it in quotes."
            raise self._refusal(event, problem)
        if isinstance(event, yaml.ScalarEvent):
            return event.value if event.style else _plain(event.value)
        if len(place) >= MAX_NESTING:
            raise self._refusal(event, f"Values nest up to {MAX_NESTING} deep.")
        if isinstance(event, yaml.SequenceStartEvent):
            items: list[Any] = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                items.append(self._read(item, events, (*place, len(items))))
            return items
        fields: dict[str, Any] = {}
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._refusal(key, "A key is a text. Put a value with braces in quotes.")
            if key.value in fields:
                raise self._refusal(key, f"The key {key.value} is here twice. Remove one.")
            self.lines[*place, key.value] = key.start_mark.line + 1 if key.start_mark else 1
            fields[key.value] = self._read(next(events), events, (*place, key.value))
        return fields

    def _refusal(self, event: Any, problem: str) -> AppError:
        return AppError(problem, self.file, event.start_mark.line + 1)


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    return json.loads(text) if _NUMBER.match(text) else text


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indent a list under its key, as people do."""
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None if _plain(text) == text else "'"
        if re.search("[\x85\u2028\u2029]", text):  # Outside double quotes, YAML folds these.
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", _SURROGATE.sub("\ufffd", text), style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(value: Any, *, flow: bool = False) -> str:
    width = 2**30 if flow else 100
    text = yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=width,
        default_flow_style=flow,
    )
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def with_values(text: str, values: Mapping[Place, Any]) -> str:
    """A parsed document's text with keys set, none inside another. Comments and the rest stay."""
    text = text if text.endswith("\n") else f"{text}\n"
    root, lines = yaml.compose(text, _Loader), _LINE_BREAK.split(text)
    starts = [0, *accumulate(map(len, lines))]
    # Where two keys are added at one spot, the deeper belongs to the lines just above.
    deepest_first = sorted(values, key=len, reverse=True)
    edits = [_edit(root, lines, starts, place, values[place]) for place in deepest_first]
    pieces: list[str] = []
    position = 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += text[position:start], new
        position = end
    return "".join([*pieces, text[position:]])


def _edit(
    node: Any, lines: list[str], starts: list[int], place: Place, value: Any
) -> tuple[int, int, str]:
    """The span of the text that setting one key replaces, and what takes its place."""
    *path, name = place
    for step in path:
        children = {k.value: v for k, v in node.value} if isinstance(step, str) else node.value
        node = children[step]
    key, old = next(((k, v) for k, v in node.value if k.value == name), (None, None))
    first = node.value[0][0].start_mark
    if node.flow_style:
        entry = _flow_entry(str(name), value)
        marks = (key.start_mark, old.end_mark) if key and old else (first, first)
        start, end = (starts[mark.line] + mark.column for mark in marks)
        return start, end, entry if key else f"{entry}, "
    after = _line_after(old or node, lines)
    before = key.start_mark.line if key else after
    head, *rest = dump_yaml({name: value}).removesuffix("\n").split("\n")
    new = [(lines[before][: first.column] if key else " " * first.column) + head]
    new += [line and " " * first.column + line for line in rest]
    return starts[before], starts[after], "".join(f"{line}\n" for line in new)


def _flow_entry(name: str, value: Any) -> str:
    return dump_yaml({name: value}, flow=True).strip()[1:-1]


def _line_after(node: Any, lines: list[str]) -> int:
    """The line after a value. A block's own end lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    end = node.end_mark
    return int(end.line) + bool(lines[end.line][: end.column].strip())
