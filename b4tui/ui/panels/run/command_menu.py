"""The list of commands that shows above the composer while one is typed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from b4tui.ui.shell.actions import BoundAction
from b4tui.ui.shell.help import action_choice
from b4tui.ui.widgets.picker import ChoiceList

MOST_ROWS = 8
TAKE_A_WORD = ("/route", "/model", "/export")
"""The commands that take a word, which fills in their dialog."""

_COMMAND = re.compile(r"(?P<name>/[\w-]*)(?P<gap> +(?P<word>\S*) *)?")


class CommandMenu(ChoiceList[BoundAction]):
    """Enter runs a command exactly when this list shows. Any other text is a message."""

    # Docked, so that in a low window it cuts off what is above it and never the composer.
    DEFAULT_CSS = """
    CommandMenu { display: none; dock: bottom; padding-left: 1; background: $surface; }
    """

    def __init__(
        self,
        actions: Callable[[], Sequence[BoundAction]],
        useful_actions: Callable[[], Sequence[BoundAction]],
        clear_composer: Callable[[], None],
    ) -> None:
        super().__init__()
        self._actions = actions
        self._useful_actions = useful_actions
        self._clear_composer = clear_composer
        self._word = ""
        self.could_be_command = False
        """Whether the text is a command or one word, such as a command that is misspelt."""

    @property
    def completion(self) -> str:
        """The chosen command, as the composer would have it."""
        command = self.choices[self.cursor].value.command
        return f"{command} {self._word}" if command in TAKE_A_WORD else command

    def follow(self, text: str) -> None:
        typed = _COMMAND.fullmatch(text)
        self._word = (typed and typed["word"]) or ""
        matches = self._matches(typed["name"].lower(), whole=bool(typed["gap"])) if typed else []
        self.could_be_command = bool(matches or (typed and not typed["gap"]))
        self.show(
            [
                action_choice(a) if a.works_now else replace(action_choice(a), note="not now")
                for a in matches
            ]
        )
        self.styles.height = min(len(matches), MOST_ROWS)
        self.display = bool(matches)
        self._sit_on_composer()
        self.call_after_refresh(self._sit_on_composer)  # The text may have begun a new row.

    async def run_chosen(self) -> None:
        action, word = self.choices[self.cursor].value, self._word
        if action.works_now:
            self._clear_composer()
            await action.run(word)
        else:
            advice = "To send it as a message, press Esc and then Enter."
            self.notify(f"{action.command} has nothing to act on now. {advice}", severity="warning")

    async def on_row_list_clicked(self) -> None:
        if self.choices:
            await self.run_chosen()

    def _sit_on_composer(self) -> None:
        self.styles.margin = 0, 0, self.screen.query_one("#writing").outer_size.height, 0

    def _matches(self, name: str, *, whole: bool) -> list[BoundAction]:
        """The command of this name, even if it would not work, then the useful that begin so."""
        exact = [action for action in self._actions() if action.command == name]
        if whole:
            return exact if name in TAKE_A_WORD or not self._word else []
        longer = (a for a in self._useful_actions() if a.command.startswith(name))
        return exact + [action for action in longer if action not in exact]
