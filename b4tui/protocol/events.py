"""What happens in a thread. A live stream, a reattach snapshot and `/state` all become these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from b4tui.core.approvals.requests import ApprovalRequest

StepStatus = Literal["running", "completed", "failed", "denied", "cancelled"]
Level = Literal["info", "warning", "error"]


@dataclass(slots=True)
class Event:
    scope: str | None = field(default=None, kw_only=True)
    """The id of the `task` call whose subagent this comes from."""
    frame: tuple[str, str] | None = field(default=None, kw_only=True, compare=False, repr=False)
    """For a live event: its name on the wire, and the start of its data."""


@dataclass(slots=True)
class UserMessage(Event):
    text: str


@dataclass(slots=True)
class TextDelta(Event):
    text: str


@dataclass(slots=True)
class ReasoningDelta(Event):
    text: str


@dataclass(slots=True)
class MessageEnd(Event):
    pass


@dataclass(slots=True)
class Usage(Event):
    input_tokens: int
    output_tokens: int


@dataclass(slots=True)
class Notice(Event):
    """Something to know about a model call, such as that its reply was cut off."""

    level: Level
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Citation:
    id: str
    title: str
    href: str


@dataclass(slots=True)
class Citations(Event):
    """What an answer draws on: sources of its own, and the ids of those that calls found."""

    sources: Sequence[Citation]
    cited_ids: Sequence[str]


@dataclass(slots=True)
class ArgumentsDelta(Event):
    id: str
    name: str
    text: str


Delta = TextDelta | ReasoningDelta | ArgumentsDelta


@dataclass(slots=True)
class ToolCalled(Event):
    id: str
    name: str
    arguments: Any
    replayed: bool = False


@dataclass(slots=True)
class ToolStep(Event):
    id: str
    status: StepStatus
    seconds: float | None = None
    error: str = ""
    sources: Sequence[Citation] = ()
    confined: bool | None = None
    """Whether a command ran inside the boundary. B4 does not say."""


@dataclass(slots=True)
class ToolResult(Event):
    id: str
    name: str
    value: Any
    status: StepStatus
    step: ToolStep | None = None
    """The call's last step, which is stored with its result."""
    model_call_id: str | None = None
    """Differs from `id` on runtimes that number calls by execution."""


@dataclass(frozen=True, slots=True)
class Todo:
    content: str
    status: str


@dataclass(slots=True)
class PlanUpdate(Event):
    todos: Sequence[Todo]


@dataclass(slots=True)
class SubagentStart(Event):
    name: str


@dataclass(slots=True)
class SubagentEnd(Event):
    error: str = ""


@dataclass(slots=True)
class Interrupt(Event):
    prompt: ApprovalRequest


@dataclass(slots=True)
class Summary(Event):
    """What the model is given in place of the thread's first messages."""

    text: str
    messages: int
    turns: int
    """How many of those messages are the user's."""


@dataclass(slots=True)
class Done(Event):
    """The end of a stream, which is a success only with no error, cancel or earlier interrupt."""

    output: Any = None
    error: str = ""
    cancelled: bool = False
    last_turn: Sequence[Event] | None = None
    """The newest turn as the final state has it, if the output is an agent's state."""
    summary: Summary | None = None


@dataclass(slots=True)
class Snapshot(Event):
    """The thread so far. It replaces all that was known."""

    history: Sequence[Event]
    run_so_far: Sequence[Event] = ()
    live: bool = False
    parked: bool = False
    truncated: bool = False
    ending: Done | None = None
    """How the last turn ended, if the runtime recorded that."""
