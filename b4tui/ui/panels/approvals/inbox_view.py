"""The requests of every thread, oldest first, with the chosen one ready to answer."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.approval_inbox import WaitingRequest
from b4tui.console.threads.conversation import Conversation
from b4tui.core.text import safe
from b4tui.core.text.quantities import age
from b4tui.ui.panels.approvals.approval_card import ApprovalCard
from b4tui.ui.panels.base_panel import OpenThread
from b4tui.ui.rendering.documents import Line
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.bar import Bar, LiveText
from b4tui.ui.widgets.item_list import ItemList, column
from b4tui.ui.widgets.view import View

SUMMARY_CHARS = 300
EMPTY = (
    "Nothing is waiting. A call that needs approval shows here, whichever thread or client made it."
)


class WaitingView(View):
    DEFAULT_CSS = """
    WaitingView {
        & > LiveText { padding: 0 1; }
        & > ItemList { max-height: 35%; margin-bottom: 1; }
        & > ApprovalCard { margin: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,enter", "to_prompt", "answer", tooltip="Go to the chosen prompt"),
        Binding("o", "open_thread", "open thread", tooltip="Open the prompt's thread"),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__()
        self._model = model
        self._note = LiveText()
        self._list = ItemList(self._draw, lambda item: (item.thread_id, item.request.id))
        self._origin = Bar()
        self.card = ApprovalCard(model, self._to_next_request)
        self._conversation: Conversation | None = None

    def compose(self) -> ComposeResult:
        yield from (self._note, self._list, self._origin, self.card)

    def enter(self) -> None:
        self.screen.set_focus(self._list)

    def sync(self) -> None:
        inbox = self._model.inbox
        self._list.show(inbox.items)
        self._list.styles.height = len(inbox.items)
        note = inbox.problem or ("" if inbox.items else self._when_empty())
        self._note.display = bool(note)
        self._note.show(
            Content.styled(
                safe.prose(note), "$text-error" if inbox.problem else "$foreground-muted"
            )
        )
        item = self._list.chosen
        if item is None:
            self._conversation = None
        elif self._conversation is None or self._conversation.thread_id != item.thread_id:
            self._conversation = self._model.threads.conversation(item.thread_id)
        self.card.show(self._conversation, item.request if item else None)
        self._show_origin()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return (
            self.card.display and not self.card.has_focus
            if action == "to_prompt"
            else bool(self._list.items)
        )

    def action_to_prompt(self) -> None:
        self.screen.set_focus(self.card)

    def action_open_thread(self) -> None:
        if item := self._list.chosen:
            self.post_message(OpenThread(item.thread_id))

    def on_item_list_moved(self) -> None:
        self.sync()

    def _to_next_request(self) -> None:
        """Move to the next unanswered request, keeping the focus on the card."""
        self._list.show(self._model.inbox.items)
        items, cursor = self._list.items, self._list.cursor
        places = (*range(cursor, len(items)), *range(cursor))
        place = next((place for place in places if not self._staged(items[place])), None)
        if place is not None:
            self._list.move_to(place)
            self.card.expect(items[place].request)
        self._list.refresh()
        self.sync()

    def on_approval_card_left(self) -> None:
        self.enter()

    def _when_empty(self) -> str:
        ready = self._model.connection.status.phase == "ready"
        return EMPTY if ready else "Prompts show once the runtime is ready."

    def _show_origin(self) -> None:
        conversation = self._conversation
        if conversation is None:
            self._origin.show([])
        elif conversation.activity == "loading":
            self._origin.show([("Loading the thread…", "$foreground-muted")])
        elif error := conversation.follower.outcome.error:
            self._origin.show([(f"✗ {safe.revealed_line(error, SUMMARY_CHARS)}", "$text-error")])
        else:
            message = safe.line(conversation.transcript.last_message, SUMMARY_CHARS)
            thread = safe.line(conversation.thread_id or "")
            self._origin.show(
                [("❯ ", "$text-accent"), (message, "bold")], [(thread, "$foreground-muted")]
            )

    def _draw(self, item: WaitingRequest, width: int, styles: ThemeStyles) -> Line:
        staged = self._staged(item)
        title = item.title or safe.line(item.thread_id)
        return Line(
            [
                Segment("· ", styles.muted) if staged else Segment("! ", styles.warning),
                column(title, width // 5, styles.text),
                column(item.route.removesuffix("#agent"), width // 9, styles.muted),
                Segment(
                    safe.revealed_line(item.request.summary, SUMMARY_CHARS),
                    styles.muted if staged else styles.text,
                ),
            ],
            [
                Segment(staged and f"{staged}, staged  ", styles.accent),
                Segment(age(item.since), styles.muted),
            ],
        )

    def _staged(self, item: WaitingRequest) -> str:
        opened = (c for c in self._model.threads.opened if c.thread_id == item.thread_id)
        answers = (c.staged_answers.staged.get(item.request.id) for c in opened)
        return next((staged.label for staged in answers if staged), "")
