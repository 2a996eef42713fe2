"""A list from a store, with the chosen row in full below it. It is kept current while in view."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget

from b4tui.console.background.paged_rows import PagedRows
from b4tui.console.session.services import Services
from b4tui.core.text import safe
from b4tui.ui.rendering.documents import Line, Section
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import LiveText
from b4tui.ui.widgets.filter_box import FilterBox
from b4tui.ui.widgets.item_list import ItemList
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.view import View

POLL_S = 1

T = TypeVar("T")


class Divider(Widget):
    DEFAULT_CSS = """
    Divider {
        height: 1;
        border-top: solid $foreground 15%;
        border-title-align: right;
        border-title-color: $foreground-muted;
    }
    """


class ListWithDetail(View, Generic[T]):
    DEFAULT_CSS = """
    ListWithDetail {
        & > LiveText { padding: 0 1; }
        & > ItemList { height: 2fr; }
        & > PageView { height: 1fr; margin: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "search", tooltip="Search the list"),
        Binding("shift+down,J", "read(1)", tooltip="Scroll the text below down", show=False),
        Binding("shift+up,K", "read(-1)", tooltip="Scroll the text below up", show=False),
        Binding("escape", "clear_filter", show=False),
    ]
    ROW_ACTIONS: ClassVar[tuple[str, ...]] = ()
    """The actions that need a chosen row, and so are not offered in an empty list."""

    def __init__(self, services: Services, fetch: Callable[[str, int], Sequence[T]]) -> None:
        super().__init__()
        self.rows = PagedRows(services, fetch)
        self._services = services
        self.list = ItemList(self.draw, self.name_of)
        self._note = LiveText()
        self._divider = Divider()
        self._detail = PageView()
        self._detailed: T | None = None

    def draw(self, item: T, width: int, styles: ThemeStyles) -> Line:
        raise NotImplementedError

    def name_of(self, item: T) -> Hashable:
        """What identifies the item, so that the cursor stays on it when the list changes."""
        return item

    def describe(self, item: T, styles: ThemeStyles) -> Sequence[Section]:
        raise NotImplementedError

    def when_empty(self) -> str:
        """The text for an empty list, which says what would fill it."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self._note, self.list, self._divider, self._detail)

    def on_mount(self) -> None:
        self._poll = self.set_interval(POLL_S, self._tick, pause=True)

    def on_show(self) -> None:
        self._poll.resume()
        self.rows.refresh()

    def on_hide(self) -> None:
        self._poll.pause()

    def enter(self) -> None:
        self.screen.set_focus(self.list)
        # Textual sends no Show to a widget that was measured before its first layout.
        self.call_later(self.on_show)

    def sync(self) -> None:
        rows = self.rows
        self.list.show(rows.items)
        if len(rows.items) - 1 in self.list.rows_in_view:
            rows.extend()
        note = self._words()
        self._note.display = bool(note)
        self._note.show(note)
        chosen = self.list.chosen
        self._divider.visible = self._detail.visible = chosen is not None
        if chosen is not None and chosen != self._detailed:
            self._detail.show(partial(self.describe, chosen))
        if chosen != self._detailed:
            self.refresh_bindings()
        self._detailed = chosen

    def redraw(self) -> None:
        """Draw the items again, because their look has changed."""
        self._detailed = None
        self.list.refresh()

    def on_item_list_moved(self) -> None:
        self.sync()

    def on_descendant_focus(self) -> None:
        self.sync()

    def on_line_view_moved(self) -> None:
        self._divider.border_title = "Shift+↓ more" if self._detail.has_more else ""

    def action_read(self, direction: int) -> None:
        self._detail.scroll_rows(direction * max(self._detail.size.height // 2, 1))

    def action_filter(self) -> None:
        FilterBox.open(self.list, self.rows.query, self._filter)

    def is_idle_action(self, action: str) -> bool:
        return action == "filter" and not (self.rows.items or self.rows.query)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in self.ROW_ACTIONS:
            return self.list.chosen is not None
        return action != "clear_filter" or bool(self.rows.query)

    def action_clear_filter(self) -> None:
        self._filter("")

    def _filter(self, query: str) -> None:
        self.list.show(())
        self.rows.filter(query)
        self.sync()

    def _tick(self) -> None:
        self.rows.refresh()
        self.list.refresh()
        self.sync()

    def _words(self) -> Content:
        rows = self.rows
        if rows.problem:
            return Content.styled(safe.prose(rows.problem), "$text-error")
        if rows.query and not isinstance(self.screen.focused, FilterBox):
            found = "" if rows.items else "  Nothing matches. Esc clears the search."
            return Content.assemble((f"/{rows.query}", "$text-accent"), found)
        empty = rows.loaded and not (rows.items or rows.query)
        return Content.styled(self.when_empty() if empty else "", "$foreground-muted")
