"""What can be done with the thread on screen, besides writing to it.

Each action imports its screen when it is first used, so that start-up waits for none of them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.binding import Binding, BindingType

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.console.transcript.blocks import Block, tool_calls
from b4tui.core.errors import B4Error
from b4tui.core.storage.files import write_new
from b4tui.core.text import safe
from b4tui.core.text.quantities import age
from b4tui.core.threads.fork_origin import ForkOrigin
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.panels.run.transcript_view import TranscriptView
from b4tui.ui.widgets.reading_screen import ReadingScreen
from b4tui.ui.widgets.view import Box

if TYPE_CHECKING:
    from b4tui.ui.panels.run.finder import Finder


class ThreadTools(Box):
    BINDINGS: ClassVar[list[BindingType]] = [
        # Priority, because a text area has its own use for these two.
        Binding(
            "ctrl+y", "retry", "retry", tooltip="Retry in a new thread", priority=True, id="retry"
        ),
        Binding(
            "ctrl+f", "find", "find", tooltip="Search this thread, or all", priority=True, id="find"
        ),
        Binding(
            "alt+i", "inspect", "inspect", tooltip="Inspect calls, times and state", id="inspect"
        ),
        Binding("alt+r", "go_back", tooltip="Edit or regenerate a turn, in a fork", id="fork"),
        Binding("alt+m", "change_model", tooltip="Try another model, in a fork", id="model"),
        Binding("r", "go_back_here", "go back", tooltip="Fork at the chosen turn or node"),
        Binding("ctrl+s", "open_output", tooltip="Read an offloaded output", id="offloaded"),
        Binding("alt+c", "compare", tooltip="Compare with another thread", id="compare"),
        Binding("alt+e", "export", tooltip="Export as Markdown or JSON", id="export"),
        Binding("alt+v", "save_eval", tooltip="Save the thread as an eval", id="save-eval"),
        Binding("alt+u", "copy_curl", tooltip="Copy the last request as curl", id="curl"),
    ]

    def __init__(
        self, model: ConsoleModel, transcript: TranscriptView, settle: Callable[[], None]
    ) -> None:
        """`settle` shows the current thread, and returns to the composer."""
        super().__init__()
        self._model = model
        self._threads = model.threads
        self._transcript = transcript
        self._settle = settle
        self._finder: Finder | None = None

    @property
    def _chosen(self) -> Block | None:
        return self._transcript.chosen if self._transcript.has_focus else None

    def on_mount(self) -> None:
        self._threads.retried.connect(self._on_retried)

    def on_unmount(self) -> None:
        self._threads.retried.disconnect(self._on_retried)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        conversation = self._threads.current
        if action == "go_back_here" and not self._transcript.has_focus:
            return False
        if action == "change_model":
            route = conversation.route
            return bool(conversation.transcript.turns and route and route.kind == "agent")
        if action == "open_output":
            return bool(conversation.transcript.blocks)
        if action == "find":
            return bool(conversation.transcript.blocks or self._threads.entries)
        if action in ("retry", "copy_curl", "go_back", "go_back_here"):
            return bool(conversation.transcript.turns)
        needs_thread = action in ("inspect", "compare", "export", "save_eval")
        return not needs_thread or conversation.thread_id is not None

    def action_retry(self, note: str = "") -> None:
        from b4tui.ui.panels.run.retry import RetryDialog

        def send(messages: list[str]) -> None:
            try:
                self._threads.retry(messages)
            except B4Error as error:
                self._model.services.failed.emit(error)
            self._settle()

        messages = [turn.text for turn in self._threads.current.transcript.turns]
        RetryDialog(messages, note).open(send)

    def action_go_back(self) -> None:
        """Fork at the chosen block, or else at the latest turn."""
        from b4tui.ui.panels.run.go_back import GoBack

        GoBack(self._model, self._settle, self.action_retry).start(self._chosen)

    action_go_back_here = action_go_back

    def action_change_model(self, model: str = "") -> None:
        from b4tui.ui.panels.run.go_back import GoBack

        GoBack(self._model, self._settle, self.action_retry).start(self._chosen, model)

    def action_find(self) -> None:
        from b4tui.ui.panels.run.finder import Finder

        if self._finder is None:
            self._finder = Finder(self._model, self._transcript)
            self.mount(self._finder, before=1)
        self.screen.set_focus(self._finder.field)

    def follow_thread(self) -> None:
        """Search again, now that another thread is on screen."""
        if self._finder is not None:
            self._finder.search()

    def on_finder_closed(self) -> None:
        self._settle()
        self.query("Finder").remove()
        self._finder = None

    def action_open_output(self) -> None:
        """Open the chosen block's offloaded output, or else the thread's latest."""
        from b4tui.ui.panels.outputs.viewer import open_output

        chosen = self._chosen
        inside = [c.offload.path for c in tool_calls([chosen] if chosen else []) if c.offload]
        if paths := inside or self._threads.current.transcript.offloads:
            open_output(self.app, self._model, paths[-1])
        else:
            self.notify("No output of this thread was offloaded.", timeout=3)

    def action_inspect(self) -> None:
        from b4tui.ui.panels.inspect.inspector import Inspector

        conversation = self._threads.current
        title = f"Inspect · {conversation.title}"
        inspector = Inspector(self._model, conversation, self._chosen)
        self.app.push_screen(ReadingScreen(title, inspector))

    def action_compare(self) -> None:
        from b4tui.ui.widgets.picker import Choice, Picker

        current = self._threads.current
        if origin := self._threads.origin_of(current):
            self._compare_with(origin.thread_id, origin)
            return
        if current.retry_of:
            self._compare_with(current.retry_of)
            return
        choices = [
            Choice(e.thread.thread_id, "", e.title or e.thread.thread_id, age(e.thread.updated_at))
            for e in self._threads.entries
            if e.thread.thread_id != current.thread_id
        ]
        if choices:
            Picker("Compare with", choices).open(self._compare_with)
        else:
            self.notify(
                with_user_keys("There is no other thread. Ctrl+Y retries this one."), timeout=3
            )

    def action_export(self, name: str = "") -> None:
        from b4tui.console.threads.whole_thread import read_thread
        from b4tui.ui.widgets.dialogs import ask_file

        services, thread_id = self._model.services, self._threads.current.thread_id or ""

        async def export(file: Path) -> None:
            thread = await read_thread(services, thread_id)
            text = await asyncio.to_thread(thread.text, as_json=file.suffix.lower() == ".json")
            await asyncio.to_thread(write_new, file, f"{text}\n")
            self.notify(f"Wrote {file}.")

        # Not in the app, where a new file would restart `b4 dev`.
        name = name or f"~/{Path(safe.line(thread_id)).name}.md"
        note = "A name that ends in .json gives JSON."
        ask_file("Export the thread", name, lambda file: services.spawn(export(file)), note)

    def action_save_eval(self) -> None:
        from b4tui.ui.panels.evals.save_dialog import SaveEvalDialog

        self.app.push_screen(SaveEvalDialog(self._model, self._threads.current))

    def action_copy_curl(self) -> None:
        from b4tui.console.threads.curl import as_curl

        self.app.copy_to_clipboard(as_curl(self._model.services, self._threads.current))

    def _compare_with(self, thread_id: str, origin: ForkOrigin | None = None) -> None:
        from b4tui.console.threads.comparison import compare_threads
        from b4tui.ui.panels.inspect.compare import CompareView

        other = self._threads.conversation(thread_id)
        read = partial(compare_threads, other, self._threads.current, origin)
        view = CompareView(self._model.services, read)
        self.app.push_screen(ReadingScreen("Compare", view))

    def _on_retried(self, again: Conversation) -> None:
        """Compare a finished retry or fork with its origin, unless the user has gone on."""
        in_sight = (
            again is self._threads.current and self.screen.is_active and self.has_focus_within
        )
        if in_sight and not again.draft:
            self.action_compare()
