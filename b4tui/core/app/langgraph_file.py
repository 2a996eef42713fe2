"""A `langgraph.json` as plain JSON, for those who need little of it and must start quickly."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.errors import AppError, reading_app_file
from b4tui.core.text.json_text import JsonObject

MAX_BYTES = 1024 * 1024


@dataclass(frozen=True)
class LangGraphFile:
    name: str
    text: str
    data: JsonObject

    @classmethod
    def read(cls, path: Path) -> LangGraphFile:
        with reading_app_file(path.name):
            if path.stat().st_size > MAX_BYTES:
                raise AppError("This file is larger than 1 MiB. Shorten it.", path.name)
            text = path.read_text(encoding="utf-8-sig")
        try:
            data = json.loads(text)
        except json.JSONDecodeError as error:
            problem = f"This is not JSON, which has no comments or trailing commas. {error.msg}."
            raise AppError(problem, path.name, error.lineno) from None
        except (RecursionError, ValueError):
            raise AppError("A value is too deep or too long. Remove it.", path.name) from None
        if not isinstance(data, dict):
            raise AppError('This file must hold an object with "graphs".', path.name, 1)
        return cls(path.name, text, data)

    @property
    def variables(self) -> dict[str, str]:
        """What `env` sets, if it is a mapping and not a file's name."""
        env = self.data.get("env")
        items = env.items() if isinstance(env, dict) else ()
        return {name: value for name, value in items if isinstance(value, str)}

    def line_of(self, path: Sequence[str]) -> int | None:
        """The line of the deepest key of `path` that the text has."""
        position = 0
        for key in path:
            spelt = re.escape(json.dumps(key, ensure_ascii=False))
            if found := re.compile(rf"{spelt}(?=\s*:)").search(self.text, position):
                position = found.end()
        return self.text.count("\n", 0, position) + 1 if position else None

    def fault(self, path: Sequence[str], problem: str) -> AppError:
        return AppError(f"{'.'.join(path)}: {problem}", self.name, self.line_of(path))
