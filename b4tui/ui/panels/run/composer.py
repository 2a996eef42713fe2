"""The composer, the text box where a message is written."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea

from b4tui.console.threads.mentions import mention_ending

if TYPE_CHECKING:
    from b4tui.ui.panels.run.command_menu import CommandMenu


class Composer(TextArea):
    """Up goes back through what was sent; down, from an empty box, through the suggestions.

    After an `@`, the rest of a path shows faintly. Tab takes it, and up and down show others.
    A `/` typed into the empty box starts a command. Pasted or recalled text is never one.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "run_command", "run"),
        Binding("tab", "complete_command", "complete"),
        Binding("escape", "leave_command", "write as a message"),
        Binding("enter", "send", tooltip="Send the message", show=False),
        Binding("ctrl+j,shift+enter", "new_line", tooltip="Add a line", show=False),
        Binding("tab", "complete", tooltip="Complete the @path of a file to attach", show=False),
        Binding("ctrl+underscore", "undo", tooltip="Undo typing", show=False),
        Binding("up", "cursor_up", tooltip="Recall an earlier message", show=False),
        Binding("down", "cursor_down", tooltip="Take a suggested message", show=False),
    ]

    @dataclass
    class Submitted(Message):
        text: str

    def __init__(
        self,
        history: Sequence[str],
        complete: Callable[[str], list[str]] = lambda _: [],
        command_menu: Callable[[], CommandMenu] | None = None,
    ) -> None:
        """`complete` gives what could follow the start of a path, and may block."""
        self._command_menu = command_menu
        self._menu: CommandMenu | None = None
        """Set from a typed `/` until the text can no longer be a command."""
        self._complete = complete
        self._endings: list[str] = []
        self._endings_for: str | None = None
        """The start of a path that `_endings` complete."""
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self.suggestions: Sequence[str] = ()
        self._sent = history
        self._step = 0
        """Which text shows: below zero an earlier message, above zero a suggestion."""
        self._left_as: dict[int, str] = {}
        """The text at each step that has been visited, edits included."""

    @property
    def set_aside(self) -> str:
        """The user's own text, while a recalled one is shown in its place."""
        return self._left_as[0] if self._step else ""

    def put(self, text: str) -> None:
        self._step, self._left_as = 0, {}
        self._display(text)

    async def on_key(self, event: events.Key) -> None:
        # A text area takes these keys before any binding sees them.
        if event.key == "enter":
            event.stop().prevent_default()
            if self._shown_menu:
                await self.action_run_command()
            else:
                self.action_send()
        elif event.character == "/" and not self.text and self._command_menu:
            self._menu = self._command_menu()

    def on_blur(self) -> None:
        if self.screen.focused is not self and self.app.app_focus:
            self.action_leave_command()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action.endswith("_command"):
            return self._shown_menu is not None
        if action == "complete" and self._menu and self._menu.could_be_command:
            return True
        if action == "complete":
            # Even with nothing to offer yet, or a quick Tab would take the typing to a prompt.
            return self._mention is not None
        # These keys then reach the panel, which scrolls the transcript with them.
        return action not in ("cursor_page_up", "cursor_page_down")

    def update_suggestion(self) -> None:
        """Called after each edit."""
        self._forget_endings()
        if self._menu and self.text.startswith("/"):
            self._menu.follow(self.text)
            self.refresh_bindings()
        else:
            self.action_leave_command()
        if self.is_mounted and "@" in self.text:
            self.call_later(self._look_up, take=False)

    def on_text_area_selection_changed(self) -> None:
        if self._endings_for != self._mention:
            self._forget_endings()

    def action_complete(self) -> None:
        if self._endings_for == self._mention:
            self.insert(self.suggestion)
        else:
            self._look_up(take=True)

    async def action_run_command(self) -> None:
        if menu := self._shown_menu:
            await menu.run_chosen()

    def action_complete_command(self) -> None:
        if menu := self._shown_menu:
            self.replace(menu.completion, (0, 0), self.document.end)
            self.move_cursor(self.document.end)

    def action_leave_command(self) -> None:
        if self._menu:
            self._menu.follow("")
            self._menu = None
            self.refresh_bindings()

    def action_send(self) -> None:
        self.post_message(self.Submitted(self.text))

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    def action_cursor_up(self, select: bool = False) -> None:
        if self._next_completion(-1):
            return
        at_top = self.navigator.is_first_wrapped_line(self.cursor_location)
        if select or not (at_top and self._recall(-1)):
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self._next_completion(1):
            return
        at_bottom = self.navigator.is_last_wrapped_line(self.cursor_location)
        if select or not (at_bottom and self._recall(1)):
            super().action_cursor_down(select)

    @property
    def _shown_menu(self) -> CommandMenu | None:
        return self._menu if self._menu and self._menu.choices else None

    @property
    def _mention(self) -> str | None:
        """The path that is being typed at the cursor."""
        row, column = self.cursor_location
        line = self.document.get_line(row)
        is_at_end = self.selection.is_empty and not line[column : column + 1].strip()
        return mention_ending(line[:column]) if is_at_end else None

    def _look_up(self, *, take: bool) -> None:
        async def look_up(typed: str) -> None:
            endings = await asyncio.to_thread(self._complete, typed)
            if self._mention == typed:
                self._endings, self._endings_for = endings, typed
                self.suggestion = "".join(endings[:1])
                if take:
                    self.insert(self.suggestion)

        if (typed := self._mention) is not None:
            self.run_worker(look_up(typed), group="completion")

    def _forget_endings(self) -> None:
        self._endings, self._endings_for, self.suggestion = [], None, ""

    def _next_completion(self, direction: int) -> bool:
        if menu := self._shown_menu:
            menu.action_jump(menu.cursor + direction)
            return True
        # In a recalled message, these keys go on through the history.
        if len(self._endings) < 2 or self._step:
            return False
        self._endings = self._endings[direction:] + self._endings[:direction]
        self.suggestion = self._endings[0]
        return True

    def _recall(self, direction: int) -> bool:
        self._left_as[self._step] = self.text
        step = self._step + direction
        if not -len(self._sent) <= step <= (0 if self._left_as[0] else len(self.suggestions)):
            return False
        self._step = step
        self._display(self._text_at(step))
        return True

    def _text_at(self, step: int) -> str:
        if step in self._left_as:
            return self._left_as[step]
        return self._sent[step] if step < 0 else "".join(self.suggestions[step - 1 : step])

    def _display(self, text: str) -> None:
        self.action_leave_command()
        self.load_text(text)
        self.move_cursor(self.document.end)
