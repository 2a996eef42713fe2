"""The screen that shows one output."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.dom import DOMNode

from b4tui.console.outputs.forms import INDENTED, RAW
from b4tui.console.outputs.page import PagePosition
from b4tui.console.outputs.reader import Reader
from b4tui.console.sandbox.file_sources import FileSource, open_files
from b4tui.console.sandbox.sandbox_facts import sandbox_block
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.session.services import Services
from b4tui.core.text import safe
from b4tui.core.text.quantities import size
from b4tui.ui.panels.outputs.text_view import TextView
from b4tui.ui.widgets.bar import Bar, KeyBar, Span, joined, key_hints
from b4tui.ui.widgets.dialogs import Ask, ask_file
from b4tui.ui.widgets.filter_box import FilterBox
from b4tui.ui.widgets.reading_screen import CoveringScreen

_MUTED = "$foreground-muted"
_MATCH_KEYS = key_hints(("n", "next", "next"), ("N", "previous", "previous"), gap=2)


def open_output(
    app: App[None],
    model: ConsoleModel,
    stub_path: str,
    sandbox: FileSource | None = None,
    *,
    on_host: bool = False,
) -> None:
    """Show the output that an untrusted path names, or a notice of why that cannot be.

    If the current thread has a sandbox, the output is read from there, unless it is `on_host`.
    """
    services, conversation = model.services, model.threads.current

    async def show(asked_on: object) -> None:
        source, thread_id = sandbox, conversation.thread_id
        is_inside = not on_host and (conversation.sandbox or sandbox_block(services))
        if source is None and thread_id and is_inside:
            source = await open_files(services, thread_id)
        reader = await Reader.open(services, stub_path, source)
        # A key that repeats asks twice.
        if app.screen is asked_on:
            app.push_screen(Viewer(services, reader))
        else:
            await reader.close()

    services.spawn(show(app.screen))


class Viewer(CoveringScreen):
    AUTO_FOCUS = "TextView"
    # Not a default style, which the app's own for a dialog would beat.
    CSS = """
    Viewer { background: $background; }
    Viewer > #heading { background: $panel; }
    Viewer > TextView { height: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "search", tooltip="Search the output"),
        Binding("n", "next", tooltip="Go to the next match", show=False),
        Binding("N,p", "previous", tooltip="Go to the match before", show=False),
        Binding("g", "ask_line", "line", tooltip="Go to a line"),
        Binding("w", "wrap", "wrap", tooltip="Wrap long lines, or stop wrapping them"),
        Binding("r", "switch_form", "raw", tooltip="Show the raw file, or its JSON made readable"),
        Binding("c", "copy", "copy", tooltip="Copy the selection, or else the whole output"),
        Binding("s", "ask_name", "save", tooltip="Save the output as a new file"),
        Binding("escape", "back", "back", tooltip="Stop or clear the search, or else close"),
        Binding("q", "close", tooltip="Close the output", show=False),
    ]

    def __init__(self, services: Services, reader: Reader) -> None:
        super().__init__()
        self._services = services
        self._reader = reader
        self._view = TextView(reader)
        self._heading, self._status, self._keys = Bar(id="heading"), Bar(), KeyBar()

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._view, self._status, self._keys)

    def on_mount(self) -> None:
        self._reader.changed.connect(self._redraw)
        self._reader.arrived.connect(self._view.show)
        self.call_after_refresh(self._reader.count_lines)
        self.sync()

    def on_unmount(self) -> None:
        self._services.spawn(self._reader.close())

    def sync(self) -> None:
        reader, source = self._reader, self._reader.document.source
        name = safe.line(source.name)
        form = reader.document.form.name if source.form is not RAW else ""
        unwrapped = "" if self._view.left is None else "not wrapped"
        facts = [(fact, _MUTED) for fact in (size(source.size), form, unwrapped)]
        self._heading.show([(name, "bold")], joined(*facts))
        self._status.show(self._news(), [(self._whereabouts(), _MUTED)])
        self._keys.sync()

    def on_text_view_scrolled(self) -> None:
        self.sync()

    def on_descendant_focus(self) -> None:
        self.sync()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("next", "previous"):
            return bool(self._reader.query)
        return action != "switch_form" or self._reader.document.source.form is not RAW

    def action_search(self) -> None:
        start = self._view.place
        FilterBox.open(self._view, "", lambda query: self._reader.search(query, start))

    def action_next(self) -> None:
        match = self._match_in_view()
        start = PagePosition(match.page, match.offset + 1) if match else self._view.place
        self._reader.search(self._reader.query, start)

    def action_previous(self) -> None:
        start = self._match_in_view() or self._view.place
        self._reader.search(self._reader.query, start, back=True)

    def action_ask_line(self) -> None:
        def go(answer: dict[str, str]) -> None:
            digits = answer["Line"].replace(",", "")
            if digits.isdecimal() and len(digits) < 20:
                self._reader.go_to_line(max(int(digits), 1))
            elif digits:
                self.notify("A line is a whole number, such as 120.", severity="warning")

        Ask("Go to a line", {"Line": ""}).open(go)

    def action_wrap(self) -> None:
        self._view.toggle_wrap()

    def action_switch_form(self) -> None:
        self.clear_selection()
        self._reader.switch_form()

    def action_copy(self) -> None:
        async def copy(app: App[None], selected: str | None) -> None:
            app.copy_to_clipboard(selected or await self._reader.whole_text())

        self._services.spawn(copy(self.app, self.get_selected_text()))

    def action_ask_name(self) -> None:
        async def save(app: App[None], name: str) -> None:
            app.notify(f"Saved {await self._reader.save(name)}.")

        def answered(file: Path) -> None:
            self._services.spawn(save(self.app, str(file)))

        document = self._reader.document
        name = Path(safe.line(document.source.name))
        name = name.with_suffix(".json") if document.form is INDENTED else name
        note = "It is saved in the form shown, with secrets masked. No file is overwritten."
        # Not the working folder: that is often the app's, and `b4 dev` restarts on a write there.
        ask_file("Save as", f"~/{name}", answered, note)

    def action_back(self) -> None:
        if self._reader.is_seeking:
            self._reader.stop()
        elif self._reader.query:
            self._reader.search("", PagePosition(0))
        else:
            self.action_close()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()

    def key_groups(self) -> list[tuple[str, DOMNode]]:
        return [("Output", self), ("Text", self._view)]

    def _redraw(self) -> None:
        if self.is_attached:
            self._view.redraw()

    def _match_in_view(self) -> PagePosition | None:
        match = self._reader.match
        return match if match and self._view.shows(match) else None

    def _news(self) -> list[Span]:
        reader = self._reader
        if reader.problem:
            return [(f"✗ {safe.line(reader.problem)}", "$text-error")]
        news = joined(
            (reader.query and f"/{safe.line(reader.query)}", "$text-accent"),
            (reader.news, ""),
            ("Esc stops" if reader.is_seeking and reader.news else "", _MUTED),
            (reader.saving, ""),
            ("" if reader.document.source.size else "The file is empty.", _MUTED),
        )
        stepping = reader.match and self._view.has_focus and not (reader.news or reader.saving)
        return [*news, ("   ", ""), *_MATCH_KEYS] if stepping else news

    def _whereabouts(self) -> str:
        document, lines = self._reader.document, self._view.lines_in_view
        if not lines:
            return ""
        first, last = lines[0], lines[-1]
        total = f"{document.line_count:,}{'' if document.is_complete else '+'}"
        if first != last:
            return f"lines {first:,}–{last:,} of {total}"
        # One line may be all that there is, so its number tells nothing.
        place = self._view.place
        start, end = document.progress(place.page), document.progress(place.page + 1)
        done = start + (end - start) * place.offset / len(self._reader.pages[place.page].text)
        return f"line {first:,} of {total} · {done:.0%}"
