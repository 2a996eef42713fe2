"""A thread's model calls as an outline: by turn, and a subagent's under the `task` that ran it."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial

from b4tui.console.model_calls.call_list import ModelCall, list_calls
from b4tui.console.model_calls.prices import Price, price_of
from b4tui.console.model_calls.wire_formats import read_reply
from b4tui.core.errors import StoreError
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.storage.files import file_version
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.messages import as_object, as_text


@dataclass(frozen=True)
class TurnRow:
    number: int
    started: float
    seconds: float
    """From its first call's start to its last one's end."""
    calls: int
    price: Price


@dataclass(frozen=True)
class TaskRow:
    turn: TurnRow
    depth: int
    first_call_id: str
    subagent: str
    input: str


@dataclass(frozen=True)
class CallRow:
    turn: TurnRow
    depth: int
    call: ModelCall
    price: Price


OutlineRow = TurnRow | TaskRow | CallRow


@dataclass
class _Branch:
    """The calls of one agent, each with the subagents that it started, by their task's id."""

    input: str = ""
    calls: list[tuple[ModelCall, dict[str, _Branch]]] = field(default_factory=list)


class CallOutline:
    """It reads the records again only when they have changed, and no request at all."""

    def __init__(self, files: CallFiles) -> None:
        self.calls: list[ModelCall] = []
        self._files = files
        self._version: tuple[int, ...] = ()
        self._rows: list[OutlineRow] = []
        self._price_of = cache(price_of)
        self._tasks_of = cache(partial(_read_tasks, files))
        self._reading = threading.Lock()

    def rows(self) -> list[OutlineRow]:
        """Blocks."""
        with self._reading:
            if (version := file_version(self._files.index_file)) != self._version:
                self.calls = list_calls(self._files)
                turns: dict[int, list[ModelCall]] = {}
                for call in self.calls:
                    turns.setdefault(call.turn, []).append(call)
                self._rows = [row for calls in turns.values() for row in self._turn_rows(calls)]
                self._version = version
            return self._rows

    def _turn_rows(self, calls: Sequence[ModelCall]) -> Iterator[OutlineRow]:
        started = min(attempt.started for call in calls for attempt in (*call.retries, call))
        seconds = max(call.ended or call.started for call in calls) - started
        # A call that failed has no count of tokens, and is not billed.
        costs = [self._price_of(c).dollars for c in calls if c.tokens or c.outcome != "failed"]
        known = [cost for cost in costs if cost is not None]
        price = Price(sum(known, Decimal()) if costs and known == costs else None)
        yield (turn := TurnRow(calls[0].turn, started, seconds, len(calls), price))
        yield from self._branch_rows(self._tree(calls), turn, 0)

    def _tree(self, calls: Sequence[ModelCall]) -> _Branch:
        root = _Branch()
        placed: list[tuple[ModelCall, dict[str, _Branch]]] = []
        for call in calls:
            branch, task_id = root, call.task_call_id or ""
            # The latest that fits, since some servers use an id again.
            for host, tasks in reversed(placed) if task_id else ():
                if (host.task_call_id, host.subagent) == (task_id, call.subagent):
                    continue
                if (arguments := self._tasks_of(host).get(task_id)) is not None:
                    branch = tasks.setdefault(task_id, _Branch(as_text(arguments.get("input"))))
                    break
            placed.append((call, {}))
            branch.calls.append(placed[-1])
        return root

    def _branch_rows(self, branch: _Branch, turn: TurnRow, depth: int) -> Iterator[OutlineRow]:
        for call, tasks in branch.calls:
            yield CallRow(turn, depth, call, self._price_of(call))
            for task in tasks.values():
                first = task.calls[0][0]
                yield TaskRow(turn, depth, first.id, first.subagent or "", task.input)
                yield from self._branch_rows(task, turn, depth + 1)


def _read_tasks(files: CallFiles, call: ModelCall) -> dict[str, JsonObject]:
    """The arguments of each `task` call in the reply, by its id."""
    tasks: dict[str, JsonObject] = {}
    with suppress(KeyError, StoreError):  # The reply was not kept.
        for part in read_reply(files.reply(call.bodies["reply"]).decode(errors="replace")):
            if (part.kind, part.name) == ("call", "task"):
                with suppress(ValueError):
                    tasks[part.call_id] = as_object(json.loads(part.text))
    return tasks
