"""What the graph's nodes share for the length of one run."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.pregel import Pregel

from b4tui.core.clock import now_iso
from b4tui.protocol.events import Emit, Event, Subagent
from b4tui.runtime.models.reply import StreamedReply
from b4tui.runtime.runners.agent.results import Step
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.route_state import RouteState
from b4tui.runtime.runners.route_runner import RunScope


@dataclass
class RunContext:
    """What an agent is doing now, which is what there is to tidy up if it is cut off."""

    route: AgentRoute
    scope: RunScope
    subagent_graph: Pregel[Any, Any, Any, Any]
    call_ids: set[str | None] = field(default_factory=set)
    """The ids in use, shared with subagents: a client tells all of a turn's calls apart by id."""
    subagent: Subagent | None = None
    task_call_id: str | None = None
    """The call that started the subagent, if this is one."""
    write: Emit | None = None
    """Where the run's events go."""
    model_calls: int = 0
    unreadable_replies: int = 0
    """How many replies in a row have held nothing but calls whose arguments are not JSON."""
    reply: StreamedReply | None = None
    started: dict[str | None, Step] = field(default_factory=dict)
    attempted: defaultdict[str | None, asyncio.Event] = field(
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    """Set for each call once it has a result or is parked."""
    parked: set[str | None] = field(default_factory=set)
    """The calls that wait for an answer, or follow one that does."""
    client_tools: set[str] = field(default_factory=set)
    """The names under which the model was last offered an AG-UI client's tools."""
    messages: Sequence[AnyMessage] = ()
    """The thread so far, for a tool that asks for it."""
    answer_faults: list[str] = field(default_factory=list)
    """Why each attempt at a final answer did not fit the `response_format`."""
    started_at: str = field(default_factory=now_iso)

    @cached_property
    def state(self) -> RouteState:
        return RouteState(self.route.state_schema)

    async def record_episode(self, messages: Sequence[AnyMessage], *, failed: bool) -> None:
        """Record the last turn of these messages, if the agent has a memory."""
        if (memory := self.route.memory) is None:
            return
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        asked = str(messages[start].text)
        tools = (str(message.name) for message in messages[start:] if message.type == "tool")
        record = partial(memory.record_run, self.scope.thread_id, asked, tools, self.started_at)
        await asyncio.to_thread(record, failed=failed)

    def emit(self, event: Event) -> None:
        assert self.write is not None
        event.scope, event.subagent = self.task_call_id, self.subagent
        self.write(event)

    def for_subagent(self, name: str, call_id: str | None) -> RunContext:
        route = self.route.subagents[name]
        subagent = Subagent(name, route.id, self.subagent.depth + 1 if self.subagent else 1)
        return RunContext(
            route, self.scope, self.subagent_graph, self.call_ids, subagent, call_id, self.write
        )
