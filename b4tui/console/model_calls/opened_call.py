"""One model call with its bodies: readable, raw, compared with another, and as `curl`.

All text here is exact. Whatever shows it masks it; `as_curl` is masked already.
"""

from __future__ import annotations

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from b4tui.console.model_calls.call_list import ModelCall
from b4tui.console.model_calls.wire_formats import MessagePart, read_reply, read_request
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.model_calls.call_files import FORMAT, CallFiles
from b4tui.core.models.providers import PROVIDER_KEYS
from b4tui.core.system_prompt.assembly import PART_TITLES
from b4tui.core.system_prompt.prompt_files import agents_md, memory_md
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.quantities import size
from b4tui.core.text.safe import SECRETS
from b4tui.protocol.messages import as_object

CHARACTERS_PER_TOKEN = 4

_TITLES: dict[Any, str] = {**PART_TITLES, "summary": "Summary", "added": "Added by the runtime"}
_SUMMARY_LEAD = "Summary of earlier conversation:"
# B4's headings, for a prompt whose parts the runtime did not name.
_HEADINGS = {
    "# Planning": "planning",
    "# Memory": "agents_md",
    "# Project guidance": "agents_md",
    "# Route Memory": "memory_md",
    "# Long-Term Memory": "memory_index",
    "# Skills": "skills",
    "# Subagents": "subagents",
    _SUMMARY_LEAD: "summary",
}
_HEADING = re.compile(rf"(?:\A|(?<=\n\n))({'|'.join(_HEADINGS)})$", re.MULTILINE)


@dataclass(frozen=True)
class SystemPart:
    name: str
    text: str
    file: Path | None = None

    @property
    def title(self) -> str:
        return _TITLES.get(self.name, self.name)


@dataclass(frozen=True)
class RequestChange:
    section: Literal["system", "tools", "parameters", "messages"]
    title: str
    kind: Literal["added", "removed", "changed"]
    text: str
    """What came or went. For a change, a unified diff."""
    file: Path | None = None


@dataclass(frozen=True)
class WindowShare:
    title: str
    tokens: int


class OpenedCall:
    """Opening blocks. In a Node app, `route_folder` tells where the agent's `memory.md` is."""

    def __init__(
        self, app: App, thread_id: str, call: ModelCall, route_folder: Path | None = None
    ) -> None:
        if "request" not in call.bodies:
            raise B4Error(
                f"This call's request was not kept: the thread's records had reached "
                f"{size(FORMAT['maxThreadBytes'])}. Start a new thread to record more."
            )
        files, bodies = CallFiles(app, thread_id), call.bodies
        self.call = call
        self.request_text = files.body(bodies["request"]).decode(errors="replace")
        self.reply_text = (
            files.reply(bodies["reply"]).decode(errors="replace") if "reply" in bodies else ""
        )
        self.request: JsonObject = {}
        with suppress(ValueError):
            self.request = as_object(json.loads(self.request_text))
        read = read_request(self.request)
        self.tools, self.messages, self.parameters = read.tools, read.messages, read.parameters
        self.reply = read_reply(self.reply_text)
        if "prompt" in bodies:
            self.system = _named_parts(read.system, json.loads(files.body(bodies["prompt"])))
        elif call.purpose == "agent":
            own_folder = None if call.subagent else route_folder
            self.system = _parts_by_heading(read.system, app, own_folder)
        else:
            self.system = [SystemPart("System prompt", read.system)] if read.system else []

    @cached_property
    def request_json(self) -> str:
        """The request, indented."""
        return dump_json(self.request, indent=2) if self.request else self.request_text

    @property
    def raw_reply(self) -> str:
        """The reply as it came, unless it streams a secret, whose pieces no mask would find."""
        is_stream = "\n" in self.reply_text.strip()
        if is_stream and any(SECRETS.mask(part.text) != part.text for part in self.reply):
            return "This reply holds a secret, perhaps in pieces. Readable shows it masked."
        return self.reply_text

    def window_shares(self) -> list[WindowShare]:
        """What fills the context window: the provider's count of the input, shared by length."""
        lengths = Counter[str]()
        for part in self.system:
            lengths[part.title] += len(part.text)
        lengths["Tool schemas"] = sum(len(dump_json(vars(tool))) for tool in self.tools)
        for message in self.messages:
            lengths["Tool results" if message.kind == "result" else "History"] += len(message.text)
        counted = self.call.tokens.input if self.call.tokens else 0
        rate = counted / (lengths.total() or 1) or 1 / CHARACTERS_PER_TOKEN
        return [WindowShare(title, round(n * rate)) for title, n in lengths.items() if n]

    def changes_since(self, before: OpenedCall) -> list[RequestChange]:
        """How this request differs from an earlier one."""
        changes = []
        old, new = before._settings(), self._settings()
        for key in new | old:
            (was, old_file), (now, file) = old.get(key, ("", None)), new.get(key, ("", None))
            if key not in old:
                changes.append(RequestChange(*key, "added", now, file))
            elif key not in new:
                changes.append(RequestChange(*key, "removed", was, old_file))
            elif was != now:
                changes.append(RequestChange(*key, "changed", _diff(was, now), file))
        matcher = SequenceMatcher(None, before.messages, self.messages)
        for tag, old_start, old_end, start, end in matcher.get_opcodes():
            if tag != "equal":
                changes += _message_changes(
                    before.messages[old_start:old_end], self.messages[start:end]
                )
        return changes

    def as_curl(self) -> str:
        """The request as a command, with the key left to a shell variable and secrets masked."""
        if not self.call.url:
            raise B4Error("This model was not called over HTTP, so there is no request to copy.")
        headers = ("content-type: application/json", *_key_headers(self.call.url))
        options = " ".join(f'-H "{header}"' for header in headers)
        # A long body would not fit in one argument. `printf` is the shell's own, and has no limit.
        body, url = (shlex.quote(SECRETS.mask(t)) for t in (self.request_text, self.call.url))
        return f"printf %s {body} | curl -N {url} {options} --data-binary @-"

    def _settings(self) -> dict[tuple[Any, str], tuple[str, Path | None]]:
        """The text and file of all that has a name, by section and title."""
        named: dict[tuple[Any, str], tuple[str, Path | None]] = {}
        for part in self.system:
            earlier = named.get(("system", part.title), ("", None))[0]
            named["system", part.title] = earlier + part.text, part.file
        for tool in self.tools:
            named["tools", tool.name] = dump_json(vars(tool), indent=2), None
        for name, value in self.parameters.items():
            named["parameters", name] = dump_json(value, indent=2), None
        return named


