"""What `workspace/tool-outputs/` holds, and how long the runtime will keep it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from b4tui.console.journal.thread_notes import Journal
from b4tui.console.stores import Stores
from b4tui.core.clock import iso
from b4tui.core.offloads.output_folder import FOLDER, OutputFile, OutputFolder
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import age, count, countdown, size

# As in the config's model, whose import would double the time that `outputs list` takes.
DEFAULTS = {"offloadThresholdChars": 40_000, "maxBytes": 256 << 20, "ttlMs": 10_800_000}
# A longer life than this is as good as for ever, and a date cannot hold every number.
_MAX_TTL_MS = 100 * 365 * 86_400_000


@dataclass(frozen=True, slots=True)
class Output:
    file: OutputFile
    expires: float
    surplus: bool
    """Whether the newer files leave it no room within `maxBytes`."""
    thread_id: str
    title: str

    @property
    def written(self) -> str:
        return _iso(self.file.modified)

    @property
    def age(self) -> str:
        return age(self.written)

    def is_due(self, now: float) -> bool:
        return self.file.collectable and (self.surplus or self.expires < now)

    def time_left(self, now: float) -> str:
        if not self.file.collectable:
            return "kept"
        if self.expires < now:
            return "past its time"
        return "over the limit" if self.surplus else countdown(self.expires - now)

    def matches(self, query: str) -> bool:
        return has_words(f"{self.file.name} {self.title} {self.thread_id}", query)

    def to_json(self) -> JsonObject:
        return {
            "name": self.file.name,
            "path": self.file.path,
            "tool": self.file.tool,
            "bytes": self.file.size,
            "modifiedAt": self.written,
            "collectableAt": _iso(self.expires) if self.file.collectable else None,
            "overMaxBytes": self.surplus,
            "threadId": self.thread_id or None,
        }


@dataclass(frozen=True)
class OutputListing:
    outputs: list[Output]
    """Newest first."""
    total: int
    threshold: int
    max_bytes: int
    ttl_ms: int
    sandboxed: bool

    @property
    def usage(self) -> str:
        files = count(len(self.outputs), "output")
        return f"{files} · {size(self.total)} of {size(self.max_bytes)}"

    @property
    def when_empty(self) -> str:
        if self.sandboxed:
            return "No outputs here. Each thread keeps its own in its sandbox, which Files lists."
        return (
            f"No outputs. A tool result of over {self.threshold:,} "
            f"characters is saved in workspace/{FOLDER}/, and the model gets a preview of it."
        )


def read_listing(stores: Stores, journal: Journal) -> OutputListing:
    """List the outputs, with the limits that the config sets. Blocks."""
    summary, files = stores.summary(), OutputFolder(stores.app).files()
    threshold, max_bytes, ttl_ms = (_setting(summary.tool_output, key) for key in DEFAULTS)
    threads = journal.output_threads([file.path for file in files])
    titles = {key: note.title for key, note in journal.notes([*{*threads.values()}]).items()}
    outputs, total = [], 0
    sizes = (file.size if file.collectable else 0 for file in files)
    for file, total in zip(files, accumulate(sizes), strict=True):
        thread_id = threads.get(file.path, "")
        expires = file.collectable_at(min(ttl_ms, _MAX_TTL_MS))
        surplus = file.collectable and total > max_bytes
        outputs.append(Output(file, expires, surplus, thread_id, titles.get(thread_id, "")))
    return OutputListing(outputs, total, threshold, max_bytes, ttl_ms, summary.sandboxed)


def _setting(written: JsonObject, key: str) -> int:
    """A limit from the config. A Node app's are unchecked, so a bad one gives the default."""
    value = written.get(key)
    return int(value) if isinstance(value, int | float) and 0 <= value < math.inf else DEFAULTS[key]


def _iso(epoch: float) -> str:
    return iso(datetime.fromtimestamp(epoch, UTC))
