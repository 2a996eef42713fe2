"""An opened call as titled passages of text: readable, raw, or only what has changed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.console.model_calls.wire_formats import MessagePart
from b4tui.core.text.json_text import dump_json

Group = Literal["system", "tools", "parameters", "messages", "reply", "raw"]


@dataclass(frozen=True, eq=False)
class Passage:
    group: Group
    title: str
    text: str
    """Exact, and so not yet masked."""
    language: str = ""
    file: Path | None = None
    change: Literal["", "added", "removed", "changed"] = ""


def readable_passages(opened: OpenedCall) -> list[Passage]:
    """In the order that the model reads them, and then its reply."""
    passages = [Passage("system", part.title, part.text, file=part.file) for part in opened.system]
    if opened.tools:
        tools = (f"{t.name}: {t.description}\n{dump_json(t.schema)}" for t in opened.tools)
        passages.append(Passage("tools", f"Tool schemas ({len(opened.tools)})", "\n\n".join(tools)))
    if opened.parameters:
        lines = (f"{name}: {dump_json(value)}" for name, value in opened.parameters.items())
        passages.append(Passage("parameters", "Parameters", "\n".join(lines), "yaml"))
    passages += [_message("messages", part.title, part) for part in opened.messages]
    return passages + [_message("reply", _reply_title(part), part) for part in opened.reply]


def raw_passages(opened: OpenedCall) -> list[Passage]:
    return [
        Passage("raw", "Request", opened.request_json, "json"),
        Passage("raw", "Reply, as it came", opened.raw_reply),
    ]


def changed_passages(opened: OpenedCall, before: OpenedCall) -> list[Passage]:
    return [
        Passage(c.section, c.title, c.text, "diff" * (c.kind == "changed"), c.file, c.kind)
        for c in opened.changes_since(before)
    ]


def first_to_read(passages: list[Passage]) -> int:
    """Where a call opens: on memory.md or else AGENTS.md, which the transcript does not show."""
    files = {passage.file.name: n for n, passage in enumerate(passages) if passage.file}
    return files.get("memory.md", files.get("AGENTS.md", 0))


def _message(group: Group, title: str, part: MessagePart) -> Passage:
    return Passage(group, title, part.text, "json" if part.kind in ("call", "other") else "")


def _reply_title(part: MessagePart) -> str:
    return "Reply" if part.kind == "text" else f"Reply: {part.title.removeprefix('assistant ')}"
