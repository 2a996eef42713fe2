"""The nodes that one turn of a graph has visited, each kept on one block through a resume."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from b4tui.console.transcript.blocks import Block, NodeBlock
from b4tui.console.transcript.call_cards import safe_diagnostics
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.protocol.events import NodeEnd, NodeStart

CHANGE_CHARS = 400
# `create_agent` makes a node of each hook of each middleware, and most visits do nothing.
_HOOK_ENDINGS = (".before_agent", ".before_model", ".after_model", ".after_agent")


class NodeVisits:
    def __init__(self, place: Callable[[str | None, Block], None]) -> None:
        self.path: list[NodeBlock] = []
        """The visits in order, less those inside subgraphs."""
        self.by_id: dict[str, NodeBlock] = {}
        self._place = place
        self._started_ms: dict[str, float | None] = {}
        self._unplaced: dict[str, str | None] = {}
        """The scope of each visit to a middleware's hook that has had nothing to show so far."""
        self._asked: set[NodeBlock] = set()

    @property
    def failed_after_asking(self) -> NodeBlock | None:
        return next((b for b in self.path if b.status == "failed" and b in self._asked), None)

    def apply(self, event: NodeStart | NodeEnd) -> None:
        if (block := self.by_id.get(event.id)) is None:
            block = self.by_id[event.id] = NodeBlock(safe.line(event.name))
            if event.name.endswith(_HOOK_ENDINGS):
                self._unplaced[event.id] = event.scope
            else:
                self._place(event.scope, block)
            if event.scope is None:
                self.path.append(block)
        if isinstance(event, NodeStart):
            block.status, block.step, block.seconds = "running", event.step, None
            block.checkpoint_id = event.checkpoint_id
            self._started_ms[event.id] = event.started_ms
        else:
            self._end(block, event)
            is_idle = block.status == "completed" and not (block.changes or block.children)
            if event.id in self._unplaced and not is_idle:
                self._place(self._unplaced.pop(event.id), block)
        block.version += 1

    def leave_open(self, *, parked: bool) -> None:
        """Mark the nodes that a run left unfinished."""
        for block in self.by_id.values():
            if block.open:
                block.status = "waiting" if parked else "cancelled"
                block.version += 1

    def _end(self, block: NodeBlock, event: NodeEnd) -> None:
        block.status = "waiting" if event.status == "interrupted" else event.status
        if event.status == "interrupted":
            self._asked.add(block)
        block.error = safe.prose(event.error).strip()
        block.diagnostics = safe_diagnostics(event.diagnostics)
        block.update = safe.json(dump_json(event.update, indent=2)) if event.update else ""
        block.changes = {safe.line(key): _change(value) for key, value in event.update.items()}
        block.wrote_messages = any(map(_are_messages, event.update.values()))
        started = self._started_ms.get(event.id)
        if started is not None and event.settled_ms is not None and not block.open:
            block.seconds = (event.settled_ms - started) / 1000


def _are_messages(value: Any) -> bool:
    """Whether these stand for messages, whose text has blocks of its own."""
    items = value if isinstance(value, list) else [value]
    return bool(items) and all(isinstance(m, dict) and m.keys() == {"type", "id"} for m in items)


def _change(value: Any) -> str:
    if not _are_messages(value):
        return safe.line(
            value if isinstance(value, str) and value else dump_json(value), CHANGE_CHARS
        )
    items = value if isinstance(value, list) else [value]
    counts = Counter("−" if message["type"] == "remove" else "+" for message in items)
    return " ".join(f"{sign}{number}" for sign, number in counts.items())
