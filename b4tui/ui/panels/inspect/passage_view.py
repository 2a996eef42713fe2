"""Passages one below the other, beside a list of their titles, with a search of them all."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.model_calls.call_passages import Passage
from b4tui.console.session.services import Services
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS
from b4tui.ui.rendering.documents import (
    Line,
    ScreenRow,
    Section,
    SectionPage,
    TextDocument,
    letter_count,
)
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar, Span
from b4tui.ui.widgets.filter_box import FilterBox
from b4tui.ui.widgets.item_list import ItemList
from b4tui.ui.widgets.line_view import LineView, Position
from b4tui.ui.widgets.view import Box, View

MAX_MATCHES = 10_000
ROWS_ABOVE_MATCH = 2
START_CHARS = 100
LARGE_CHARS = 100_000

_ROLES = {"system": "accent", "tools": "muted", "parameters": "muted", "reply": "success"}
_CHANGES = {"added": ("+ ", "success"), "removed": ("− ", "error"), "changed": ("≠ ", "warning")}


class Reading(NamedTuple):
    passages: list[Passage]
    start: int = 0
    note: str = ""


class _Match(NamedTuple):
    passage: int
    part: int
    letters_before: int


class _PassagePages(LineView, can_focus=False):
    """A passage is masked and cut only when it is first needed."""

    FOLLOWS = False

    def __init__(self, name_file: Callable[[Passage], str]) -> None:
        super().__init__()
        self.passages: Sequence[Passage] = ()
        self._name_file = name_file
        self._documents: dict[Passage, TextDocument] = {}
        self._pages: dict[int, SectionPage] = {}
        self._laid_out_for: object = None

    def document(self, passage: Passage) -> TextDocument:
        if passage not in self._documents:
            self._documents[passage] = TextDocument(
                passage.text, None, passage.language, prose=True
            )
        return self._documents[passage]

    def entry_count(self) -> int:
        return len(self.passages)

    def part_count(self, entry: int) -> int:
        return len(self._page(entry))

    def part_rows(self, entry: int, part: int) -> Sequence[ScreenRow]:
        return self._page(entry).rows(part)

    def reveal(self, match: _Match) -> None:
        part = match.part + 1  # The heading comes first.
        rows = self.part_rows(match.passage, part)
        ends = accumulate(letter_count(row.text.text) for row in rows)
        row = next((n for n, end in enumerate(ends) if end > match.letters_before), 0)
        self.jump_to(Position(match.passage, part, row))
        self.scroll_rows(-ROWS_ABOVE_MATCH if self.has_more else 0)

    def _page(self, entry: int) -> SectionPage:
        width, styles = self.size.width, ThemeStyles.of(self.app)
        if self._laid_out_for != (width, styles):
            self._laid_out_for, self._pages = (width, styles), {}
        if entry not in self._pages:
            passage = self.passages[entry]
            title = _title(passage, styles)
            file = Segment(f"  {self._name_file(passage)}", styles.muted)
            heading = Line([Segment(title.text, Style(bold=True) + title.style), file])
            sections = Section(heading), Section(self.document(passage)), Section(Line())
            self._pages[entry] = SectionPage(sections, width, styles)
        return self._pages[entry]


class PassageView(View):
    DEFAULT_CSS = """
    PassageView {
        & > Box { layout: horizontal; }
        ItemList { width: 28%; max-width: 32; height: 1fr; scrollbar-size-vertical: 1; }
        _PassagePages { width: 1fr; height: 1fr; margin: 0 1 0 2; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "search", tooltip="Search all of the text"),
        Binding("n", "step(1)", "next", tooltip="Go to the next match"),
        Binding("N", "step(-1)", tooltip="Go to the match before", show=False),
        Binding("escape", "end_search", show=False),
        Binding("pagedown", "page(1)", "scroll", tooltip="Scroll the text", priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("shift+down,J", "scroll(3)", show=False),
        Binding("shift+up,K", "scroll(-3)", show=False),
    ]

    def __init__(
        self,
        services: Services,
        read: Callable[[], Reading],
        name_file: Callable[[Passage], str],
    ) -> None:
        """`read` may block."""
        super().__init__()
        self._read = read
        self._reading: Reading | None = None
        self._loading_task, self._search_task = LatestTask(services), LatestTask(services)
        self._list: ItemList[Passage] = ItemList(_draw, id)
        self._text = _PassagePages(name_file)
        self._status = Bar()
        self._query = ""
        self._matches: list[_Match] = []
        self._place = 0
        self._followed: int | None = None

    @property
    def chosen(self) -> Passage | None:
        return self._list.chosen

    def compose(self) -> ComposeResult:
        yield from (self._status, Box(self._list, self._text))

    def load(self) -> None:
        """Start to read, unless that has begun. Before mounting, it saves a paint of no text."""
        if self._reading is None and not self._loading_task.busy:
            self._loading_task.start(self._load)

    def on_mount(self) -> None:
        self.load()

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    def on_unmount(self) -> None:
        self._loading_task.cancel()
        self._search_task.cancel()

    def enter(self) -> None:
        self.screen.set_focus(self._list)

    def sync(self) -> None:
        left: list[Span] = [(self._reading.note if self._reading else "", "$foreground-muted")]
        if problem := self._loading_task.problem:
            left = [(problem, "$text-error")]
        elif self._query:
            more = "+" * (len(self._matches) == MAX_MATCHES)
            tally = f"{self._place + 1:,} of {len(self._matches):,}{more}"
            left = [(f"/{self._query}  ", "$text-accent")]
            left.append((tally if self._matches else "not found", "$foreground-muted"))
        self._status.show(left)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self._query) if action in ("step", "end_search") else True

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()
        if self._list.cursor != self._followed:
            self._text.jump_to(Position(self._list.cursor))
        self._followed = None

    def action_page(self, direction: int) -> None:
        self.action_scroll(direction * max(self._text.size.height - 2, 1))

    def action_scroll(self, rows: int) -> None:
        self._text.scroll_rows(rows)
        in_view = [position.entry for position in self._text.positions_in_view]
        if in_view and self._list.cursor not in in_view:
            self._follow(in_view[0])

    def action_search(self) -> None:
        FilterBox.open(self._list, self._query, self._search, above=self._status)

    def action_end_search(self) -> None:
        self._search("")

    def action_step(self, step: int) -> None:
        if self._matches:
            self._place = (self._place + step) % len(self._matches)
            self._text.reveal(match := self._matches[self._place])
            self._follow(match.passage)
        self.sync()

    def _follow(self, passage: int) -> None:
        """Move the list's cursor to where the text is, and leave the text there."""
        self._followed = passage
        self._list.move_to(passage)

    async def _load(self) -> None:
        def read() -> Reading:
            reading = self._read()
            for passage in reading.passages:
                if len(passage.text) > LARGE_CHARS:  # Masking it would hold up the UI thread.
                    self._text.document(passage)
            return reading

        reading = await asyncio.to_thread(read)
        self._reading, self._text.passages = reading, reading.passages
        self._list.show(reading.passages)
        self._list.cursor = reading.start
        self._text.jump_to(Position(reading.start))
        self._scroll_to_cursor()
        if self._query:
            self._search(self._query)

    def _scroll_to_cursor(self) -> None:
        if self._list.size and self._list.items:
            self.refresh_bindings()
            if self._list.cursor not in self._list.rows_in_view:
                self.call_after_refresh(self._follow, self._list.cursor)

    def _search(self, query: str) -> None:
        self._query = query
        self._search_task.start(partial(self._find, query))
        self.refresh_bindings()

    async def _find(self, query: str) -> None:
        def find() -> list[_Match]:
            matches: list[_Match] = []
            for n, passage in enumerate(self._text.passages if query else ()):
                places = self._text.document(passage).find(query, MAX_MATCHES - len(matches))
                matches += [_Match(n, *place) for place in places]
            return matches

        self._matches, self._place = await asyncio.to_thread(find), 0
        self._text.mark(query)
        self.action_step(0)


def _title(passage: Passage, styles: ThemeStyles) -> Segment:
    mark, role = _CHANGES.get(passage.change) or ("", _ROLES.get(passage.group, "primary"))
    return Segment(mark + passage.title, getattr(styles, role))


def _draw(passage: Passage, width: int, styles: ThemeStyles) -> Line:
    if passage.group != "messages":
        return Line([_title(passage, styles)])
    # Cut before it is masked, since it may be megabytes.
    start = SECRETS.split_unfinished(passage.text[:START_CHARS])[0]
    return Line([_title(passage, styles), Segment(f" {safe.line(start)}", styles.muted)])
