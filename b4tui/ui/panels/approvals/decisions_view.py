"""The decision log."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.text import safe
from b4tui.core.text.quantities import local_time
from b4tui.ui.panels.base_panel import OpenThread
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail


class DecisionsView(ListWithDetail[Decision]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "open_thread", "open thread", tooltip="Open the decision's thread")
    ]
    ROW_ACTIONS = ("open_thread",)

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, DecisionLog(model.services.journal.file).search)

    def name_of(self, item: Decision) -> Hashable:
        return item.interrupt_id, item.decided_at

    def draw(self, item: Decision, width: int, styles: ThemeStyles) -> Line:
        mark, style = ("⊘", styles.warning) if item.answer == "deny" else ("✓", styles.success)
        return Line(
            [
                column(local_time(item.decided_at), 16, styles.muted),
                column(f"{mark} {item.label}", 8, style),
                Segment(safe.revealed_line(item.summary, width), styles.text),
            ],
            [Segment(item.thread_id, styles.muted)],
        )

    def describe(self, item: Decision, styles: ThemeStyles) -> Sequence[Section]:
        rules = ", ".join(f'"{pattern}"' for pattern in item.rules)
        language = "bash" if item.kind == "command" else ""
        extras = {
            "Answered by": (item.decided_by, ""),
            "Reason": (item.reason, ""),
            "Arguments asked for": (item.asked_args, "json"),
            "Edited to": (item.edited_args, "json"),
            "Value": (item.value, "json"),
        }
        sections = [
            paragraph(f"{item.kind} · {item.route} · {item.thread_id}", styles.muted),
            paragraph(rules and f"Saved the rule {safe.revealed_line(rules)}", styles.accent),
            Section(TextDocument(safe.revealed(item.asked), styles.text, language)),
        ]
        for heading, (text, language) in extras.items():
            if text:
                sections.append(paragraph(f"\n{heading}", styles.muted))
                sections.append(Section(TextDocument(safe.revealed(text), styles.text, language)))
        return sections

    def when_empty(self) -> str:
        return "No decisions yet. Each answer to a prompt is recorded here."

    def action_open_thread(self) -> None:
        if decision := self.list.chosen:
            self.post_message(OpenThread(decision.thread_id))
