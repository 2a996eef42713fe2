"""Placeholders for what differs between machines and runs, so that a case file can be committed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.offloads.output_folder import FOLDER
from b4tui.core.permissions.confinement import SANDBOX_WORKSPACE
from b4tui.core.text.secrets import Secrets

ANY = "{any}"
"""In an expectation: any text, or alone, any value."""

ID_OR_TIME = re.compile(
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
)

_VARIABLE = re.compile(r"\{env:(\w+)\}")
_OUTPUT = re.compile(rf"({FOLDER}/[\w-]+?)-(?:call|toolu|[0-9a-f]{{8}})[\w-]*\.txt")
_OUTPUT_PLACEHOLDER = re.compile(rf"({FOLDER}/[\w-]+)-\{{id\}}\.txt")


class Placeholders:
    """Swaps an app's paths, the ids in offloaded outputs' names and secrets out of values."""

    def __init__(
        self, app: App, secrets: Secrets, copy: App | None = None, *, sandboxed: bool = False
    ) -> None:
        """With a `copy` of the app, its paths count as the app's, and are the ones filled in."""
        self._secrets = secrets
        self._workspaces = str(app.workspace), str((copy or app).workspace)
        self._outputs: dict[str, str] = {}
        self._names = {str(Path.home()): "{home}"}
        if sandboxed:
            self._names[str(SANDBOX_WORKSPACE)] = "{workspace}"
        if copy:
            self._names[str(copy.state_dir.parent)] = "{app}"
        for each in (app, copy or app):
            self._names |= {str(each.root): "{app}", str(each.workspace): "{workspace}"}
        self._names.pop("/", None)
        self._paths = {name: path for path, name in self._names.items()}

    def portable(self, value: Any) -> Any:
        """A JSON value as a case file has it."""
        return map_texts(value, self._portable)

    def filled(self, value: Any) -> Any:
        """The reverse. An output is the latest of its tool that `portable` has seen."""
        return map_texts(value, self._filled)

    def filled_arguments(self, args: Any) -> Any:
        """A call's arguments. In a command, a path may also end at its placeholder."""
        args = self.filled(args)
        if isinstance(args, dict) and isinstance(args.get("command"), str):
            args["command"] = self._filled(args["command"], followed_by="")
        return args

    def filled_caller(self, values: Any) -> Any:
        """Claims, or the middleware's context. Here a text may name a variable that is secret."""
        return map_texts(self.filled(values), partial(_VARIABLE.sub, self._variable))

    def _variable(self, match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise B4Error(f"The case needs the variable {match[1]}. Set it, if only to a dummy.")
        self._secrets.add({value: match[1]})
        return value

    def in_copy(self, text: str) -> str:
        """A path or a command, with the copy in place of the real workspace."""
        real, copy = self._workspaces
        return re.sub(rf"(?<![\w./-]){re.escape(real)}(?![\w.-])", lambda _: copy, text)

    def _portable(self, text: str) -> str:
        text = self._secrets.mask(text)
        if "/" not in text:
            return text
        for path in sorted((path for path in self._names if path in text), key=len, reverse=True):
            text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-])", self._names[path], text)
        return _OUTPUT.sub(self._note_output, text)

    def _note_output(self, match: re.Match[str]) -> str:
        self._outputs[match[1]] = match[0]
        return f"{match[1]}-{{id}}.txt"

    def _filled(self, text: str, followed_by: str = "/") -> str:
        for name, path in self._paths.items():
            # Only as a path's start: `f"{app}"` and `${home}/x` in a file's text stay as they are.
            text = path if text == name else text
            if name in text:
                pattern = rf"(?<!\$){re.escape(name)}(?={followed_by})"
                text = re.sub(pattern, path.replace("\\", r"\\"), text)
        return _OUTPUT_PLACEHOLDER.sub(lambda match: self._outputs.get(match[1], match[0]), text)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its texts changed, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(item, change) for item in value]
    return value


def fits(expected: Any, actual: Any) -> bool:
    """Whether two JSON values are equal, but for each `{any}` in the expected one."""
    if isinstance(expected, str):
        return expected == ANY or (isinstance(actual, str) and _text_fits(expected, actual))
    if isinstance(expected, dict):
        return isinstance(actual, dict) and len(actual) == len(expected) and has(expected, actual)
    if isinstance(expected, list):
        is_alike = isinstance(actual, list) and len(actual) == len(expected)
        return is_alike and all(map(fits, expected, actual))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def has(expected: dict[str, Any], actual: Any) -> bool:
    """Whether an object has these fields, among any others."""
    fields = actual if isinstance(actual, dict) else {}
    return all(key in fields and fits(value, fields[key]) for key, value in expected.items())


def resolved(expected: Any, actual: Any) -> Any:
    """The expected value with what each `{any}` matched, so that a diff shows only real changes."""
    if fits(expected, actual):
        return actual
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {k: resolved(v, actual[k]) if k in actual else v for k, v in expected.items()}
    if isinstance(expected, list) and isinstance(actual, list):
        return [*map(resolved, expected, actual), *expected[len(actual) :]]
    if isinstance(expected, str) and isinstance(actual, str):
        return _text_resolved(expected, actual)
    return expected


def _text_resolved(expected: str, actual: str) -> str:
    """Each `{any}` is found by the words on its two sides. Where those are gone, it stays."""
    pieces = expected.split(ANY)
    text, position = pieces[0], 0
    for before, after in pairwise(pieces):
        left = before[len("".join(before.rsplit(None, 1)[:-1])) :]
        right = after[: len(after) - len("".join(after.split(None, 1)[1:]))]
        start = actual.find(left, position)
        end = actual.find(right, start + len(left)) if right else len(actual)
        if min(start, end) < 0:
            text += ANY + after
        else:
            text, position = text + actual[start + len(left) : end] + after, end
    return text


def _text_fits(expected: str, actual: str) -> bool:
    first, *rest = expected.split(ANY)
    if not rest or not actual.startswith(first):
        return expected == actual
    position = len(first)
    for piece in rest[:-1]:
        if (found := actual.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return actual[position:].endswith(rest[-1])
