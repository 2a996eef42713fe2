"""The Grants view: each grant, and how it stands."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.approvals.grant_service import MEANINGS, GrantLine, GrantService
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text import safe
from b4tui.core.text.quantities import age, count, local_time
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail

_LOOKS = {
    "outstanding": ("!", "warning"),
    "expired": ("✗", "error"),
    "consumed": ("●", "primary"),
    "answered": ("✓", "success"),
    "superseded": ("–", "muted"),
}


class GrantsView(ListWithDetail[GrantLine]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "prune", "prune", tooltip="Delete the grants that ended long ago")
    ]
    ROW_ACTIONS = ("prune",)

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._fetch)
        services = model.services
        self._model = model
        self._grants = GrantService(services.stores, services.journal) if services.stores else None
        self._mode = ""

    def name_of(self, item: GrantLine) -> Hashable:
        return item.grant.thread_id, item.grant.interrupt_id

    def draw(self, item: GrantLine, width: int, styles: ThemeStyles) -> Line:
        mark, role = _LOOKS[item.state]
        return Line(
            [
                column(f"{mark} {item.standing}", 24, getattr(styles, role)),
                column(item.grant.thread_id, 10, styles.muted),
                Segment(self._purpose(item), styles.text),
            ],
            [Segment(age(item.grant.issued_at), styles.muted)],
        )

    def describe(self, item: GrantLine, styles: ThemeStyles) -> Sequence[Section]:
        grant = item.grant
        times = {"Issued": grant.issued_at, "expiry": grant.expires_at, "spent": grant.consumed_at}
        dates = " · ".join(f"{name} {local_time(time)}" for name, time in times.items() if time)
        return [
            paragraph(self._purpose(item), styles.text),
            paragraph(MEANINGS[item.state], styles.text),
            paragraph(dates, styles.muted),
            paragraph(f"{grant.thread_id} · {grant.interrupt_id}", styles.muted),
        ]

    def when_empty(self) -> str:
        if self._grants is None:
            return "The server does not list its grants. Name its app's folder with --cwd."
        if self._mode == "off":
            return (
                'Grants are off. Set approvals.grants to "required" in the config, and each prompt '
                "gets a token that answers it once. The console sends it for you."
            )
        return "No grants yet. The next prompt gets one."

    def action_prune(self) -> None:
        if self._grants is not None:
            self._services.spawn(self._ask_to_prune(self._grants))

    async def _ask_to_prune(self, grants: GrantService) -> None:
        async def prune() -> None:
            self.notify(f"Pruned {count(await asyncio.to_thread(grants.prune, before), 'grant')}.")
            self.rows.refresh()

        before = await asyncio.to_thread(grants.cutoff)
        number = await asyncio.to_thread(grants.count_prunable, before)
        if number == 0:
            self.notify(f"No grant ended before {local_time(before)}.")
            return
        which = (
            "the grants (this store cannot count them)"
            if number is None
            else count(number, "grant")
        )
        message = f"This deletes {which} that ended before {local_time(before)}."
        Confirm("Prune grants?", message, "prune").open(lambda _: self._services.spawn(prune()))

    def _fetch(self, query: str, limit: int) -> list[GrantLine]:
        if self._grants is None:
            return []
        self._mode = self._grants.mode
        if not query:
            return self._grants.lines(limit)
        return [line for line in self._grants.lines() if line.matches(query)][:limit]

    def _purpose(self, line: GrantLine) -> str:
        waiting = (w for w in self._model.inbox.items if w.request.id == line.grant.interrupt_id)
        asked = line.asked or next((item.request.summary for item in waiting), "")
        return safe.revealed_line(asked)
