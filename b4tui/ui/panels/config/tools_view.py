"""The tools that each agent's model is offered. Enter calls one by hand."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple, cast

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.hand_calls import offered_tools
from b4tui.core.app.routes import Route, RouteTool
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import dump_json
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.base_app import ModelApp
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail


class ToolRow(NamedTuple):
    route: Route
    tool: RouteTool


class ToolsView(ListWithDetail[ToolRow]):
    DEFAULT_CSS = "ToolsView > PageView { height: 2fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "call", "call", tooltip="Call the tool by hand, with no model")
    ]
    ROW_ACTIONS = ("call",)

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._matching)
        self._model = model
        self._agents: list[Route] = []
        self._served: dict[str, Sequence[RouteTool]] = {}
        """The runtime's own lists. Until it has answered, the app's description stands in."""
        self._asking = LatestTask(model.services)

    def enter(self) -> None:
        super().enter()
        self._asking.start(self._ask_runtime)

    def sync(self) -> None:
        current, routes = self._model.threads.current.route, self._model.threads.routes
        agents = [route for route in routes or filter(None, [current]) if route.kind == "agent"]
        agents.sort(key=lambda route: route != current)
        if agents != self._agents:
            self._agents, self._served = agents, {}
            self.rows.refresh()
            self._asking.start(self._ask_runtime)
        super().sync()

    def name_of(self, item: ToolRow) -> Hashable:
        return item.route.key, item.tool.name

    def when_empty(self) -> str:
        return safe.prose(self._asking.problem) or "No agent of this app has a tool."

    def draw(self, item: ToolRow, width: int, styles: ThemeStyles) -> Line:
        route, tool = item
        return Line(
            [
                column(route.id, width // 5, styles.muted),
                column(tool.name, width // 5, styles.text),
                Segment(safe.line(tool.description), styles.muted),
            ],
            [
                Segment("asks" * tool.needs_approval, styles.warning),
                Segment(" built in" * tool.built_in, styles.muted),
            ],
        )

    def describe(self, item: ToolRow, styles: ThemeStyles) -> Sequence[Section]:
        tool = item.tool
        schema = (
            paragraph("B4 derives its parameters from the tool's types.", styles.muted)
            if tool.parameters is None
            else Section(
                TextDocument(safe.json(dump_json(tool.parameters, indent=2)), language="json")
            )
        )
        return [paragraph(tool.description, styles.text), schema]

    def action_call(self) -> None:
        from b4tui.ui.panels.run.call_actions import offer_call

        if chosen := self.list.chosen:
            self._services.spawn(
                offer_call(cast(ModelApp, self.app), chosen.route, chosen.tool.name)
            )

    async def _ask_runtime(self) -> None:
        for route in self._agents:
            self._served[route.key] = await offered_tools(self._services, route)
            self.rows.refresh()

    def _matching(self, query: str, limit: int) -> list[ToolRow]:
        return [
            ToolRow(route, tool)
            for route in self._agents
            for tool in sorted(self._served.get(route.key, route.tools), key=lambda t: t.built_in)
            if has_words(f"{route.id} {tool.name} {tool.description}", query)
        ]
