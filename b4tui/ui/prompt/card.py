"""A thread's next unanswered prompt, and the keys that answer it."""

from __future__ import annotations

import time
from functools import partial
from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from b4tui.console.conversation import Conversation
from b4tui.console.wording import PromptText, word_prompt
from b4tui.core.prompts import Answer, Prompt
from b4tui.core.secrets import Secrets
from b4tui.ui.base import key_guard
from b4tui.ui.keys import PRESS_AGAIN, REPEAT_S
from b4tui.ui.prompt.layout import request_sections, rule_sections
from b4tui.ui.widgets.bar import Bar, Hint, Span, key_hints
from b4tui.ui.widgets.page_view import PageView

RULE_HINT_CHARS = 36
ROWS_LEFT_TO_THE_REST = 13


class _Request(PageView, can_focus=False):
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, self.rows_needed(width, max(viewport.height - ROWS_LEFT_TO_THE_REST, 3)))


class PromptCard(Widget, can_focus=True):
    """It never takes the focus, and is hidden while nothing waits."""

    DEFAULT_CSS = """
    PromptCard {
        display: none;
        height: auto;
        padding: 0 1;
        border: round $warning 60%;
        border-title-color: $text-warning;
        border-title-style: bold;
        border-subtitle-color: $text-warning;
        &:focus { border: heavy $warning; }
        & > _Request { height: auto; }
        & > Bar { margin-top: 1; padding: 0; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer('y')", tooltip="Allow this once", show=False),
        Binding("a", "answer('a')", tooltip="Show the rule that would always allow it", show=False),
        Binding("enter", "answer('enter')", tooltip="Save the rule shown, and allow", show=False),
        Binding("n", "answer('n')", tooltip="Deny", show=False),
        Binding("backspace", "take_back", tooltip="Take back the last staged answer", show=False),
        Binding("escape", "back", show=False),
        Binding("up", "scroll_request(-1)", show=False),
        Binding("down", "scroll_request(1)", show=False),
        Binding("pageup", "scroll_request(-10)", show=False),
        Binding("pagedown", "scroll_request(10)", show=False),
    ]

    class Left(Message):
        """It had the focus, and has no more use for it."""

    def __init__(self, secrets: Secrets) -> None:
        super().__init__()
        self._secrets = secrets
        self._request = _Request()
        self._keys = Bar()
        self._conversation: Conversation | None = None
        self._prompt: Prompt | None = None
        self._text: PromptText | None = None
        self._showing_rule = False
        self._ignored_key = False
        self._shown_at = 0.0

    def compose(self) -> ComposeResult:
        yield from (self._request, self._keys)

    def show(self, conversation: Conversation | None) -> None:
        idle = conversation is not None and not conversation.busy
        prompt = conversation.ballot.next_prompt if conversation and idle else None
        if (conversation, prompt) == (self._conversation, self._prompt):
            return
        # The focus may pass to the same batch's next prompt, but to no other.
        if self.has_focus and (prompt is None or conversation is not self._conversation):
            self.post_message(self.Left())
        self._conversation, self._prompt, self._text = conversation, prompt, None
        if conversation and prompt:
            self._text = word_prompt(prompt, conversation.transcript.calls, self._secrets)
        self.display = prompt is not None
        self._turn_to(rule=False)

    def action_answer(self, key: str) -> None:
        key_guard(self).decide(
            self, key, self._shown_at, partial(self._judged, key, self._shown_at)
        )

    def action_click_answer(self, key: str) -> None:
        """The second click of a pair must not land on whatever came up after the first."""
        self.focus()
        self._judged(key, self._shown_at, time.monotonic() - self._shown_at > REPEAT_S)

    def action_take_back(self) -> None:
        if self._conversation is not None:
            self._conversation.ballot.take_back()
            self.show(self._conversation)

    def action_back(self) -> None:
        if self._showing_rule:
            self._turn_to(rule=False)
        else:
            self.post_message(self.Left())

    def action_scroll_request(self, rows: int) -> None:
        self._request.scroll_rows(rows)

    def on_focus(self) -> None:
        self._show_keys()

    def on_blur(self) -> None:
        self._ignored_key = False
        self._show_keys()

    def on_line_view_moved(self) -> None:
        self.border_subtitle = "↓ more below" if self._request.has_more else ""

    def _judged(self, key: str, shown_at: float, meant: bool) -> None:
        answers = {"enter": "always"} if self._showing_rule else {"y": "once", "n": "deny"}
        if self._conversation is None or self._prompt is None or shown_at != self._shown_at:
            return
        if not meant:
            self._ignored_key = True
            self._show_keys()
        elif key in answers:
            self._conversation.answer(self._prompt, cast(Answer, answers[key]))
            self.show(self._conversation)
        elif key == "a" and self._prompt.rules:
            self._turn_to(rule=True)

    def _turn_to(self, *, rule: bool) -> None:
        self._showing_rule, self._ignored_key, self._shown_at = rule, False, time.monotonic()
        if self._text is not None and self._conversation is not None:
            ballot = self._conversation.ballot
            place = f" · {len(ballot.staged) + 1} of {len(ballot.prompts)}"
            title = "Save this rule?" if rule else self._text.title
            self.border_title = Content(title + (place if len(ballot.prompts) > 1 else ""))
            self._request.show(partial(rule_sections if rule else request_sections, self._text))
            self._request.refresh(layout=True)
            self._show_keys()

    def _show_keys(self) -> None:
        lead: list[Span] = (
            [] if self.has_focus else [("Tab", "bold"), (", then:  ", "$foreground-muted")]
        )
        self._keys.show(
            [*lead, *key_hints(*self._hints())],
            [(PRESS_AGAIN, "bold $text-warning")] if self._ignored_key else [],
        )

    def _hints(self) -> list[Hint]:
        def hint(key: str, label: str) -> Hint:
            return key, label, f"click_answer('{key.lower()}')"

        if self._showing_rule:
            return [hint("Enter", "save and allow"), ("Esc", "back", "back")]
        hints = [hint("y", "once"), hint("n", "deny")]
        if self._text and self._text.rules:
            rules = ", ".join(f'"{rule.pattern}"' for rule in self._text.rules)
            fits = len(rules) <= RULE_HINT_CHARS
            hints.insert(1, hint("a", f"always {rules}" if fits else "always…"))
        if self.has_focus and self._conversation and self._conversation.ballot.staged:
            hints.append(("⌫", "back", "take_back"))
        return hints
