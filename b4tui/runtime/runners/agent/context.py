"""What the graph's nodes share for the length of one run."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from langgraph.pregel import Pregel
from langgraph.types import StreamWriter

from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.models.reply import StreamedReply
from b4tui.runtime.runners.agent.results import Step
from b4tui.runtime.runners.agent.route import AgentRoute

_TEXT_EVENTS = {"chunk": "token", "reasoning": "reasoning"}


@dataclass
class RunContext:
    """What an agent is doing now, which is what there is to tidy up if it is cut off."""

    route: AgentRoute
    thread_id: str
    subagent_graph: Pregel[Any, Any, Any, Any]
    call_ids: set[str | None] = field(default_factory=set)
    """The ids in use, shared with subagents: a client tells all of a turn's calls apart by id."""
    identity: JsonObject | None = None
    """Set in a subagent: the fields that each of its events carries."""
    write: StreamWriter | None = None
    """The root agent's stream."""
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

    def emit(self, event: str, data: Any) -> None:
        assert self.write is not None
        if self.identity is not None:
            if event in _TEXT_EVENTS and self.reply:
                event, data = _TEXT_EVENTS[event], {"data": data, "messageId": self.reply.id}
            event, data = f"subagent.{event}", {**data, **self.identity}
        self.write((event, data))

    def for_subagent(self, name: str, call_id: str | None) -> RunContext:
        route = self.route.subagents[name]
        depth = self.identity["depth"] + 1 if self.identity else 1
        identity = {"call_id": call_id, "subagent": name, "route_id": route.id, "depth": depth}
        return RunContext(
            route, self.thread_id, self.subagent_graph, self.call_ids, identity, self.write
        )
