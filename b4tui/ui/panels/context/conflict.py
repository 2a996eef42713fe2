"""Two changes to one file, and the choice between them."""

from __future__ import annotations

from functools import partial

from textual.app import ComposeResult
from textual.content import Content

from b4tui.ui.rendering.documents import Line, Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import LiveText, key_hints
from b4tui.ui.widgets.dialogs import Dialog
from b4tui.ui.widgets.page_view import PageView

_KEYS = key_hints(
    ("m", "save mine", "choose(True)"),
    ("t", "keep theirs", "choose(False)"),
    ("Esc", "go on editing", "cancel"),
)


class Conflict(Dialog[bool]):
    """True to save the user's own."""

    AUTO_FOCUS = "PageView"
    DEFAULT_CSS = """
    Conflict .dialog { width: 100; height: 80%; border: round $warning; }
    Conflict PageView { height: 1fr; margin-bottom: 1; }
    """

    def __init__(self, name: str, their_diff: str, my_diff: str) -> None:
        super().__init__({key: partial(self.action_choose, key == "m") for key in "mt"})
        self._heading = f"{name} changed while you were editing it"
        self._diffs = {"Their change": their_diff, "Your change": my_diff}

    def compose(self) -> ComposeResult:
        page, hint = PageView(), LiveText()
        self.call_after_refresh(page.show, self._sections)
        hint.show(Content.assemble(*_KEYS))
        with self.frame(self._heading):
            yield from (page, hint)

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
