"""The Recall view: a query as the agent would run it, with the parts of each score."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.memory.recall_explanation import Explanation
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.core.memory.agent_tools.recall import index_line
from b4tui.core.memory.records import Record
from b4tui.core.memory.search.ranking import Scored
from b4tui.core.memory.settings import DEFAULTS, Settings
from b4tui.core.memory.store import RECALL_LIMIT
from b4tui.core.text.quantities import count
from b4tui.ui.panels.memory.detail_page import DetailPage
from b4tui.ui.panels.memory.pane import RECORD_KEYS, Pane, RecordChosen, Sides
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Span


class RecallPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "namespace", "namespace", tooltip="Choose the namespace to recall from"),
        Binding("enter", "browse", "open", tooltip="Show it in Browse"),
        *RECORD_KEYS,
    ]

    def __init__(self, memory: MemoryModel) -> None:
        super().__init__(memory, memory.recall, "Recall")
        self._recall = memory.recall

    def summary(self) -> list[Span]:
        return [(self.line(self._recall.namespace), "bold")]

    def when_empty(self) -> str:
        if self.rows.text:
            return "The agent would be told: (no memories found)"
        return "Nothing here is active, so the agent recalls nothing and its prompt has no index."

    def draw_row(self, index: int, record: Record, styles: ThemeStyles) -> Sides:
        found = self._recall.explanation
        assert found
        score = found.results[index].score
        ink = styles.text if found.reaches_agent(index + 1) else styles.muted
        left = [
            Segment(f"{index + 1:2} ", styles.muted),
            Segment("" if score is None else f"{score:.3f} ", styles.primary),
            Segment(self.line(record.content), ink),
        ]
        return left, [Segment("index" if found.place_in_index(record) else "", styles.accent)]

    def context(self, record: Record) -> object:
        return self._recall.explanation

    def describe(self, page: DetailPage, record: Record) -> None:
        found, styles, memory_service = (
            self._recall.explanation,
            page.styles,
            self.memory.memory_service,
        )
        results = enumerate(found.results if found else (), 1)
        place, scored = next(((n, s) for n, s in results if s.record.id == record.id), (0, None))
        if found is None or scored is None:
            return
        if found.reaches_agent(place):
            page.heading(f"Recalled in place {place}", styles.success)
        else:
            why = (
                f"the agent gets the first {RECALL_LIMIT}"
                if record.status == "active"
                else f"it is {record.status}"
            )
            page.heading(f"Place {place}, and not recalled: {why}", styles.muted)
        page.text(record.content)
        page.gap()
        if scored.score is not None:
            _score(page, scored, found, memory_service.settings if memory_service else DEFAULTS)
        elif found.terms:
            page.text("A custom store gives its order, but not its scores.", styles.muted)
        else:
            page.text("With no query, the latest come first. Type one.", styles.muted)
        if found.note:
            page.text(found.note, styles.warning)
        if listed := found.place_in_index(record):
            page.heading(
                f"Line {listed} of {len(found.index)} in the prompt's index", styles.accent
            )
            page.text(index_line(record), styles.muted)
        else:
            page.gap()
            latest = count(len(found.index), "record")
            page.text(f"Not in the prompt's index, which has the latest {latest}.", styles.muted)
        page.about(record)

    def action_namespace(self) -> None:
        self.spawn(self.choose_namespace("Recall from", self._recall.choose))

    def action_browse(self) -> None:
        if record := self.rows.current:
            self.post_message(RecordChosen(record.id))


def _score(page: DetailPage, scored: Scored, found: Explanation, settings: Settings) -> None:
    parts = {
        "relevance": scored.relevance,
        "recency": scored.recency,
        "confidence": min(max(scored.record.confidence, 0), 1),
    }
    page.field("score", f"{scored.score:.4f}", page.styles.primary)
    if found.search.embedding is None:
        for name, value in parts.items():
            weight = getattr(settings.recall.weights, name)
            page.field(name, f"{value:.3f} × {weight:g} = {value * weight:.3f}")
    else:
        near = f"rank {scored.vector_rank}, cosine {scored.similarity or 0:.3f}"
        page.field("vector", near if scored.vector_rank else "not among the nearest")
        page.field("keyword", f"rank {scored.keyword_rank}" if scored.keyword_rank else "no rank")
        for name, value in parts.items():
            page.field(name, f"{value:.3f}")
    page.field("has", ", ".join(scored.matched) or "none of the words")
    if missed := [term for term in found.terms if term not in scored.matched]:
        page.field("lacks", ", ".join(missed), page.styles.muted)
