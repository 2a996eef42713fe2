"""The Browse view of every record, and the Timeline view of the episodes by day."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.message import Message

from b4tui.console.memory import change_wording
from b4tui.console.memory.catalog import RecordLink
from b4tui.console.memory.query import SORTS
from b4tui.console.memory.views.browse import RecordBrowser
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.core.clock import now_iso
from b4tui.core.memory.namespaces import parse_namespace
from b4tui.core.memory.records import Record
from b4tui.core.text.quantities import age, count
from b4tui.ui.panels.base_panel import OpenThread
from b4tui.ui.panels.memory.detail_page import DetailPage
from b4tui.ui.panels.memory.pane import RECORD_KEYS, CandidateChosen, Pane, RecordChosen, Sides
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Span
from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.picker import Choice, Picker

_MARKS = {"candidate": ("?", "warning"), "active": ("●", "success"), "superseded": ("○", "muted")}
_STATES = {
    "candidate": "Candidate: not recalled until it is approved",
    "active": "Active",
    "superseded": "Superseded: history, and not recalled",
}
_KINDS = {"semantic": "fact", "episodic": "episode", "reflection": "insight"}
_STRUCK = Style(strike=True)


class RecordsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "follow", "open", tooltip="Go to its thread, history or sources"),
        Binding("f", "filter", "filter", tooltip="Choose a filter, with counts"),
        Binding("d,delete", "forget", "forget", tooltip="Forget it, or all that are ticked"),
        Binding("space", "tick", tooltip="Tick it, to forget many at once", show=False),
        Binding("ctrl+a", "tick_all", tooltip="Tick all that are listed, or none", show=False),
        *RECORD_KEYS,
    ]

    def __init__(self, memory: MemoryModel, browser: RecordBrowser, title: str) -> None:
        super().__init__(memory, browser, title)
        self.browser = browser

    def sync(self) -> None:
        super().sync()
        self.browser.keep_loaded(self.list.rows_in_view)

    def found(self, noun: str) -> list[Span]:
        if not self.rows.loaded:
            return []
        return [(count(len(self.rows), noun) if self.browser.complete else f"… {noun}s", "bold")]

    def context(self, record: Record) -> object:
        return self._links(record)

    def describe(self, page: DetailPage, record: Record) -> None:
        styles = page.styles
        if record.status == "active" and record.expired(now_iso()):
            page.heading("Expired: not recalled, and gone at the next prune", styles.warning)
        else:
            page.heading(_STATES.get(record.status, record.status), _mark(record, styles).style)
        page.body(record)
        if links := self._links(record):
            page.gap()
        for link in links:
            page.item(link.relation, _target(link), None if link.record else styles.muted)
        page.about(record)

    def action_follow(self) -> None:
        if record := self.rows.current:
            self.spawn(self._follow(record))

    def action_filter(self) -> None:
        self.spawn(self._filter())

    def action_tick_all(self) -> None:
        self.spawn(self.browser.tick_all())

    def action_forget(self) -> None:
        if records := self.rows.targets:
            listed = change_wording.some_of(records, self.brief)
            message = f"{listed}\n\nUndo reverses this. What a fact replaced stays history."
            question = Confirm(f"Forget {count(len(records), 'record')}?", message, "forget")
            self.ask(question, lambda: self.memory.forget(records))

    def action_back(self) -> None:
        if self.browser.can_go_back and not self.rows.ticked:
            self.browser.back()
        else:
            super().action_back()

    def _links(self, record: Record) -> list[RecordLink]:
        linked, links = self.browser.links or (None, [])
        return links if linked and linked.id == record.id else []

    async def _follow(self, record: Record) -> None:
        links = await self.memory.on_service(lambda it: it.read(lambda c: c.links(record)))
        choices: list[Choice[Message]] = [
            Choice(RecordChosen(link.id), link.relation, self.line(_target(link)))
            for link in links
            if link.record
        ]
        if record.thread_id:
            choices.insert(
                0, Choice(OpenThread(record.thread_id), "thread", self.line(record.thread_id))
            )
        if record.status == "candidate":
            choices.insert(0, Choice(CandidateChosen(record.id), "review", "this candidate"))
        if len(choices) == 1:
            self.post_message(choices[0].value)
        elif choices:
            self.pick(Picker("Go to", choices), self.post_message)
        else:
            self.notify("This record has no thread, history or sources to go to.", timeout=3)

    async def _filter(self) -> None:
        facets, query = await self.browser.facets(), self.browser.query
        choices = [
            Choice((f, value), f, self.line(value), f"{records:,}", value in query.values(f))
            for f, value, records in facets
        ]
        self.pick(Picker("Add or remove a filter", choices), lambda c: self.browser.toggle(*c))


class BrowsePane(RecordsPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "sort", "sort", tooltip="Choose the order"),
        Binding("a", "add", "add", tooltip="Add a record"),
    ]

    def __init__(self, memory: MemoryModel) -> None:
        super().__init__(memory, memory.browser, "Browse")

    def summary(self) -> list[Span]:
        return self.found("record")

    def when_empty(self) -> str:
        if self.rows.text:
            return "Nothing matches. Esc goes back, and f lists the filters."
        return "No memories yet. What agents remember is listed here; a adds one yourself."

    def draw_row(self, index: int, record: Record, styles: ThemeStyles) -> Sides:
        route = parse_namespace(record.namespace).get("route", "").rpartition("/")[2]
        about = f"{self.line(route)[:12]} {_KINDS.get(record.kind, 'other'):7}"
        sort = [*self.browser.query.values("sort"), ""][0].lstrip("-")
        last = f"{record.confidence:.2f}" if sort == "confidence" else age(record.updated_at)
        left = [_mark(record, styles), Segment(self.line(record.content), _ink(record, styles))]
        return left, [Segment(f"{about} {last:>4}", styles.muted)]

    def action_sort(self) -> None:
        chosen = self.browser.query.values("sort")
        choices = [
            Choice(sign + name, name, way, chosen=sign + name in chosen)
            for name in sorted(SORTS, key=lambda name: name != "updated")
            for sign, way in (("-", "descending"), ("", "ascending"))
        ]
        self.pick(Picker("Sort by", choices), lambda sort: self.browser.toggle("sort", sort))

    def action_add(self) -> None:
        self.spawn(self.choose_namespace("Add a record to", self._add_to))

    def _add_to(self, namespace: str) -> None:
        from b4tui.console.memory.record_form import blank_record
        from b4tui.ui.panels.memory.record_editor import Editor

        memory_service = self.memory.memory_service
        definition = memory_service.definitions.of(namespace) if memory_service else None
        blank = blank_record(namespace, definition, now_iso())
        self.app.push_screen(Editor("Add a record", blank, lambda _, new: self.memory.add(new)))


class TimelinePane(RecordsPane):
    def __init__(self, memory: MemoryModel) -> None:
        super().__init__(memory, memory.timeline, "Timeline")

    def summary(self) -> list[Span]:
        return [*self.found("episode"), (" by UTC day", "$foreground-muted")]

    def when_empty(self) -> str:
        if self.rows.text:
            return "No episode matches. Esc clears the search."
        return "No episodes yet. With memory.episodes.enabled, each run leaves one here."

    def draw_row(self, index: int, record: Record, styles: ThemeStyles) -> Sides:
        day, time = self.line(record.event_time[:10]), self.line(record.event_time[11:16])
        above = self.rows.record_at(index - 1) if index > self.list.scroll_offset.y else None
        outcome = str(record.data.get("outcome"))
        mark = {"ok": ("✓", styles.success), "error": ("✗", styles.error)}
        symbol, style = mark.get(outcome, ("•", styles.muted))
        left = [
            Segment(f"{'' if above and above.event_time[:10] == day else day:11}", styles.primary),
            Segment(f"{time} ", styles.muted),
            Segment(f"{symbol} ", style),
            Segment(
                self.line(record.content.removeprefix(f"run {outcome}: ")), _ink(record, styles)
            ),
        ]
        return left, []


def _mark(record: Record, styles: ThemeStyles) -> Segment:
    symbol, role = _MARKS.get(record.status, ("!", "error"))
    if record.status == "active" and record.expired(now_iso()):
        symbol, role = "×", "muted"
    return Segment(f"{symbol} ", getattr(styles, role))


def _ink(record: Record, styles: ThemeStyles) -> Style:
    if record.status == "superseded":
        return styles.muted + _STRUCK
    return styles.muted if record.expired(now_iso()) else styles.text


def _target(link: RecordLink) -> str:
    return link.record.content if link.record else f"{link.id} (deleted)"
