"""What the model is given: the system prompt of the current route, and the thread's summary."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

from rich.segment import Segment
from textual.app import ComposeResult

from b4tui.console.context.prompt_preview import (
    CERTAINTIES,
    PreviewPart,
    prompt_parts,
    tool_tokens,
    tools_part,
)
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.system_prompt.assembly import PART_TITLES
from b4tui.core.text.characters import has_words
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.quantities import count
from b4tui.protocol.events import Summary
from b4tui.ui.panels.context.files_view import NO_APP
from b4tui.ui.rendering.documents import Line, Section, TextDocument, markdown, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.page_view import PageView
from b4tui.ui.widgets.view import View

NO_SUMMARY = (
    "The model sees all of this thread. With summarization.enabled, the older turns of a long "
    "thread reach it only as a summary, which shows here."
)


class PromptView(ListWithDetail[PreviewPart]):
    DEFAULT_CSS = f"PromptView > ItemList {{ height: {len(PART_TITLES)}; }}"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._fetch)
        self._model = model
        self._heading = Bar()

    def compose(self) -> ComposeResult:
        yield from (self._heading, *super().compose())

    def sync(self) -> None:
        route, tokens = self._model.threads.current.route, sum(p.tokens for p in self.rows.items)
        self._heading.show(
            [
                (route.id if route else "", "bold"),
                ("  the route of the Run panel", "$foreground-muted"),
            ],
            [(f"about {tokens:,} tokens", "bold")],
        )
        super().sync()

    def name_of(self, item: PreviewPart) -> Hashable:
        return item.name

    def draw(self, item: PreviewPart, width: int, styles: ThemeStyles) -> Line:
        counted = f" ({len(item.tools)})" if item.tools else ""
        title = column(
            PART_TITLES[item.name] + counted, 24, styles.text if item.text else styles.muted
        )
        doubt = Segment("" if item.certainty == "exact" else f"? {item.certainty}", styles.warning)
        return Line(
            [title, doubt], [Segment(f"{item.tokens:,}" if item.text else "–", styles.muted)]
        )

    def describe(self, item: PreviewPart, styles: ThemeStyles) -> Sequence[Section]:
        sure = item.certainty == "exact"
        return [
            paragraph("" if sure else f"{CERTAINTIES[item.certainty]}\n\n", styles.warning),
            paragraph(
                "This part adds nothing now." if sure and not item.text else "", styles.muted
            ),
            *(
                self._tools(item, styles)
                if item.tools
                else [Section(TextDocument(item.text, styles.text, prose=True))]
            ),
        ]

    def when_empty(self) -> str:
        return "The prompt shows once the app has loaded." if self._services.stores else NO_APP

    def _tools(self, part: PreviewPart, styles: ThemeStyles) -> Iterator[Section]:
        for tool in part.tools:
            name = Segment(tool["name"], styles.accent)
            yield Section(Line([name], [Segment(f"{tool_tokens(tool):,}", styles.muted)]))
            yield paragraph(tool["description"], styles.text)
            if tool["parameters"]:
                yield paragraph(dump_json(tool["parameters"]), styles.muted)
            yield Section(Line())

    def _fetch(self, query: str, limit: int) -> list[PreviewPart]:
        stores, description = self._services.stores, self._model.connection.description
        current = self._model.threads.current.route
        route = next(
            (r for r in self._model.threads.routes if current and r.key == current.key), None
        )
        if not (stores and description and route):
            return []
        parts = [*prompt_parts(stores, description, route), tools_part(stores.app, route)]
        return [part for part in parts if has_words(part.text, query)]


class SummaryView(View):
    DEFAULT_CSS = "SummaryView > PageView { height: 1fr; margin: 0 1; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self._threads = model.threads
        self._page = PageView()
        self._shown: object = self

    def compose(self) -> ComposeResult:
        yield self._page

    def enter(self) -> None:
        self.screen.set_focus(self._page)

    def sync(self) -> None:
        if (summary := self._threads.current.transcript.summary) is not self._shown:
            self._shown = summary
            self._page.show(partial(_summary_sections, summary))


def _summary_sections(summary: Summary | None, styles: ThemeStyles) -> list[Section]:
    if summary is None:
        return [paragraph(NO_SUMMARY, styles.muted)]
    covered = f"{count(summary.messages, 'message')} ({count(summary.turns, 'turn')})"
    lead = f"In place of the thread's first {covered}, marked ≈ in the transcript, the model gets:"
    return [paragraph(lead, styles.muted), Section(Line()), markdown(summary.text)]
