"""What happens in a thread. A run emits these, and a client decodes streams and state to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.diagnostics import Diagnostics

StepStatus = Literal["running", "completed", "failed", "denied", "cancelled"]
NodeStatus = Literal["completed", "failed", "interrupted", "cancelled"]
Level = Literal["info", "warning", "error"]


@dataclass(frozen=True, slots=True)
class Subagent:
    name: str
    route_id: str
    depth: int


@dataclass(slots=True)
class Event:
    scope: str | None = field(default=None, kw_only=True)
    """The id of the `task` call whose subagent this comes from, or of the node whose subgraph."""
    subagent: Subagent | None = field(default=None, kw_only=True)
    frame: tuple[str, str] | None = field(default=None, kw_only=True, compare=False, repr=False)
    """For a live event: its name on the wire, and the start of its data."""


Emit = Callable[[Event], None]


@dataclass(slots=True)
class UserMessage(Event):
    text: str


@dataclass(slots=True)
class TextDelta(Event):
    text: str
    message_id: str = ""


@dataclass(slots=True)
class ReasoningDelta(Event):
    text: str
    message_id: str = ""


@dataclass(slots=True)
class MessageEnd(Event):
    message_id: str = ""


@dataclass(slots=True)
class Usage(Event):
    input_tokens: int
    output_tokens: int
    provider: str | None = None
    model: str | None = None
    report: JsonObject = field(default_factory=dict)
    """LangChain's whole `usage_metadata`, which also counts cached and reasoning tokens."""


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
    message_id: str = ""


Prose = TextDelta | ReasoningDelta
Delta = Prose | ArgumentsDelta


@dataclass(slots=True)
class ToolCalled(Event):
    id: str
    name: str
    arguments: Any
    replayed: bool = False
    message_id: str = ""


@dataclass(slots=True)
class ToolStep(Event):
    id: str
    status: StepStatus
    started_ms: float | None = None
    settled_ms: float | None = None
    error: str = ""
    sources: Sequence[Citation] = ()
    confined: bool | None = None
    """Whether a command ran inside the boundary. B4 does not say."""
    decision: Answer | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    sandboxed: bool = False
    """Whether a command ran in its thread's sandbox. B4 does not say."""

    @property
    def seconds(self) -> float | None:
        started, settled = self.started_ms, self.settled_ms
        return None if started is None or settled is None else (settled - started) / 1000


@dataclass(slots=True)
class ToolResult(Event):
    id: str
    name: str
    value: Any
    status: StepStatus
    step: ToolStep | None = None
    """The call's last step, which is stored with its result."""
    model_call_id: str | None = None
    """The model's id for the call. On runtimes that number calls by execution, `id` is not."""
    output: Any = field(default=None, repr=False)
    """The serialized message that the other fields were read from."""


@dataclass(frozen=True, slots=True)
class Todo:
    content: str
    status: str


@dataclass(slots=True)
class PlanUpdate(Event):
    todos: Sequence[Todo]
    call_id: str | None = None


@dataclass(slots=True)
class SubagentStart(Event):
    name: str
    description: str | None = None
    parent_call_id: str | None = None


@dataclass(slots=True)
class SubagentEnd(Event):
    error: str = ""
    answer: str | None = None
    description: str | None = None
    parent_call_id: str | None = None


@dataclass(slots=True)
class NodeStart(Event):
    """A graph's node has begun. In order, these are the path that the run took."""

    id: str
    """Of this visit to the node. One that was interrupted starts again under the same id."""
    name: str
    step: int = 0
    """The nodes of one step run in parallel."""
    started_ms: float | None = None
    checkpoint_id: str | None = None
    """The state that the node starts from. A subgraph's nodes have none."""


@dataclass(slots=True)
class NodeEnd(Event):
    id: str
    name: str
    status: NodeStatus = "completed"
    update: JsonObject = field(default_factory=dict)
    """What it wrote, by state key. Messages have events of their own, so here they are brief."""
    error: str = ""
    settled_ms: float | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


@dataclass(slots=True)
class Interrupt(Event):
    prompt: ApprovalRequest
    envelope: Any = field(default=None, repr=False)
    """The value that the request was read from, with its grant."""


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
    context: JsonObject = field(default_factory=dict)
    configurable: JsonObject = field(default_factory=dict)
    """These two are what the thread's next run gets, unless it is given others."""
