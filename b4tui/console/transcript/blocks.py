"""The pieces of a transcript. Their text is safe to show, with secrets masked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from b4tui.core.offloads.stub import Stub
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.events import Level, StepStatus, Todo

ToolStatus = Literal["preparing", "waiting", "held", "with_client"] | StepStatus
"""A call that is `held` has no request of its own, and runs once another's is answered.

One that is `with_client` waits for an AG-UI client to run its own tool.
"""
NextStep = Literal[
    "retry_thread", "fork_at_node", "review_memory", "see_notes_change", "revert_notes"
]


@dataclass(eq=False)
class Block:
    version: int = field(default=0, kw_only=True)
    """A count of its changes, so that a view knows what to draw again."""
    next_step: NextStep | None = field(default=None, kw_only=True)
    """What the user can do about it. The screen names the key, which a command line lacks."""


@dataclass(eq=False)
class UserBlock(Block):
    text: str
    summarized: bool = False
    """The model no longer sees this turn, but only a summary that covers it."""


@dataclass(eq=False)
class ProseBlock(Block):
    """Text that arrives in pieces. It only ever grows."""

    pieces: list[str] = field(default_factory=list)
    streaming: bool = True

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class AnswerBlock(ProseBlock):
    pass


class ReasoningBlock(ProseBlock):
    pass


@dataclass(eq=False)
class ToolBlock(Block):
    name: str
    status: ToolStatus = "preparing"
    summary: str = ""
    """The arguments on one line."""
    arguments: str = ""
    exact_arguments: Any = field(default=None, repr=False)
    """Unmasked, to make the call again. They are never shown as they are."""
    result: str | None = None
    exit_code: int | None = None
    confined: bool | None = None
    """Whether a command ran inside the boundary, if the runtime said."""
    sandboxed: bool = False
    seconds: float | None = None
    caution: str = ""
    remark: str = ""
    """What the call means beyond its result."""
    offload: Stub | None = None
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    writes_notes: bool = False
    """Whether it is a file tool's call on AGENTS.md."""
    subagent: str = ""
    children: list[Block] = field(default_factory=list)
    """What the subagent did, if this call started one."""

    @property
    def open(self) -> bool:
        return self.status in ("preparing", "running", "waiting", "held", "with_client")


@dataclass(eq=False)
class NodeBlock(Block):
    """One visit to a graph's node. The replies and calls that it makes follow it."""

    name: str
    status: ToolStatus = "running"
    step: int = 0
    """The nodes of one step run in parallel."""
    changes: dict[str, str] = field(default_factory=dict)
    """What it wrote to each key of the state, on one line."""
    update: str = ""
    """All that it wrote, as indented JSON."""
    wrote_messages: bool = False
    error: str = ""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    seconds: float | None = None
    checkpoint_id: str | None = None
    """The state that it started from."""
    children: list[Block] = field(default_factory=list)
    """What its subgraph did, if it is one."""

    @property
    def open(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def summary(self) -> str:
        return "  ".join(f"{key}: {change}" for key, change in self.changes.items())


@dataclass(eq=False)
class PlanBlock(Block):
    todos: list[Todo]


@dataclass(eq=False)
class OutputBlock(Block):
    """What a route that is not an agent returned, as indented JSON."""

    text: str


@dataclass(eq=False)
class NoticeBlock(Block):
    text: str
    level: Level = "info"
    code: str = ""
    """What kind of notice the runtime gave. The console's own have none."""


@dataclass(eq=False)
class UsageBlock(Block):
    """What a turn cost. Its time leaves out waits for approval, and is unknown in a history."""

    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float | None = None


def tool_calls(blocks: Iterable[Block]) -> Iterator[ToolBlock]:
    """In order, those of subagents and subgraphs too."""
    for block in blocks:
        if isinstance(block, ToolBlock):
            yield block
        if isinstance(block, ToolBlock | NodeBlock):
            yield from tool_calls(block.children)
