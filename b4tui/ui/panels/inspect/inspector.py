"""One thread's model calls and state, and its latest turn as a timeline and as raw events."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any, TypeVar

from rich.segment import Segment
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.export import usage_text
from b4tui.console.threads.turn_trace import RawEvent, Span
from b4tui.console.transcript.blocks import Block, UsageBlock, UserBlock
from b4tui.core.app.description import value_at
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.quantities import duration
from b4tui.core.text.safe import SECRETS
from b4tui.ui.panels.base_panel import TabbedPanel
from b4tui.ui.panels.inspect.calls_view import CallsView
from b4tui.ui.panels.inspect.graph_view import GraphView
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.view import View

UNWATCHED = "No events yet. A turn shows here if it runs while this console watches."
ROW_CHARS = 300
BRANCHES = 100
"""The most children that a node shows. More are put in groups."""
LEAF_CHARS = 70
_LOOKS = {
    "model": ("█", "primary"),
    "tool": ("▓", "success"),
    "subagent": ("▒", "accent"),
    "approval": ("░", "warning"),
}

T = TypeVar("T")


class Inspector(TabbedPanel):
    def __init__(
        self, model: ConsoleModel, conversation: Conversation, chosen: Block | None = None
    ) -> None:
        """It opens on the turn of the `chosen` block, or else on the latest."""
        views: dict[str, View] = {}
        if (route := conversation.route) and route.graph and route.graph.nodes:
            views["Graph"] = GraphView(model, conversation)
        if app := model.services.target.app:  # The records are in its folder.
            earlier = takewhile(lambda block: block is not chosen, conversation.transcript.blocks)
            turn = sum(isinstance(block, UserBlock) for block in (*earlier, chosen))
            views["Calls"] = CallsView(model, app, conversation, turn)
        views["Timeline"] = TimelineView(model, conversation)
        views["Events"] = EventsView(model, conversation)
        views["State"] = StateView(model, conversation)
        super().__init__(model, list(views.values()))
        self._titles = list(views)

    def titles(self) -> list[str]:
        return self._titles


class _WatchedTurnView(ListWithDetail[T]):
    """What the console saw of the latest turn, under that turn's message."""

    def __init__(self, model: ConsoleModel, conversation: Conversation) -> None:
        super().__init__(model.services, self._matching)
        self._follower = conversation.follower
        self._heading = Bar()

    def compose(self) -> ComposeResult:
        yield from (self._heading, *super().compose())

    def sync(self) -> None:
        super().sync()
        turns = self._follower.transcript.turns
        message = f"{len(turns)} ❯ {safe.line(turns[-1].text, ROW_CHARS)}" if turns else ""
        self._heading.show([(message, "$text-primary")])

    def when_empty(self) -> str:
        return UNWATCHED

    def _matching(self, query: str, limit: int) -> list[T]:
        raise NotImplementedError


class TimelineView(_WatchedTurnView[Span]):
    DEFAULT_CSS = "TimelineView > PageView { height: 2; }"

    def draw(self, item: Span, width: int, styles: ThemeStyles) -> Line:
        (fill, role), room = _LOOKS[item.kind], max(width - 54, 8)
        whole = max(map(self._end, self._follower.trace.spans[-100:]), default=0) or 1
        start = min(int(item.start / whole * room), room - 1)
        bar = " " * start + fill * max(round(self._end(item) / whole * room) - start, 1)
        name = "  " * item.depth + safe.line(item.name)
        took = f"{duration(self._end(item) - item.start):>8}"
        tokens = usage_text(UsageBlock(item.input_tokens, item.output_tokens))
        return Line(
            [
                column(name, 18, styles.text),
                column(took, 8, styles.muted),
                Segment(bar, getattr(styles, role)),
            ],
            [Segment(tokens, styles.muted)],
        )

    def describe(self, item: Span, styles: ThemeStyles) -> Sequence[Section]:
        text = f"{item.kind}, from {duration(item.start)} into the turn, as timed by the console."
        return [paragraph(text.capitalize(), styles.muted)]

    def _end(self, span: Span) -> float:
        return self._follower.trace.now if span.end is None else span.end

    def _matching(self, query: str, limit: int) -> list[Span]:
        return [
            s for s in list(self._follower.trace.spans) if has_words(f"{s.kind} {s.name}", query)
        ]


