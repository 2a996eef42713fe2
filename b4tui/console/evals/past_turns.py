"""An agent's thread as the replies and calls that made it, exact and so unmasked.

The thread's state has the root agent's. A subagent's are in no state, so they are read from the
record of its model calls.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from b4tui.console.model_calls.call_list import ModelCall, list_calls
from b4tui.console.model_calls.opened_call import OpenedCall
from b4tui.console.model_calls.wire_formats import MessagePart
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.events import StepStatus
from b4tui.protocol.messages import (
    as_list,
    as_object,
    as_text,
    content_text,
    json_or_text,
    result_value,
    tool_result,
)

ANSWER_TOOL = "finalAnswer"

# How the runtime tells a model of an edit, a denial and the reason for one.
_EDIT = re.compile(r"\[The user edited this call\. Its arguments became: (.*)\]\n")
_DENIAL = re.compile(r"(\[B4_E300[12]\] |Error: )Permission denied|The user declined to answer")
_REASON = "\nThe user's reason: "


@dataclass(eq=False)
class PastCall:
    id: str
    tool: str
    args: JsonObject
    """As the model gave them."""
    result: Any = None
    status: StepStatus = "cancelled"
    edited_args: JsonObject | None = None
    answered: bool = False
    """Whether the user is known to have answered a prompt for it."""
    settled_ms: float = 0
    replies: list[PastReply] = field(default_factory=list)
    """Those of the subagent that it started."""

    @property
    def ran_with(self) -> JsonObject:
        return self.args if self.edited_args is None else self.edited_args

    @property
    def reason(self) -> str:
        """What the user gave as the reason for a denial."""
        return as_text(self.result).partition(_REASON)[2] if self.status == "denied" else ""


@dataclass
class PastReply:
    text: str
    calls: list[PastCall]


@dataclass(eq=False)
class PastTurn:
    number: int
    """Counted from 1, by the user's messages."""
    input: Any
    replies: list[PastReply] = field(default_factory=list)
    output: Any = None
    """What a graph, chain or workflow returned."""

    @property
    def calls(self) -> list[PastCall]:
        return list(_calls_in(self.replies))

    @property
    def finished(self) -> bool:
        """Whether it got as far as the agent's answer."""
        if not self.replies:
            return False
        last = self.replies[-1]
        return _is_accepted(last) if last.calls else bool(last.text.strip())


def agent_turns(app: App, thread_id: str, messages: Sequence[Any]) -> list[PastTurn]:
    """The turns of a state's messages. Reads the disk."""
    turns: list[PastTurn] = []
    calls: dict[str, PastCall] = {}
    for message in map(as_object, messages):
        kind, fields = as_list(message.get("id"))[-1], as_object(message.get("kwargs"))
        if kind == "HumanMessage":
            content = fields.get("content")
            with_parts = {"messages": [{"role": "user", "content": content}]}
            turns.append(PastTurn(len(turns) + 1, as_text(content) or with_parts))
        elif kind == "ToolMessage" and (call := calls.get(as_text(fields.get("tool_call_id")))):
            _settle(call, message)
        elif turns and not any(map(_is_accepted, turns[-1].replies[-1:])):
            # What follows an accepted answer is the runtime's copy of it, and no model's reply.
            made = [PastCall(c["id"], c["name"], c["args"]) for c in fields.get("tool_calls", ())]
            calls |= {call.id: call for call in made}
            turns[-1].replies.append(PastReply(content_text(fields.get("content")), made))
    model_calls = list_calls(CallFiles(app, thread_id))
    for turn in turns:
        if turn.finished:
            of_turn = [each for each in model_calls if each.turn == turn.number]
            _add_subagents(app, thread_id, of_turn, turn.calls)
    return turns


def _calls_in(replies: Iterable[PastReply]) -> Iterator[PastCall]:
    for call in (call for reply in replies for call in reply.calls):
        yield call
        yield from _calls_in(call.replies)


def _is_accepted(reply: PastReply) -> bool:
    return [(call.tool, call.status) for call in reply.calls] == [(ANSWER_TOOL, "completed")]


def _settle(call: PastCall, message: JsonObject) -> None:
    result = tool_result(call.id, call.tool, message)
    call.result, call.status = result.value, result.status
    if result.step:
        call.answered, call.settled_ms = bool(result.step.decision), result.step.settled_ms or 0
    extras = as_object(message["kwargs"].get("additional_kwargs"))
    call.edited_args = as_object(extras.get("b4_edit")).get("ran")


def _add_subagents(
    app: App, thread_id: str, model_calls: Sequence[ModelCall], calls: Iterable[PastCall]
) -> None:
    for task in (call for call in calls if call.tool == "task"):
        subagent = task.ran_with.get("subagent")
        opened = [
            OpenedCall(app, thread_id, each)
            for each in model_calls
            if (each.task_call_id, each.subagent) == (task.id, subagent)
            and (each.purpose, each.outcome) == ("agent", "done")
        ]
        if task.status == "completed" and not opened:
            raise B4Error(
                f"The model calls of the subagent {subagent} are not on record, so this thread "
                "cannot be replayed. Hold the conversation again, and save that thread."
            )
        task.replies = [
            _subagent_reply(each.reply, following.messages if following else [])
            for each, following in zip_longest(opened, opened[1:])
        ]
        _add_subagents(app, thread_id, model_calls, list(_calls_in(task.replies)))


def _subagent_reply(parts: Sequence[MessagePart], next_request: Sequence[MessagePart]) -> PastReply:
    """The next request has the results, and the ids, which some providers' replies lack."""
    asked = [part for part in parts if part.kind == "call"]
    sent, results = (
        [part for part in next_request if part.kind == kind][-len(asked) :] if asked else []
        for kind in ("call", "result")
    )
    by_id = {part.call_id: part for part in results if part.call_id}
    calls = []
    for part, echo, result in zip_longest(asked, sent, results):
        call = PastCall((echo or part).call_id, part.name, as_object(json_or_text(part.text)))
        if result := by_id.get(call.id, result):
            _settle_from_text(call, result.text)
        elif call.tool == ANSWER_TOOL:
            call.status = "completed"
        calls.append(call)
    return PastReply("".join(part.text for part in parts if part.kind == "text"), calls)


def _settle_from_text(call: PastCall, text: str) -> None:
    if edit := _EDIT.match(text):
        call.edited_args, text = as_object(json_or_text(edit[1])), text[edit.end() :]
    call.result = result_value(text)
    failed = text.startswith("Error: ")
    call.status = "denied" if _DENIAL.match(text) else "failed" if failed else "completed"
