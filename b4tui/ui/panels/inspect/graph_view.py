"""A thread's graph as a picture, with the path that its latest turn took."""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.graph_path import END, START, GraphPath, path_taken
from b4tui.core.app.routes import RouteGraph
from b4tui.core.text import safe
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.status_marks import NODE_MARKS
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.line_view import Position
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.view import View

if TYPE_CHECKING:
    from termaid.output.styled import StyledChunk

MAX_DRAWN_EDGES = 80
"""Routing the lines of a larger graph takes seconds, and nobody could follow them."""
NAME_CELLS = 30
LEGEND = "◆ ran  ● running  ! waits  ✗ failed  ○ not reached  ┄ conditional"
TOO_BIG = "The picture does not fit this window, so here is each node with its edges."

_STYLE_KEY = re.compile(r"(nodestyle|linkstyle):n?(\d+)(:text)?")
_MARGIN = (Segment(" ", Style()),)

Picture = Sequence[Sequence["StyledChunk"]]


def lay_out(graph: RouteGraph, width: int) -> Picture:
    """The graph in box characters: downwards, or else sideways, or nothing if neither fits.

    The layout library reads Mermaid. It is given only a blank of each name's width, so no name
    can be taken for syntax, and the same picture serves for every path.
    """
    from termaid import render_styled

    if len(graph.edges) > MAX_DRAWN_EDGES:
        return ()
    ids = {name: f"n{index}" for index, name in enumerate(graph.nodes)}
    source = [f"{id}[{'x' * (cell_len(_label(name)) + 2)}]" for name, id in ids.items()]
    source += (f"style {id} stroke:#fff,color:#fff" for id in ids.values())
    for index, edge in enumerate(graph.edges):
        words = re.sub(r"[^\w .-]", "", safe.line(edge.label, NAME_CELLS)).strip()
        arrow = ("-.->" if edge.conditional else "-->") + (f'|"{words}"|' if words else "")
        source += f"{ids[edge.source]} {arrow} {ids[edge.target]}", f"linkStyle {index} stroke:#fff"
    for direction in ("TD", "LR"):
        text = "\n".join([f"graph {direction}", *source])
        rows = render_styled(text, padding_x=2, gap=2)["lines"]
        if all(sum(cell_len(chunk["text"]) for chunk in row) <= width for row in rows):
            return rows
    return ()


def _label(name: str) -> str:
    text = name.strip("_") if name in (START, END) else safe.line(name)
    return text if cell_len(text) <= NAME_CELLS else set_cell_size(text, NAME_CELLS - 1) + "…"


def _node(name: str, path: GraphPath, styles: ThemeStyles) -> Segment:
    mark, role = NODE_MARKS.get(path.statuses.get(name, ""), ("○", "muted"))
    bold = Style(bold=path.statuses.get(name) in ("running", "waiting", "failed"))
    return Segment(f"{mark} {_label(name)}", getattr(styles, role) + bold)


def _painted(
    row: Sequence[StyledChunk], graph: RouteGraph, path: GraphPath, styles: ThemeStyles
) -> Iterator[Segment]:
    for chunk in row:
        text, key = chunk["text"], _STYLE_KEY.fullmatch(chunk["style"])
        if key is None:
            yield Segment(text, styles.muted)
        elif key[1] == "linkstyle":
            taken = graph.edges[int(key[2])] in path.edges
            yield Segment(text, styles.success if taken else styles.faint)
        else:
            node = _node(graph.nodes[int(key[2])], path, styles)
            yield node if key[3] else Segment(text, node.style)


def _listed(graph: RouteGraph, path: GraphPath, styles: ThemeStyles) -> Iterator[Section]:
    for name in graph.nodes:
        yield Section(Line([_node(name, path, styles)]), _MARGIN)
        edges = [edge for edge in graph.edges if edge.source == name]
        for edge in edges:
            arrow = ("  ╰" if edge is edges[-1] else "  ├") + (
                "┄┄► " if edge.conditional else "──► "
            )
            style = styles.success if edge in path.edges else styles.muted
            label = Segment(f"  {edge.label}", styles.muted)
            yield Section(Line([Segment(arrow + _label(edge.target), style), label]), _MARGIN)