class EventsView(_WatchedTurnView[RawEvent]):
    def draw(self, item: RawEvent, width: int, styles: ThemeStyles) -> Line:
        name = safe.line(item.name) + f" ×{len(item.pieces):,}" * (len(item.pieces) > 1)
        data = Segment(safe.line(self._data(item), ROW_CHARS), styles.text)
        return Line(
            [column(f"{item.at:7.3f}", 7, styles.muted), column(name, 22, styles.accent), data]
        )

    def describe(self, item: RawEvent, styles: ThemeStyles) -> Sequence[Section]:
        data = self._data(item)
        return [Section(TextDocument(data, styles.text, "json" if data.startswith("{") else ""))]

    def _data(self, item: RawEvent) -> str:
        """The event's data, less an unfinished secret at its end, where long data was cut."""
        return safe.prose(SECRETS.split_unfinished("".join(item.pieces))[0])

    def _matching(self, query: str, limit: int) -> list[RawEvent]:
        events = list(self._follower.trace.events)
        return [e for e in events if not query or has_words(f"{e.name} {self._data(e)}", query)]


class _Branches(Tree[Any]):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # Those keys change the view.
        return action not in ("scroll_left", "scroll_right")


class StateView(View):
    """A thread's state as a tree. Only the branches that are opened are built."""

    DEFAULT_CSS = """
    StateView > Tree, StateView > Tree:focus {
        padding: 0 1; background: $background; background-tint: $background;
    }
    """

    def __init__(self, model: ConsoleModel, conversation: Conversation) -> None:
        super().__init__()
        self._services = model.services
        self._conversation = conversation
        self._tree = _Branches("Reading the state…")

    def compose(self) -> ComposeResult:
        yield self._tree

    def enter(self) -> None:
        self.screen.set_focus(self._tree)
        self._services.spawn(self._load())

    def on_tree_node_expanded(self, event: Tree.NodeExpanded[Any]) -> None:
        if not event.node.children:
            self._grow(event.node)

    async def _load(self) -> None:
        client = await self._services.connection.client()
        state = await client.raw_state(self._conversation.thread_id or "")
        if self.is_attached:
            self._tree.reset("state" if state else "This thread has no state.", state or {})
            self._grow(self._tree.root)
            for node in (self._tree.root, *self._tree.root.children[-1:]):
                node.expand()

    def _grow(self, node: TreeNode[Any]) -> None:
        if isinstance(node.data, str):
            for line in Text(node.data).wrap(self.app.console, LEAF_CHARS)[: BRANCHES * 10]:
                node.add_leaf(line)
            return
        items = list(
            (node.data if isinstance(node.data, dict) else dict(enumerate(node.data or ()))).items()
        )
        if len(items) > BRANCHES:
            step = max(BRANCHES, -(-len(items) // BRANCHES))
            groups = (
                dict(islice(items, start, start + step)) for start in range(0, len(items), step)
            )
            items = [(f"{next(iter(group))}…", group) for group in groups]
        for key, value in items:
            self._add(node, safe.line(str(key)), value)

    def _add(self, node: TreeNode[Any], key: str, value: Any) -> None:
        styles = ThemeStyles.of(self.app)
        if isinstance(value, dict | list) and value:
            kind = value_at(value, "id")
            about = kind[-1] if isinstance(kind, list) and kind else f"{len(value):,}"
            node.add(Text.assemble(key, (f"  {safe.line(str(about))}", styles.muted)), value)
            return
        text = safe.prose(value if isinstance(value, str) else dump_json(value))
        label = Text.assemble(f"{key}: ", (safe.line(text, LEAF_CHARS), styles.success))
        node.add(label, text, allow_expand=len(text) > LEAF_CHARS)
