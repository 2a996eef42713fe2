"""The items of the app's LangGraph store."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.session.services import Services
from b4tui.core.memory.store_items import MAX_VALUE_CHARACTERS, StoreItem, StoreItems
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.quantities import age, local_time
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.picker import Choice, Picker


class StoreView(ListWithDetail[StoreItem]):
    DEFAULT_CSS = "StoreView > PageView { height: 2fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "choose_namespace", "namespace", tooltip="Show one namespace of the store")
    ]

    title = "Store"

    def __init__(self, services: Services) -> None:
        super().__init__(services, self._search)
        self.namespace = ""
        """The only one that is shown, if any."""
        self._items = StoreItems(services.target.local_app)

    def name_of(self, item: StoreItem) -> Hashable:
        return item.namespace, item.key

    def draw(self, item: StoreItem, width: int, styles: ThemeStyles) -> Line:
        return Line(
            [
                column(item.namespace, width // 4, styles.muted),
                column(item.key, width // 6, styles.accent),
                Segment(safe.line(item.value, width), styles.text),
            ],
            [Segment(age(item.updated_at), styles.muted)],
        )

    def describe(self, item: StoreItem, styles: ThemeStyles) -> Sequence[Section]:
        facts = [item.namespace, item.key, f"saved {local_time(item.updated_at)}"]
        facts += [f"expires {local_time(item.expires_at)}"] if item.expires_at else []
        text = item.value
        with suppress(ValueError, RecursionError):  # One that was cut stays as it is.
            text = dump_json(json.loads(text), indent=2)
        cut = f"Only the first {MAX_VALUE_CHARACTERS:,} characters are shown."
        return [
            paragraph(" · ".join(facts), styles.muted),
            paragraph(cut if item.cut else "", styles.warning),
            Section(TextDocument(safe.prose(text), styles.text, "json")),
        ]

    def when_empty(self) -> str:
        if self.namespace:
            return "This namespace has no items. Press n for another."
        return "The store is empty. What a graph or a tool saves with store.put shows here."

    def action_choose_namespace(self) -> None:
        self._services.spawn(self._choose_namespace())

    async def _choose_namespace(self) -> None:
        counts = await asyncio.to_thread(self._items.namespaces)
        choices = [
            Choice(name, "", safe.line(name or "All"), f"{number:,}", name == self.namespace)
            for name, number in {"": sum(counts.values()), **counts}.items()
        ]
        if self.screen.is_active and self.has_focus_within:
            Picker("Namespaces", choices).open(self._narrow)

    def _narrow(self, namespace: str) -> None:
        self.namespace = namespace
        self.rows.filter(self.rows.query)
        self._services.changed.emit()

    def _search(self, query: str, limit: int) -> list[StoreItem]:
        return self._items.search(query, limit, self.namespace)
