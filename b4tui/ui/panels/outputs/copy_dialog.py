"""Copying files out of a sandbox: where to, what that would replace, and the protected paths."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.style import Style
from textual.app import App, ComposeResult

from b4tui.console.sandbox.copy_out import CopyPlan, plan_copy, usual_folder, word_failures
from b4tui.console.sandbox.file_sources import FileSource
from b4tui.console.session.services import Services
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.protocol.sandboxes import FileChange
from b4tui.ui.rendering.documents import Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import AnswerBar, key_hints
from b4tui.ui.widgets.dialogs import Ask, Dialog
from b4tui.ui.widgets.page_view import PageView

QUICK_FILES = 100
"""Each file takes a request, so reading more than these is a wait that needs a word."""
_ASK_NOTE = "Each file keeps its path below this folder. You see what it would replace first."


class CopyReview(Dialog[bool]):
    """A plan's ordinary copies, or else its protected ones, each with what it would change."""

    AUTO_FOCUS = "PageView"
    DEFAULT_CSS = """
    CopyReview PageView { height: 1fr; }
    CopyReview Bar { margin-top: 1; padding: 0; }
    """
    # Not a default style, which the app's own for a dialog would beat.
    CSS = "CopyReview .dialog { width: 110; height: 92%; padding: 0 1; }"

    def __init__(self, plan: CopyPlan, *, protected: bool) -> None:
        self._copies = [copy for copy in plan.copies if bool(copy.protected) == protected]
        # Another key than the first question's, so that pressing that twice cannot answer both.
        self._key = "p" if protected else "y"
        super().__init__({self._key: self.action_yes, "n": self.action_cancel})
        self._plan, self._protected = plan, protected
        self._page, self._keys = PageView(), AnswerBar()

    def compose(self) -> ComposeResult:
        files = count(len(self._copies), "protected path" if self._protected else "file")
        with self.frame(f"Write {files} on this machine?" if self._copies else "Nothing to copy"):
            yield from (self._page, self._keys)

    def on_mount(self) -> None:
        self._page.show(lambda styles: list(self._sections(styles)))
        self.on_line_view_moved()

    def on_line_view_moved(self) -> None:
        yes = [(self._key, "write", "yes")] if self._copies else []
        more = [("↓ more below", "$text-warning")] if self._page.has_more else []
        self._keys.show(key_hints(*yes, ("n", "cancel" if yes else "close", "cancel")), more)

    def action_yes(self) -> None:
        self.finish(True)

    def _sections(self, styles: ThemeStyles) -> Iterator[Section]:
        def row(path: str, words: str, style: Style) -> Section:
            return paragraph(safe.revealed_line(f"{path}: {words}"), style)

        gap = paragraph(" ", styles.text)
        yield from (paragraph(safe.revealed_line(f"In {self._plan.folder}"), styles.muted), gap)
        yield paragraph(self._plan.warning and f"! {self._plan.warning}", styles.warning)
        for copy in self._copies:
            style = styles.text if copy.replaced is None else styles.warning
            yield row(copy.path, copy.effect, style)
            yield paragraph(copy.protected and f"! This is {copy.protected}.", styles.error)
        if not (self._protected and len(self._copies) < len(self._plan.copies)):
            for each in self._plan.left_out:
                yield row(each.path, f"left out. {each.reason}.", styles.muted)
        for copy in () if self._protected else self._plan.copies:
            if copy.protected:
                yield row(copy.path, "protected, so it is asked about next.", styles.muted)
        for copy in self._copies:
            yield from (gap, paragraph(copy.path, styles.text + Style(bold=True)))
            if copy.diff is None:
                yield paragraph("It is not text, or is too long for a diff.", styles.muted)
            else:
                yield Section(TextDocument(safe.revealed(copy.diff), styles.text, "diff"))


def copy_out(
    app: App[None], services: Services, source: FileSource, changes: Sequence[FileChange]
) -> None:
    """Ask for a folder, show the plan, and write what the user agrees to."""

    async def review(folder: Path) -> None:
        if len(changes) > QUICK_FILES:
            app.notify(f"Reading {count(len(changes), 'file')}. The review opens next.")
        plan = await plan_copy(services, source, changes, folder)
        ask(plan, protected=bool(plan.copies) and all(copy.protected for copy in plan.copies))

    def ask(plan: CopyPlan, *, protected: bool) -> None:
        CopyReview(plan, protected=protected).open(lambda _: services.spawn(write(plan, protected)))

    async def write(plan: CopyPlan, protected: bool) -> None:
        written, failed = await asyncio.to_thread(plan.write, protected=protected)
        if written:
            app.notify(f"Copied {count(len(written), 'file')} to {plan.folder}.")
        if failed:
            app.notify(word_failures(failed), severity="error", timeout=15)
        if not protected and any(copy.protected for copy in plan.copies):
            ask(plan, protected=True)

    def named(fields: dict[str, str]) -> None:
        if fields["Folder"]:
            services.spawn(review(Path(os.path.expanduser(fields["Folder"]))))  # noqa: PTH111

    title = f"Copy {count(len(changes), 'file')} out of the sandbox"
    Ask(title, {"Folder": str(usual_folder(services, changes))}, _ASK_NOTE).open(named)
