"""The card that shows one approval request, and the keys that answer it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget

from b4tui.console.approvals.request_wording import (
    NOT_CONFINED,
    SERVER_SAVES,
    UNANSWERABLE,
    ProposalText,
    RequestText,
    offered_keys,
    word_overruling,
    word_proposal,
)
from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import Answer, ApprovalRequest
from b4tui.core.approvals.rule_widening import propose
from b4tui.core.errors import B4Error
from b4tui.core.permissions.rules import Entry
from b4tui.core.text import safe
from b4tui.ui.rendering.documents import Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import KEY_GAP, AnswerBar, Hint, Span, key_hints
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, REPEAT_S, key_guard
from b4tui.ui.widgets.page_view import PageView

if TYPE_CHECKING:
    from b4tui.console.schema_form import SchemaForm

NO_LONGER_WAITS = "This prompt no longer waits. Copy what you want to keep, then press Esc."
LOADING = "The thread is loading. Try again in a moment."
RULE_HINT_CHARS = 36
# The room that the keys other than `a` need on the card's last row.
OTHER_HINTS_CHARS = 62
QUESTION_CHARS = 400
# About what it takes to send the last answer. Frames drawn meanwhile would hold it up.
SENDING_S = 0.015
ROWS_LEFT_TO_THE_REST = 13


class _Page(PageView, can_focus=False):
    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, self.rows_needed(width, max(viewport.height - ROWS_LEFT_TO_THE_REST, 3)))


class ApprovalCard(Widget, can_focus=True):
    """The approval card. It never takes the focus itself, so that no stray key answers it."""

    DEFAULT_CSS = """
    ApprovalCard {
        display: none;
        height: auto;
        padding: 0 1;
        border: round $warning 60%;
        border-title-color: $text-warning;
        border-title-style: bold;
        border-subtitle-color: $text-warning;
        &:focus { border: heavy $warning; }
        & > _Page { height: auto; }
        & > Bar { margin-top: 1; padding: 0; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "answer('y')", tooltip="Allow this once, or answer it", show=False),
        Binding("a", "answer('a')", tooltip="Show the rule that would always allow it", show=False),
        Binding("enter", "answer('enter')", tooltip="Save the rule shown, and allow", show=False),
        Binding("right", "widen(1)", tooltip="Widen the rule shown", show=False),
        Binding("left", "widen(-1)", tooltip="Narrow the rule shown", show=False),
        Binding("e", "answer_edited", tooltip="Edit the arguments, or the rule shown", show=False),
        Binding("n", "answer('n')", tooltip="Deny", show=False),
        Binding("r", "answer('r')", tooltip="Deny, and tell the model why", show=False),
        Binding("backspace", "take_back", tooltip="Take back the last staged answer", show=False),
        Binding("escape", "back", show=False),
        Binding("up", "scroll_request(-1)", show=False),
        Binding("down", "scroll_request(1)", show=False),
        Binding("pageup", "scroll_request(-10)", show=False),
        Binding("pagedown", "scroll_request(10)", show=False),
    ]

    class Left(Message):
        """The card gives up the focus."""

    def __init__(self, model: ConsoleModel, on_answer: Callable[[], None]) -> None:
        """`on_answer` shows the next request, before a frame or another key can come between."""
        super().__init__()
        self._on_answer = on_answer
        self._model = model
        self._page = _Page()
        self._keys = AnswerBar()
        self._conversation: Conversation | None = None
        self._request: ApprovalRequest | None = None
        self._expected: ApprovalRequest | None = None
        self._proposal: ProposalText | None = None
        """What Enter would save, while that is shown in place of the request."""
        self._step = 0
        """The index of the proposal shown, or of the one that it was edited from."""
        self._ignored_key = False
        self._shown_at = 0.0

    def compose(self) -> ComposeResult:
        yield from (self._page, self._keys)

    def expect(self, request: ApprovalRequest) -> None:
        """Keep the focus when this request is shown. Any other one makes the card give it up."""
        self._expected = request

    def show(self, conversation: Conversation | None, request: ApprovalRequest | None) -> None:
        if (
            conversation is None
            or conversation.busy
            or request not in conversation.staged_answers.requests
        ):
            request = None
        if (conversation, request) == (self._conversation, self._request):
            return
        awaited = conversation is not None and conversation.activity == "loading"
        if self.has_focus and not (self._expected and (awaited or request == self._expected)):
            self.post_message(self.Left())
        self._expected = self._expected if awaited else None
        self._conversation, self._request = conversation, request
        self.display = request is not None or self._expected is not None
        self._turn_to(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "take_back":
            return bool(self._conversation and self._conversation.staged_answers.staged)
        # With no rule shown, the arrows are left to the panel.
        return action != "widen" or self._proposal is not None

    def action_answer(self, key: str) -> None:
        judged = partial(self._judged, key, self._shown_at)
        key_guard(self).decide(self, key, self._shown_at, judged)

    def action_click_answer(self, key: str) -> None:
        """Answer by mouse. A double click's second half must not answer the next request."""
        self.focus()
        self._judged(key, self._shown_at, time.monotonic() - self._shown_at > REPEAT_S)

    def action_widen(self, steps: int) -> None:
        if 0 <= self._step + steps < len(self._proposals):
            self._step += steps
            self._turn_to(self._proposals[self._step])

    def action_answer_edited(self) -> None:
        if self._proposal is None:
            self.action_answer("e")
        else:
            self.action_edit_rules()

    def action_edit_rules(self) -> None:
        from b4tui.ui.panels.rules.rule_editor import RuleEditor

        def take(entries: list[Entry] | None) -> None:
            if entries is not None and self._request and shown_at == self._shown_at:
                rules = tuple(entry.rule for entry in entries)
                edited = propose(self._request, rules, self._model.rules.dialect)
                self._turn_to(word_proposal(edited))

        shown_at = self._shown_at
        if self._proposal and self._model.rules.console_saves:
            entries = [Entry("allow", rule.key, rule.pattern) for rule in self._proposal.rules]
            editor = RuleEditor(self._model, "Edit the rule", entries, for_prompt=True)
            self.app.push_screen(editor, take)

    def action_take_back(self) -> None:
        if self._conversation is not None and self._conversation.staged_answers.staged:
            self._conversation.take_back_answer()
            self._move_on()

    def action_back(self) -> None:
        if self._proposal is None:
            self.post_message(self.Left())
        else:
            self._turn_to(None)

    def action_scroll_request(self, rows: int) -> None:
        self._page.scroll_rows(rows)

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self._ignored_key = False
        self._show_keys()

    def on_click_ignored(self) -> None:
        self._ignored_key = True
        self._show_keys()

    def on_resize(self) -> None:
        self._show_keys()

    def on_line_view_moved(self) -> None:
        self.border_subtitle = "↓ more below" if self._page.has_more else ""

    def _judged(self, key: str, shown_at: float, meant: bool) -> None:
        if self._request is None or not self._request.answerable or shown_at != self._shown_at:
            return
        if not meant:
            self._ignored_key = True
            self._show_keys()
        elif self._proposal is not None:
            if key == "enter":
                self._save(self._proposal, shown_at)
        elif key in self._offered:
            self._act_on(key, self._request, shown_at)

    def _act_on(self, key: str, request: ApprovalRequest, shown_at: float) -> None:
        if key == "a":
            self._step = 0
            self._turn_to(self._proposals[0])
        elif key in ("r", "e") or (key == "y" and request.takes_value):
            self._open_form(key, request)
        else:
            self._answer("once" if key == "y" else "deny", shown_at)

    def _open_form(self, key: str, request: ApprovalRequest) -> None:
        from b4tui.console.approvals import answer_forms as forms

        if key == "r":
            form, note = forms.reason_form(), forms.reason_note(request)
            self._fill("Deny with a reason", form, note, "deny", forms.denial)
        elif key == "e":
            form, edited = forms.arguments_form(request), partial(forms.edited, request)
            warning = NOT_CONFINED if request.confined is False else ""
            route = self._conversation.route if self._conversation else None
            note = f"{warning} {forms.edit_note(route)}".lstrip()
            self._fill("Edit the arguments", form, note, "allow", edited, enter_submits=False)
        else:
            question = safe.revealed_line(request.summary, QUESTION_CHARS)
            note = question if request.value_schema else f"{question}\n\n{forms.ANY_VALUE}"
            form = forms.value_form(request)
            self._fill("Answer", form, note, "answer", lambda v: FullAnswer("once", value=v))

    def _fill(
        self,
        title: str,
        form: SchemaForm,
        note: str,
        verb: str,
        answer_of: Callable[[Any], FullAnswer],
        *,
        enter_submits: bool = True,
    ) -> None:
        """Answer through a form. It answers the request shown now, whatever is shown by then."""
        from b4tui.ui.widgets.form_dialog import Filled, FormDialog

        conversation, request = self._conversation, self._request
        assert conversation is not None
        assert request is not None
        self._ignored_key = False
        self._show_keys()

        async def still_waits(_: Any) -> None:
            if conversation.activity == "loading":
                raise B4Error(LOADING)
            if conversation.busy or request not in conversation.staged_answers.requests:
                raise B4Error(NO_LONGER_WAITS)

        def answer(filled: Filled) -> None:
            conversation.answer(request, answer_of(filled.value))
            self._move_on()

        FormDialog(
            title, form, note=note, verb=verb, check=still_waits, enter_submits=enter_submits
        ).open(answer)

    def _save(self, proposal: ProposalText, shown_at: float) -> None:
        from b4tui.ui.widgets.dialogs import Confirm

        def save(confirmed: bool | None) -> None:
            if confirmed:
                self._answer("always", shown_at)

        if proposal.warning:
            message = f"{proposal.line}\n\n{proposal.warning}"
            self.app.push_screen(Confirm("Allow that much?", message, "save it anyway"), save)
        else:
            save(confirmed=True)

    def _answer(self, answer: Answer, shown_at: float) -> None:
        if self._conversation and self._request and shown_at == self._shown_at:
            rules = self._proposal.rules if self._proposal else None
            self._conversation.answer(self._request, answer, rules)
            if self._conversation.busy:
                self.app.delay_update(SENDING_S)
            self._move_on()

    def _move_on(self) -> None:
        # A refused answer brings the same request back, which is then shown anew.
        self._conversation = None
        self._on_answer()

    def _turn_to(self, proposal: ProposalText | None) -> None:
        self._proposal, self._ignored_key, self._shown_at = proposal, False, time.monotonic()
        if self._request is None or self._conversation is None:
            self.border_title = ""
            self._page.show(lambda _: ())
        else:
            requests, text = (
                self._conversation.staged_answers.requests,
                self._conversation.texts[self._request.id],
            )
            place = f" · {requests.index(self._request) + 1} of {len(requests)}"
            title = text.title if proposal is None else "Save this rule?"
            self.border_title = Content(title + (place if len(requests) > 1 else ""))
            if proposal is None:
                self._page.show(partial(_request_sections, text, self._overruling()))
            else:
                on_b4 = self._model.rules.rule_service is None and self._request.confined is None
                self._page.show(partial(_rule_sections, proposal, SERVER_SAVES if on_b4 else ""))
        self._page.refresh(layout=True)
        self._show_keys()

    def _overruling(self) -> str:
        if self._conversation is None or self._request is None:
            return ""
        entries = self._conversation.staged_answers.overruled.get(self._request.id, ())
        return word_overruling(entries)

    @property
    def _proposals(self) -> Sequence[ProposalText]:
        if self._conversation is None or self._request is None:
            return ()
        text = self._conversation.texts.get(self._request.id)
        return text.proposals if text else ()

    @property
    def _offered(self) -> dict[str, str]:
        if self._conversation is None or self._request is None:
            return {}
        text = self._conversation.texts.get(self._request.id)
        keys = offered_keys(self._request, text) if text else {}
        if self._overruling():  # Such a denial removes a rule, which only `n` says.
            keys.pop("r", None)
        return keys

    def _show_keys(self) -> None:
        lead: list[Span] = [("Tab", "bold"), (", then:  ", "$foreground-muted")]
        if self._request is not None and not self._request.answerable:
            self._keys.show([(UNANSWERABLE, "$foreground-muted")])
            return
        self._keys.show(
            [*([] if self.has_focus else lead), *key_hints(*self._hints(), gap=KEY_GAP)],
            [(PRESS_AGAIN, "bold $text-warning")] if self._ignored_key else [],
        )

    def _hints(self) -> list[Hint]:
        def hint(key: str, label: str) -> Hint:
            return key, label, f"click_answer('{key.lower()}')"

        if self._request is None:
            return []
        if self._proposal is not None:
            offered: list[tuple[bool, Hint]] = [
                (self._step > 0, ("←", "narrower", "widen(-1)")),
                (self._step < len(self._proposals) - 1, ("→", "wider", "widen(1)")),
                (self._model.rules.console_saves, ("e", "edit", "edit_rules")),
            ]
            changes = (change for is_offered, change in offered if is_offered)
            return [hint("Enter", "save and allow"), *changes, ("Esc", "back", "back")]
        labels = self._offered
        if self._overruling():
            labels["n"] = "remove the rule and deny"
        if self._proposals:
            rules = ", ".join(f'"{rule.pattern}"' for rule in self._proposals[0].shown)
            fits = len(rules) <= min(RULE_HINT_CHARS, self.size.width - OTHER_HINTS_CHARS)
            labels["a"] = f"always {rules}" if fits else "always…"
        hints = [hint(key, label) for key, label in labels.items()]
        if self.has_focus and self._conversation and self._conversation.staged_answers.staged:
            hints.append(("⌫", "back", "take_back"))
        return hints


def _request_sections(text: RequestText, warning: str, styles: ThemeStyles) -> list[Section]:
    parts = (
        _labelled(f"{number:>3}  ", TextDocument(part, styles.text, "bash"), styles)
        for number, part in enumerate(text.parts, 1)
    )
    return [
        paragraph(warning and f"! {warning}", styles.warning),
        paragraph(text.warning and f"! {text.warning}", styles.warning),
        Section(TextDocument(text.subject, styles.text + Style(bold=True))),
        Section(TextDocument(text.body, styles.text, text.language)),
        paragraph("That is several commands:" if text.parts else "", styles.muted),
        *parts,
        *(paragraph(note, styles.muted) for note in text.notes),
    ]


def _rule_sections(proposal: ProposalText, note: str, styles: ThemeStyles) -> list[Section]:
    bold = styles.accent + Style(bold=True)
    rules = (
        _labelled(f"allow {rule.key} ", TextDocument(f'"{rule.pattern}"', bold), styles)
        for rule in proposal.shown
    )
    return [
        *rules,
        paragraph(proposal.admits, styles.text),
        paragraph(proposal.warning and f"! {proposal.warning}", styles.warning),
        paragraph(note, styles.muted),
    ]


def _labelled(label: str, document: TextDocument, styles: ThemeStyles) -> Section:
    return Section(document, (Segment(" " * len(label), Style()),), (Segment(label, styles.muted),))
