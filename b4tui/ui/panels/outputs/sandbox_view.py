"""The Files view: what the current thread has added, changed and removed in its sandbox."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from b4tui.console.sandbox.sandbox_facts import NO_THREAD, sandbox_limits
from b4tui.console.sandbox.shell_access import why_no_shell
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.thread_changes import (
    NO_CHANGES,
    NO_SEED,
    FileDetail,
    SandboxFile,
    ThreadChanges,
)
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import size
from b4tui.ui.panels.outputs.copy_dialog import copy_out
from b4tui.ui.panels.outputs.viewer import open_output
from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import LiveText
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail


class SandboxView(ListWithDetail[SandboxFile]):
    DEFAULT_CSS = """
    SandboxView > #about { margin-bottom: 1; }
    SandboxView > PageView { height: 3fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "tick", "tick", tooltip="Tick the file for copying, or untick it"),
        Binding("ctrl+a,a", "tick_all", "all", tooltip="Tick every file listed, or untick all"),
        Binding("c", "copy_out", "copy out", tooltip="Copy the ticked files, or this one, out"),
        Binding("s", "shell", "shell", tooltip="Open a shell in the sandbox"),
        Binding("enter", "read_file", "read", tooltip="Read the whole file"),
        Binding("r", "read_again", tooltip="Read the sandbox's files again", show=False),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._fetch)
        self.changes = ThreadChanges(model.services)
        self._model = model
        self._about = LiveText(id="about")
        self._ticked: set[str] = set()
        self._listed: list[SandboxFile] = []
        self._described: FileDetail | None = None

    def compose(self) -> ComposeResult:
        yield self._about
        yield from super().compose()

    def name_of(self, item: SandboxFile) -> Hashable:
        return item.change.path

    def draw(self, item: SandboxFile, width: int, styles: ThemeStyles) -> Line:
        change = item.change
        colors = {"added": styles.success, "changed": styles.warning, "removed": styles.error}
        left = [
            Segment("✓ " if change.path in self._ticked else "  ", styles.accent),
            column(item.status, 7, colors.get(item.status, styles.muted)),
            Segment(safe.revealed_line(change.path), styles.text),
        ]
        amount = f"{'executable · ' if change.executable else ''}{size(change.size)}"
        what = {"file": amount, "link": "link", "other": "special"}[change.kind]
        return Line(left, [Segment(what, styles.muted)])

    def describe(self, item: SandboxFile, styles: ThemeStyles) -> Sequence[Section]:
        if (detail := self.changes.detail) is None or detail.file.change.path != item.change.path:
            return []
        return [
            paragraph(safe.revealed_line(detail.note), styles.muted),
            Section(TextDocument(safe.revealed(detail.diff), styles.text, "diff")),
        ]

    def when_empty(self) -> str:
        changes = self.changes
        if self._model.threads.current.thread_id is None:
            return NO_THREAD
        if changes.source is None:
            return changes.problem or "Reading…"
        return NO_CHANGES if changes.source.is_live else "The sandbox has no files."

    def enter(self) -> None:
        super().enter()
        self.changes.read_again()

    def sync(self) -> None:
        changes, conversation = self.changes, self._model.threads.current
        if changes.follow(conversation):
            self._ticked.clear()
            self.rows.items = ()
        if changes.files is not self._listed:
            self._listed = changes.files
            self._ticked &= {file.change.path for file in changes.files}
            self.rows.replace(changes.files)
        if changes.detail != self._described:
            self._described = changes.detail
            self.redraw()
        chosen = self.list.chosen
        super().sync()
        if chosen != self.list.chosen:
            self.refresh_bindings()
        changes.choose(self.list.chosen)
        limits = " · ".join(sandbox_limits(self._services, conversation.sandbox))
        unseeded = changes.source is not None and not changes.source.is_live
        notes = "".join(f"\n{note}" for note in (limits, NO_SEED if unseeded else "") if note)
        title = safe.line(conversation.title or conversation.thread_id or "New thread", 70)
        self._about.show(
            Content.assemble((title, "bold"), (safe.prose(notes), "$foreground-muted"))
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        chosen = self.list.chosen
        if action == "shell":
            return not why_no_shell(self._services)
        if action == "read_file":
            change = chosen.change if chosen else None
            return change is not None and change.kind == "file" and change.status != "removed"
        if action in ("tick", "tick_all", "copy_out"):
            return chosen is not None
        return super().check_action(action, parameters)

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()

    def action_tick(self) -> None:
        if chosen := self.list.chosen:
            self._ticked ^= {chosen.change.path}
            self.list.action_move(1)

    def action_tick_all(self) -> None:
        listed = {file.change.path for file in self.list.items if file.status != "output"}
        self._ticked = set() if listed <= self._ticked else self._ticked | listed
        self.list.refresh()

    def action_copy_out(self) -> None:
        ticked = [file.change for file in self.changes.files if file.change.path in self._ticked]
        if (source := self.changes.source) and (chosen := self.list.chosen):
            copy_out(self.app, self._services, source, ticked or [chosen.change])

    def action_read_file(self) -> None:
        if chosen := self.list.chosen:
            open_output(self.app, self._model, chosen.change.path, self.changes.source)

    def action_read_again(self) -> None:
        self.changes.read_again()

    async def action_shell(self) -> None:
        await self.app.run_action("sandbox_shell")

    def _fetch(self, query: str, limit: int) -> Sequence[SandboxFile]:
        files = self.changes.files
        return [f for f in files if has_words(f"{f.status} {f.change.path}", query)]
