"""The Files view: AGENTS.md, and each route's memory.md and skills, to read and to edit."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from b4tui.console.context.file_text import ChangedMeanwhileError, text_of
from b4tui.console.context.file_text import Content as FileContent
from b4tui.console.context.files_model import FileState
from b4tui.console.context.unsaved_edits import Edit, Edits
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.system_prompt.skills import Skill
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words, text_diff
from b4tui.core.text.quantities import size
from b4tui.ui.rendering.documents import Line, Section, TextDocument, markdown, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.external_editor import edit_text
from b4tui.ui.widgets.bar import DialogKeys
from b4tui.ui.widgets.dialogs import Dialog
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.page_view import PageView

NO_APP = "The server does not share its files. Name its app's folder with --cwd to see them."
_KEYS = (
    ("m", "save mine", "choose(True)"),
    ("t", "keep theirs", "choose(False)"),
    ("Esc", "go on editing", "cancel"),
)


class FilesView(ListWithDetail[FileState]):
    DEFAULT_CSS = """
    FilesView {
        & > ItemList { max-height: 30%; }
        & > TextArea { display: none; height: 1fr; margin: 0 1; background: $surface; }
        &.-editing > TextArea { display: block; }
        &.-editing > PageView { display: none; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e,enter", "edit", "edit", tooltip="Edit the file here, or create it"),
        Binding("o", "open_editor", "$EDITOR", tooltip="Edit the file in $EDITOR"),
        Binding("ctrl+s", "save", "save", tooltip="Save the edit"),
        Binding("d", "discard", "discard edit", tooltip="Give the edit up. History keeps it"),
        Binding("escape", "leave", "back"),
    ]
    ROW_ACTIONS = ("edit", "open_editor")

    def __init__(self, model: ConsoleModel, edits: Edits) -> None:
        super().__init__(model.services, self._matching)
        self._files = model.prompt_files
        self._edits = edits
        self._area = TextArea(compact=True, highlight_cursor_line=False)
        self._area.cursor_blink = False
        self._editing: Edit | None = None
        self._shown: object = None

    def compose(self) -> ComposeResult:
        yield from (*super().compose(), self._area)

    def enter(self) -> None:
        super().enter()
        if self._editing:
            self.screen.set_focus(self._area)

    def sync(self) -> None:
        self._edits.restore()
        if (shown := (self._files.states, set(self._edits.unsaved))) != self._shown:
            self._shown = shown
            self.rows.refresh()
            self.redraw()
            self.refresh_bindings()
        self.list.styles.height = len(self.rows.items)
        super().sync()

    def name_of(self, item: FileState) -> Hashable:
        return item.name

    def draw(self, item: FileState, width: int, styles: ThemeStyles) -> Line:
        unsaved = "  ● unsaved edit" * (item.name in self._edits.unsaved)
        limit = "" if item.is_skill else f" of {size(item.file.max_bytes)}"
        measure = size(item.size) + limit if item.version else "missing"
        return Line(
            [Segment(safe.line(item.name), styles.text), Segment(unsaved, styles.accent)],
            [
                Segment(f"! {measure}", styles.error)
                if item.over_limit or item.warning
                else Segment(measure, styles.muted)
            ],
        )

    def describe(self, item: FileState, styles: ThemeStyles) -> Sequence[Section]:
        missing = "There is no such file. Press e to write it, and the model is told what it says."
        text, about = text_of(item.content), ""
        skill = Skill.parse(item.file.path.parent.name, text, by_b4=False)
        if item.is_skill and skill.description:
            text, about = skill.body, f"{skill.name}: {skill.description}\n\n"
        return [
            paragraph(item.warning and f"! {item.warning}\n\n", styles.error),
            paragraph(item.problem if item.version else missing, styles.muted),
            paragraph(about, styles.muted),
            markdown(text),
        ]

    def when_empty(self) -> str:
        return "Reading the files…" if self._services.target.app else NO_APP

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("save", "discard"):
            return self._unsaved is not None
        if action == "leave":
            return self._editing is not None
        if action == "edit" and isinstance(self.screen.focused, TextArea):
            return False
        return super().check_action(action, parameters)

    def action_edit(self) -> None:
        if edit := self._begin():
            if safe.prose(edit.text) != edit.text:
                self.notify("It holds a secret or a control character. Press o for $EDITOR.")
                return
            self._area.load_text(edit.text)
            self._show_editor(edit)

    def action_open_editor(self) -> None:
        async def hand_over(edit: Edit) -> None:
            keep = partial(self._edits.keep, edit)
            await edit_text(self.app, edit.text, edit.state.file.path.name, keep)
            if edit.changed:
                await self._save(edit, edit.base)

        if edit := self._begin():
            self._services.spawn(hand_over(edit))

    def action_save(self) -> None:
        self.on_text_area_changed()
        if edit := self._unsaved:
            self._services.spawn(self._save(edit, edit.base))

    def action_discard(self) -> None:
        if edit := self._unsaved:
            self._edits.set_aside(edit)
            self._show_editor(None)

    def action_leave(self) -> None:
        self._show_editor(None)

    def on_item_list_moved(self) -> None:
        if self._editing:
            self._show_editor(None)

    def on_text_area_changed(self) -> None:
        if self._editing and self._area.text != self._editing.text:
            self._edits.keep(self._editing, self._area.text)
            self.sync()

    @property
    def _unsaved(self) -> Edit | None:
        return self._edits.unsaved.get(self.list.chosen.name) if self.list.chosen else None

    def _begin(self) -> Edit | None:
        return self._edits.begin(self.list.chosen) if self.list.chosen else None

    async def _save(self, edit: Edit, over: FileContent) -> None:
        def resolve(keep_mine: bool) -> None:
            if keep_mine:
                self._services.spawn(self._save(edit, theirs))
            else:
                self.action_discard()

        try:
            await self._edits.save(edit, over=over)
        except ChangedMeanwhileError as error:
            theirs, base = error.theirs, text_of(edit.base)
            diffs = (text_diff(base, text) for text in (text_of(theirs), edit.text))
            Conflict(edit.state.name, *diffs).open(resolve)
        else:
            self._show_editor(None)

    def _show_editor(self, edit: Edit | None) -> None:
        self._editing = edit
        self.set_class(edit is not None, "-editing")
        if self.region:
            self.enter()

    def _matching(self, query: str, limit: int) -> list[FileState]:
        return [s for s in self._files.states if has_words(f"{s.name} {text_of(s.content)}", query)]


class Conflict(Dialog[bool]):
    """The choice between two changes to one file. True saves the user's own."""

    AUTO_FOCUS = "PageView"
    DEFAULT_CSS = "Conflict PageView { height: 1fr; margin-bottom: 1; }"

    def __init__(self, name: str, their_diff: str, my_diff: str) -> None:
        super().__init__({key: partial(self.action_choose, key == "m") for key in "mt"})
        self._heading = f"{name} changed while you were editing it"
        self._diffs = {"Their change": their_diff, "Your change": my_diff}
        self._page, self._keys = PageView(), DialogKeys(*_KEYS)

    def compose(self) -> ComposeResult:
        self.call_after_refresh(self._page.show, self._sections)
        with self.frame(self._heading):
            yield from (self._page, self._keys)

    def on_line_view_moved(self) -> None:
        self._keys.offer(*_KEYS, *[("↓", "more", "")] * self._page.has_more)

    def action_choose(self, mine: bool) -> None:
        self.finish(mine)

    def _sections(self, styles: ThemeStyles) -> list[Section]:
        sections = [
            paragraph(
                "Whichever you choose, the other stays in History, less any secret in it.",
                styles.muted,
            )
        ]
        for title, diff in self._diffs.items():
            sections += [Section(Line()), paragraph(title, styles.accent)]
            sections.append(Section(TextDocument(diff, styles.text, "diff")))
        return sections
