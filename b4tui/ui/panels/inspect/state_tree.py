"""A thread's state as a tree. Only the branches that are opened are built."""

from __future__ import annotations

from itertools import islice
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Tree
from textual.widgets.tree import TreeNode

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.description import value_at
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.view import View

BRANCHES = 100
"""The most children that a node shows. More are put in groups."""
LEAF_CHARS = 70


class _Branches(Tree[Any]):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # Those keys change the view.
        return action not in ("scroll_left", "scroll_right")


class StateView(View):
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
