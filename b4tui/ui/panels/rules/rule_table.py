"""Every rule, with where it is from and whether it counts."""

from __future__ import annotations

from collections.abc import Sequence

from rich.segment import Segment

from b4tui.console.approvals.request_wording import word_rule
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.permissions.rule_state import RuleState
from b4tui.core.permissions.rules import Entry
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail

NO_APP = "The server does not tell its rules. Name its app's folder with --cwd to see them."


class RuleTable(ListWithDetail[Entry]):
    DEFAULT_CSS = "RuleTable > PageView { height: 4; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._matching)
        self._model = model
        self._state: RuleState | None = None

    def sync(self) -> None:
        if self._state is not self._model.rules.state:
            self._state = self._model.rules.state
            self.rows.refresh()
            self.redraw()
        super().sync()

    def draw(self, item: Entry, width: int, styles: ThemeStyles) -> Line:
        remark = self._remark(item)
        effect = ("✓ allow", styles.success) if item.effect == "allow" else ("⊘ deny", styles.error)
        pattern = safe.revealed_line(item.pattern)
        return Line(
            [
                column(effect[0], 7, effect[1]),
                column(safe.revealed_line(item.key), 10, styles.muted),
                Segment(
                    pattern if pattern == pattern.strip() != "" else f'"{pattern}"', styles.text
                ),
            ],
            [
                column(remark and f"! {remark}", min(len(remark) + 2, width // 3), styles.warning),
                Segment(f"{item.source:>6}", styles.muted),
            ],
        )

    def describe(self, item: Entry, styles: ThemeStyles) -> Sequence[Section]:
        text = word_rule(item.effect, item.rule, self._model.rules.dialect)
        place = self._state.place(item.source) if self._state else ""
        origin = f"From {place}" + (", so read-only here." if item.source == "config" else ".")
        remark = self._remark(item)
        return [
            paragraph(text.coverage, styles.text),
            paragraph(remark and f"This rule is {remark}.", styles.warning),
            paragraph(origin, styles.muted),
        ]

    def when_empty(self) -> str:
        if self._model.rules.rule_service is None:
            return NO_APP
        if self._state is None:
            return "Reading the config…"
        if self._state.unread and self._state.in_store:
            return "The rules cannot be read."
        if self._state.limits:
            return self._state.limits
        return 'No rules. Press a to add one, or answer a prompt with "always".'

    def _matching(self, query: str, limit: int) -> Sequence[Entry]:
        entries = self._state.entries if self._state else []
        return [e for e in entries if has_words(f"{e} {e.source}", query)] if query else entries

    def _remark(self, entry: Entry) -> str:
        return safe.revealed_line(self._state.remark(entry)) if self._state else ""