def _named_parts(system: str, named: Sequence[JsonObject]) -> list[SystemPart]:
    """The parts that the runtime named and the request holds, and whatever else it holds."""
    parts, rest = [], system
    for part in named:
        between, found, after = rest.partition(part["text"].strip())
        if found:
            file = Path(part["file"]) if part["file"] else None
            parts += [SystemPart("added", between.strip()), SystemPart(part["name"], found, file)]
            rest = after
    rest = rest.strip()
    parts.append(SystemPart("summary" if rest.startswith(_SUMMARY_LEAD) else "added", rest))
    return [part for part in parts if part.text]


def _parts_by_heading(system: str, app: App, route_folder: Path | None) -> list[SystemPart]:
    starts = {"route": 0}
    for heading in _HEADING.finditer(system):
        starts.setdefault(_HEADINGS[heading[1]], heading.start())  # A file may repeat its heading.
    files = {
        "agents_md": agents_md(app, writable=True).path,
        "memory_md": route_folder and memory_md(route_folder).path,
    }
    texts = (system[start:end].strip() for start, end in pairwise([*starts.values(), None]))
    return [
        SystemPart(n, text, files.get(n)) for n, text in zip(starts, texts, strict=True) if text
    ]


def _message_changes(old: Sequence[MessagePart], new: Sequence[MessagePart]) -> list[RequestChange]:
    if [part.title for part in old] == [part.title for part in new]:
        pairs = zip(old, new, strict=True)
        return [
            RequestChange("messages", b.title, "changed", _diff(a.text, b.text)) for a, b in pairs
        ]
    removed = [RequestChange("messages", part.title, "removed", part.text) for part in old]
    return removed + [RequestChange("messages", part.title, "added", part.text) for part in new]


def _diff(old: str, new: str) -> str:
    return "\n".join(list(unified_diff(old.split("\n"), new.split("\n"), lineterm=""))[2:])


def _key_headers(url: str) -> list[str]:
    parts = urlsplit(url)
    if parts.path.endswith("/messages"):
        return ["x-api-key: $ANTHROPIC_API_KEY", "anthropic-version: 2023-06-01"]
    if parts.path.endswith("Content"):
        return ["x-goog-api-key: $GOOGLE_API_KEY"]
    if parts.path.endswith(("/api/chat", "/api/generate")):
        return []
    # In the host of each of these providers, its name comes before the top-level domain.
    name = "".join((parts.hostname or "").split(".")[-2:])
    provider = next((known for known in PROVIDER_KEYS if name.startswith(known)), "openai")
    return [f"authorization: Bearer ${PROVIDER_KEYS[provider][0]}"]
