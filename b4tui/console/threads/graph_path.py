"""The way that a thread's latest turn took through its graph."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

from b4tui.console.transcript.blocks import ToolStatus
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.app.routes import GraphEdge, RouteGraph
from b4tui.core.text import safe
from b4tui.protocol.messages import as_list

START, END = "__start__", "__end__"


@dataclass(frozen=True)
class GraphPath:
    steps: list[list[str]]
    """The nodes visited, with those that ran in parallel together."""
    statuses: dict[str, ToolStatus]
    """How each node's latest visit stands."""
    edges: set[GraphEdge]

    @property
    def waits_at(self) -> list[str]:
        return [name for name, status in self.statuses.items() if status == "waiting"]


def path_taken(graph: RouteGraph, transcript: Transcript) -> GraphPath:
    """A run reports its nodes but not its edges, so those are worked out from the order."""
    names: dict[str, str] = {safe.line(name): name for name in graph.nodes}
    visits = [visit for visit in transcript.nodes.path if visit.name in names]
    steps = [[names[v.name] for v in step] for _, step in groupby(visits, lambda v: v.step)]
    statuses = {names[visit.name]: visit.status for visit in visits}
    ahead: list[str] = []
    for request in transcript.requests:
        if request.kind == "breakpoint":
            ahead += (name for name in as_list(request.detail.get("before")) if name in graph.nodes)
            stops = ahead or as_list(request.detail.get("after"))
            statuses.update((name, "waiting") for name in stops if name in graph.nodes)
    finished = transcript.finished_well and bool(steps)
    walked = [[START], *steps, [END] if finished else ahead]
    if steps or ahead:
        statuses[START] = "completed"
    if finished:
        statuses[END] = "completed"
    pairs = {(a, b) for before, after in pairwise(walked) for a in before for b in after}
    # A fixed edge may span steps, where its target waits for a longer branch.
    first = {name: index for index, step in reversed(list(enumerate(walked))) for name in step}
    last = {name: index for index, step in enumerate(walked) for name in step}
    edges = {
        edge
        for edge in graph.edges
        if (edge.source, edge.target) in pairs
        or (not edge.conditional and first.get(edge.source, len(walked)) < last.get(edge.target, 0))
    }
    return GraphPath(steps, statuses, edges)
