"""Subagents in a reopened thread. Its state has only their answers, so their work is put back.

A record is one step of B4's `/turns`. The journal has those that the console watched, which tell
more than B4's own, and the runtime is asked for the rest.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeGuard

from b4tui.client.errors import ClientError
from b4tui.console.session.services import Services
from b4tui.console.transcript.blocks import (
    Block,
    NoticeBlock,
    PlanBlock,
    ProseBlock,
    ReasoningBlock,
    ToolBlock,
)
from b4tui.console.transcript.call_cards import CallRecord, TurnCalls
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.events import Event, ToolCalled
from b4tui.protocol.messages import as_text
from b4tui.protocol.turns import has_ended, subagent_events

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient

Mask = Callable[[str], str]


def keep_subagents(services: Services, thread_id: str, transcript: Transcript) -> None:
    """Write the latest turn's subagents to the journal."""
    journal, tasks = services.journal, transcript.calls.tasks
    keys = _keys((task.id for task in tasks), transcript.earlier_tasks)
    records = {
        key: json.dumps(_call_step(task, transcript.calls, journal.file.storable))
        for key, task in zip(keys, tasks, strict=True)
        if task.block.subagent
    }
    if records:
        services.record(journal.note_subagents, thread_id, records)


async def with_subagents(
    services: Services, client: AgentClient, thread_id: str, history: Sequence[Event]
) -> Iterable[Event]:
    """The history, with what each subagent did after the call that started it."""
    keys = list(_keys(event.id for event in history if _is_task(event)))
    if not keys:
        return history
    records = await services.on_disk(services.journal.subagents, thread_id)
    if unknown := {key for key in keys if not has_ended(records.get(key, {}))}:
        with suppress(ClientError):  # The thread still opens, with each subagent's answer.
            steps = await client.task_steps(thread_id)
            told = zip(_keys(as_text(step.get("id")) for step in steps), steps, strict=True)
            records |= {
                key: step
                for key, step in told
                if key in unknown and (has_ended(step) or key not in records)
            }
    return _interleaved(history, (records.get(key, {}) for key in keys))


def _interleaved(history: Iterable[Event], records: Iterator[JsonObject]) -> Iterator[Event]:
    for event in history:
        yield event
        if _is_task(event):
            yield from subagent_events(next(records), event.id)


def _is_task(event: Event) -> TypeGuard[ToolCalled]:
    return isinstance(event, ToolCalled) and event.name == "task"


def _keys(call_ids: Iterable[str], earlier: Mapping[str, int] | None = None) -> Iterator[str]:
    """A key for each call: its id and which use of it this is, as some providers repeat ids."""
    uses: Counter[str] = Counter()
    for call_id in call_ids:
        uses[call_id] += 1
        yield f"{call_id}#{uses[call_id] + (earlier or {}).get(call_id, 0)}"


def _call_step(call: CallRecord, calls: TurnCalls, mask: Mask) -> JsonObject:
    block = call.block
    step: JsonObject = {
        "kind": "subagent" if block.subagent else "tool",
        "id": call.id,
        "name": block.subagent or block.name,
        "status": "done" if block.status == "completed" else block.status,
        "args": mask(dump_json(call.arguments)),
        "confined": block.confined,
        "sandboxed": block.sandboxed,
    }
    if block.seconds is not None:
        step |= {"startedAt": 0, "settledAt": block.seconds * 1000}
    if diagnostics := block.diagnostics.to_json():
        step["diagnostics"] = diagnostics
    if block.result is not None:
        step["result"] = mask(dump_json(call.value))
    if block.subagent:
        step["turn"] = {"steps": [_step(child, calls, mask) for child in block.children]}
        step["usage_metadata"] = {
            "input_tokens": call.usage.input_tokens,
            "output_tokens": call.usage.output_tokens,
        }
    return step


def _step(block: Block, calls: TurnCalls, mask: Mask) -> JsonObject:
    match block:
        case ToolBlock():
            return _call_step(calls.behind(block), calls, mask)
        case ProseBlock():
            kind = "reasoning" if isinstance(block, ReasoningBlock) else "text"
            return {"kind": kind, "text": block.text}
        case PlanBlock():
            return {"kind": "plan", "todos": [asdict(todo) for todo in block.todos]}
        case NoticeBlock():
            return {
                "kind": "notice",
                "level": block.level,
                "code": block.code,
                "message": block.text,
            }
    return {}
