"""The History view: each change to a prompt file, with its diff."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.binding import Binding, BindingType

from b4tui.console.context.file_text import text_of
from b4tui.console.context.file_versions import FIRST_SEEN, SET_ASIDE, FileVersion
from b4tui.console.context.unsaved_edits import Edits
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text.characters import has_words, text_diff
from b4tui.core.text.quantities import local_time
from b4tui.ui.panels.base_panel import OpenThread
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.dialogs import Confirm
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail


class HistoryView(ListWithDetail[FileVersion]):
    DEFAULT_CSS = "HistoryView > PageView { height: 4fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("u", "put_back(True)", "revert", tooltip="Return to the text before this change"),
        Binding("r", "put_back(False)", "restore", tooltip="Return to the text of this version"),
        Binding("o", "open_thread", "open thread", tooltip="Open the thread that made the change"),
    ]

    def __init__(self, model: ConsoleModel, edits: Edits) -> None:
        super().__init__(model.services, self._fetch)
        self._history = model.prompt_files.history
        self._edits = edits

    def name_of(self, item: FileVersion) -> Hashable:
        return item.id

    def draw(self, item: FileVersion, width: int, styles: ThemeStyles) -> Line:
        left = [
            column(local_time(item.seen_at), 16, styles.muted),
            Segment(item.path, styles.text),
        ]
        return Line(left, [Segment(f"{item.origin} {item.thread_id or ''}", styles.muted)])

    def describe(self, item: FileVersion, styles: ThemeStyles) -> Sequence[Section]:
        diff = text_diff(text_of(item.before), text_of(item.content))
        note = (
            "The file was deleted." if item.content is None else "" if diff else "No text changed."
        )
        return [paragraph(note, styles.muted), Section(TextDocument(diff, styles.text, "diff"))]

    def when_empty(self) -> str:
        return "No changes yet. Each version of AGENTS.md or a memory.md that is seen is kept here."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        version = self.list.chosen
        if action == "open_thread":
            return bool(version and version.thread_id)
        if action == "put_back":
            is_change = version is not None and version.origin not in (FIRST_SEEN, SET_ASIDE)
            return is_change if parameters == (True,) else version is not None
        return super().check_action(action, parameters)

    def action_put_back(self, earlier: bool) -> None:
        if version := self.list.chosen:
            when = f"{'before' if earlier else 'as of'} {local_time(version.seen_at)}"
            message = f"{version.path} gets its text {when}. Its present text stays in History."
            content = version.before if earlier else version.content
            Confirm("Put that text back?", message, "put it back").open(
                lambda _: self._services.spawn(self._edits.put_back(version, content))
            )

    def action_open_thread(self) -> None:
        if (version := self.list.chosen) and version.thread_id:
            self.post_message(OpenThread(version.thread_id))

    def _fetch(self, query: str, limit: int) -> list[FileVersion]:
        versions = self._history.versions(-1 if query else limit)
        return [
            v for v in versions if not query or has_words(f"{v.path} {text_of(v.content)}", query)
        ]