def _path_text(path: GraphPath, width: int) -> str:
    """The steps in a row. If they do not fit, the earliest go."""
    steps = (
        " + ".join(_label(name) + f" ×{n}" * (n > 1) for name, n in Counter(step).items())
        for step in path.steps[-width:]
    )
    text = " → ".join(steps) or "No node has run in this turn."
    return text if len(text) <= width else f"…{text[1 - width :]}"


class GraphView(View):
    DEFAULT_CSS = "GraphView > PageView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "toggle_list", "list or picture", tooltip="List the edges, or draw them")
    ]

    def __init__(self, model: ConsoleModel, conversation: Conversation) -> None:
        super().__init__()
        self._conversation = conversation
        self._layout_task = LatestTask(model.services)
        self._laid_out_for: tuple[RouteGraph, int] | None = None
        self._picture: Picture | None = None
        self._as_list = False
        self._shown: object = None
        self._path_bar, self._page, self._legend = Bar(), PageView(), Bar()
        self._legend.show([(LEGEND, "$foreground-muted")])

    def compose(self) -> ComposeResult:
        yield from (self._path_bar, self._page, self._legend)

    def enter(self) -> None:
        self.screen.set_focus(self._page)

    def on_resize(self) -> None:
        self.sync()

    def on_line_view_moved(self) -> None:
        more = "↓ more" if self._page.has_more else ""
        self._legend.show([(LEGEND, "$foreground-muted")], [(more, "$text-accent")])

    def action_toggle_list(self) -> None:
        self._as_list = not self._as_list
        self.sync()

    def sync(self) -> None:
        route, width = self._conversation.route, self.size.width - 2
        if route is None or (graph := route.graph) is None or width <= 0:
            return
        if self._laid_out_for != (graph, width):
            self._laid_out_for, self._picture = (graph, width), None
            self._layout_task.start(lambda: self._lay_out(graph, width))
        path = path_taken(graph, self._conversation.transcript)
        waits = f"waits at {', '.join(map(_label, path.waits_at))}" if path.waits_at else ""
        room = max(width - len(waits) - 2, 10)
        self._path_bar.show([(_path_text(path, room), "")], [(waits, "bold $text-warning")])
        shown = (graph, width, self._as_list, path)
        if self._picture is not None and shown != self._shown:
            self._shown, picture = shown, () if self._as_list else self._picture
            self._page.show(
                lambda styles: self._sections(graph, picture, path, styles), keep_place=True
            )
            self._reveal(graph, picture, path)

    async def _lay_out(self, graph: RouteGraph, width: int) -> None:
        self._picture = await asyncio.to_thread(lay_out, graph, width)

    def _sections(
        self, graph: RouteGraph, picture: Picture, path: GraphPath, styles: ThemeStyles
    ) -> list[Section]:
        if picture:
            return [Section(Line(list(_painted(r, graph, path, styles))), _MARGIN) for r in picture]
        note = paragraph("" if self._as_list else TOO_BIG, styles.muted).inside(*_MARGIN)
        return [note, *_listed(graph, path, styles)]

    def _reveal(self, graph: RouteGraph, picture: Picture, path: GraphPath) -> None:
        """Scroll to the node that runs, waits or has failed, if it is out of view."""
        active = next((n for n, status in path.statuses.items() if status != "completed"), None)
        if active is None:
            return
        index = graph.nodes.index(active)
        if picture:
            key = f"nodestyle:n{index}:text"
            row = next(
                y for y, chunks in enumerate(picture) if any(c["style"] == key for c in chunks)
            )
        else:
            row = index + sum(edge.source in graph.nodes[:index] for edge in graph.edges)
        if not {Position(0, row - 1), Position(0, row + 1)} <= set(self._page.positions_in_view):
            self._page.jump_to(Position(0, max(row - self.size.height // 2, 0)))
