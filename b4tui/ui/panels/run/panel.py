"""The Run panel: threads beside one conversation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget

from b4tui.console.session.console_model import ConsoleModel
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.mentions import Mentions
from b4tui.console.threads.run_input import (
    context_schema,
    has_form,
    is_chat,
    missing_segments,
    run_input,
)
from b4tui.core.app.routes import Route
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.characters import printable
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.panels.approvals.approval_card import ApprovalCard
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.run.captions import heading, placeholder, queued, sandbox_line, welcome
from b4tui.ui.panels.run.composer import Composer
from b4tui.ui.panels.run.sidebar import Sidebar
from b4tui.ui.panels.run.thread_tools import ThreadTools
from b4tui.ui.panels.run.transcript_view import TranscriptView
from b4tui.ui.shell.external_editor import edit_text
from b4tui.ui.shell.status import is_narrow
from b4tui.ui.shell.textual_internals import paint_directly
from b4tui.ui.widgets.bar import Bar, LiveText

if TYPE_CHECKING:
    from b4tui.ui.panels.run.command_menu import CommandMenu
    from b4tui.ui.shell.app import ConsoleApp


class RunPanel(Panel):
    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+n", "new_thread", "new", tooltip="Start a new thread", id="new"),
        Binding("ctrl+t", "threads", "threads", tooltip="Go to the list of threads", id="threads"),
        Binding(
            "ctrl+o", "choose_route", "route", tooltip="Start a thread on another route", id="route"
        ),
        Binding("escape", "to_composer", "back"),
        Binding("escape", "stop", "stop", tooltip="Stop the run", id="stop"),
        Binding("tab", "to_prompt", tooltip="Go to the prompt that waits"),
        Binding("ctrl+up", "to_transcript", tooltip="Go to the transcript", id="transcript"),
        Binding("pageup", "page(-1)", tooltip="Scroll the transcript up"),
        Binding("pagedown", "page(1)", tooltip="Scroll the transcript down"),
        Binding("ctrl+l", "latest", tooltip="Return to the end of the transcript", id="latest"),
        Binding("ctrl+g", "compose", tooltip="Write the message in $EDITOR", id="editor"),
        Binding("alt+n", "input_form", tooltip="Fill in the form of a graph's input", id="form"),
        Binding(
            "alt+x", "context_form", "context", tooltip="Set a graph's context", id="set-context"
        ),
        Binding("alt+t", "toggle_threads", tooltip="Hide or show the threads", id="sidebar"),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._threads = model.threads
        self._shown: Conversation | None = None
        self._draft = ""
        """The draft as the composer and the model last agreed on it."""
        self._sidebar = Sidebar(model)
        self._heading = Bar()
        self._sandbox = Bar()
        self._welcome = LiveText(id="welcome")
        self._transcript = TranscriptView()
        self._tools = ThreadTools(model, self._transcript, self._settle)
        self._queue = LiveText(id="queue")
        self._sidebar.set_class(not model.preferences.get("show threads", True), "-hidden")
        self._card = ApprovalCard(model, self._to_next_request)
        self._composer = Composer(
            model.threads.history, Mentions(model.services).completions, self._command_menu
        )
        self._menu: CommandMenu | None = None

    def compose(self) -> ComposeResult:
        mark = Bar(id="mark")
        mark.show([("❯", "bold $text-accent")])
        yield self._sidebar
        with self._tools:
            yield from (self._heading, self._sandbox, self._welcome)
            yield from (self._transcript, self._queue, self._card)
            yield Horizontal(mark, self._composer, id="writing")

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [
            ("Run", self),
            ("Thread", self._tools),
            ("Message", self._composer),
            ("Prompt", self._card),
            ("Transcript", self._transcript),
            ("Threads", self._sidebar),
        ]

    def shows_prompts_of(self, thread_id: str) -> bool:
        return thread_id == self._threads.current.thread_id

    def enter(self) -> None:
        self._sidebar.remove_class("-open")
        self.screen.set_focus(self._composer)

    def sync(self) -> None:
        conversation = self._threads.current
        same_thread, self._shown = conversation is self._shown, conversation
        blocks, route = conversation.transcript.blocks, conversation.route
        if not same_thread or conversation.draft != self._draft:
            self._draft = conversation.draft
            self._composer.put(conversation.draft)
        self._composer.placeholder = placeholder(conversation)
        self._composer.suggestions = [safe.line(s) for s in route.suggestions] if route else ()
        self._welcome.display = not blocks
        if not blocks:
            starting = self.model.connection.status.phase == "starting"
            self._welcome.show(welcome(conversation, starting=starting))
        self._transcript.show(blocks, same_thread=same_thread)
        self._heading.show(*heading(conversation, scrolled=self._transcript.top is not None))
        sandbox = sandbox_line(self.model.services, conversation, narrow=is_narrow(self.app))
        self._sandbox.display = bool(sandbox)
        self._sandbox.show(sandbox, [(with_user_keys("F7 files"), "$foreground-muted")])
        if not same_thread:
            self._tools.follow_thread()
        self._queue.display = bool(conversation.queue)
        self._queue.show(queued(conversation))
        self._card.show(conversation, conversation.staged_answers.next_request)
        self._sidebar.sync()

    def show_streamed(self) -> None:
        self._transcript.redraw(paint=paint_directly)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "to_composer":
            return self._transcript.has_focus
        if action == "stop":
            return self._threads.current.activity == "running"
        if action in ("to_transcript", "page", "latest"):
            return bool(self._threads.current.transcript.blocks)
        if action == "to_prompt":
            return self._card.display and not self._card.has_focus
        if action in ("input_form", "context_form"):
            route, has = (
                self._threads.current.route,
                has_form if action == "input_form" else context_schema,
            )
            return bool(route and has(route))
        return True

    def action_new_thread(self) -> None:
        self._threads.new()
        self._settle()

    def action_threads(self) -> None:
        if self._sidebar.has_focus_within:
            self.enter()
        else:
            self._sidebar.enter()

    def action_choose_route(self, text: str = "") -> None:
        from b4tui.ui.panels.run.route_picker import ask_route

        ask_route(self._threads.routes, text, self._start_on)

    def action_to_composer(self) -> None:
        self.enter()

    def action_stop(self) -> None:
        self._threads.current.stop()

    def action_to_prompt(self) -> None:
        self.screen.set_focus(self._card)

    def action_to_transcript(self) -> None:
        self._transcript.focus()

    def action_page(self, direction: int) -> None:
        self._transcript.action_page(direction)

    def action_latest(self) -> None:
        self._transcript.action_to_end()

    def action_toggle_threads(self) -> None:
        self._sidebar.toggle_class("-hidden")
        self.model.preferences.change("show threads", not self._sidebar.has_class("-hidden"))

    def action_compose(self) -> None:
        def keep(text: str) -> None:
            self._threads.set_draft(printable(text).rstrip("\n"))
            self._settle()

        self.model.services.spawn(edit_text(self.app, self._composer.text, "message.md", keep))

    def action_input_form(self) -> None:
        from b4tui.ui.panels.run.graph_forms import ask_input

        conversation, typed = self._threads.current, self._composer.text
        if conversation.route is not None:
            ask_input(conversation, conversation.route, typed, partial(self._submit, typed=typed))

    def action_context_form(
        self, then: Callable[[], None] | None = None, *, locked: bool = False
    ) -> None:
        from b4tui.ui.panels.run.graph_forms import ask_context

        if (conversation := self._threads.current).route is not None:
            ask_context(conversation, conversation.route, then or self.sync, locked=locked)

    def action_suggest(self, index: int) -> None:
        self._composer.insert(self._composer.suggestions[index])
        self.enter()

    def on_line_view_moved(self) -> None:
        self.model.services.changed.emit()

    def _to_next_request(self) -> None:
        if prompt := self._threads.current.staged_answers.next_request:
            self._card.expect(prompt)
        self.sync()

    def on_approval_card_left(self) -> None:
        self.enter()

    def on_sidebar_left(self) -> None:
        self._settle()

    def on_text_area_changed(self) -> None:
        if self._shown is self._threads.current and self._draft == self._shown.draft:
            self._draft = self._composer.text
            self._threads.set_draft(self._draft)

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        route, text = self._threads.current.route, message.text
        if route is None or is_chat(route):
            if text.strip():
                self._submit(text, text)
        elif has_form(route) and not _is_input(route, text):
            self.action_input_form()
        else:
            self._submit(text, text)

    def _submit(self, text: str, typed: str) -> None:
        """Send `text` once all that it needs is asked. `typed` then leaves the composer."""
        conversation, send = self._threads.current, partial(self._send, text, typed)
        route, prompts = conversation.route, conversation.staged_answers.requests
        if conversation.lacks_context and not conversation.busy:
            # After Enter the user may still be writing, but not after the input's form.
            self.action_context_form(partial(self._submit, text, typed), locked=text == typed)
        elif route is not None and missing_segments(route, conversation.parameters):
            self._ask_segments(route, conversation, send)
        elif prompts and all(prompt.answerable for prompt in prompts) and not conversation.busy:
            self._confirm_denial(send)
        else:
            send()

    def _send(self, text: str, typed: str) -> None:
        # Keys typed since Enter belong to the next message.
        rest = self._composer.set_aside + self._composer.text.removeprefix(typed).lstrip("\n")
        try:
            self._threads.send(text)
        except B4Error as error:
            self.model.services.failed.emit(error)
        else:
            self._replace_draft(rest)
            self._transcript.action_to_end()

    def _replace_draft(self, text: str) -> None:
        self._threads.set_draft(text)
        self._draft = text
        self._composer.put(text)

    def _command_menu(self) -> CommandMenu:
        from b4tui.ui.panels.run.command_menu import CommandMenu

        if self._menu is None:
            app, composer = cast("ConsoleApp", self.app), self._composer
            self._menu = CommandMenu(
                app.actions, app.useful_actions, lambda: self._replace_draft(composer.set_aside)
            )
            self._tools.mount(self._menu, before="#writing")
        return self._menu

    def _confirm_denial(self, send: Callable[[], None]) -> None:
        from b4tui.ui.widgets.dialogs import Confirm

        message = "A new message denies every call that waits. Esc returns to them."
        # Not `y`: Tab and then `y` allows the call, and must not deny it here.
        question = Confirm("This thread is waiting for you", message, "deny and send", key="d")
        question.open(lambda _: send())

    def _start_on(self, route: Route) -> None:
        self._threads.new(route, {})
        self._settle()
        if route.dynamic_segments:
            self._ask_segments(route, self._threads.current)

    def _ask_segments(
        self, route: Route, asking: Conversation, send: Callable[[], None] | None = None
    ) -> None:
        from b4tui.ui.panels.run.route_picker import ask_segments

        def take(values: dict[str, str]) -> None:
            asking.parameters = {name: value for name, value in values.items() if value}
            self.sync()
            if send and not missing_segments(route, values):
                send()

        question = ask_segments(route, asking.parameters)
        question.set_locked(send is not None)  # Straight after choosing the route, it is expected.
        question.open(take)

    def _settle(self) -> None:
        """Show another thread at once, so that the next key lands in its draft."""
        self.sync()
        self.enter()


def _is_input(route: Route, text: str) -> bool:
    """Whether the text is meant as the whole input. Broken JSON is, so that its fault is told."""
    try:
        value = run_input(route, {}, text)
    except B4Error:
        return text.lstrip().startswith("{")
    return bool(text.strip()) and (isinstance(value, dict) or route.kind == "chain")
