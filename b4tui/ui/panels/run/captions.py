"""The words around a transcript: its heading, the queue, and an empty thread's welcome."""

from __future__ import annotations

from collections.abc import Iterator

from textual.content import Content

from b4tui.console.sandbox.sandbox_facts import sandbox_limits
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.export import usage_text
from b4tui.console.threads.run_input import context_schema, has_form, is_chat, takes_one_string
from b4tui.console.transcript.blocks import UsageBlock
from b4tui.core.app.routes import Route
from b4tui.core.text import safe
from b4tui.core.text.quantities import countdown
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.shell.first_frame import CHAT_PLACEHOLDER
from b4tui.ui.widgets.bar import Span, clickable, joined

NARROW_LIMITS = 4

_MUTED = "$foreground-muted"


def heading(conversation: Conversation, *, scrolled: bool) -> tuple[list[Span], list[Span]]:
    transcript = conversation.transcript
    values = " ".join(f"{name}={value}" for name, value in conversation.parameters.items())
    activity = _activity(conversation)
    left = joined(
        (conversation.route.key if conversation.route else "", "bold"),
        (values, ""),
        (f"context: {', '.join(conversation.context)}" if conversation.context else "", ""),
        (conversation.thread_id or "new thread", "$foreground-muted"),
    )
    right = joined(
        (with_user_keys("↓ Ctrl+L latest") if scrolled else "", "$text-accent"),
        ("" if activity == "idle" else f"● {activity}", "$text-primary"),
        (
            usage_text(UsageBlock(transcript.input_tokens, transcript.output_tokens)),
            "$foreground-muted",
        ),
    )
    return left, right


def sandbox_line(services: Services, conversation: Conversation, *, narrow: bool) -> list[Span]:
    """The row that says that a thread is sandboxed. Empty if it is not."""
    limits = sandbox_limits(services, conversation.sandbox)[: NARROW_LIMITS if narrow else None]
    spans = ((safe.line(limit), _MUTED) for limit in limits)
    return joined(("Sandbox", "$text-success"), *spans) if limits else []


def _activity(conversation: Conversation) -> str:
    if conversation.follower.reconnecting:
        return "reconnecting"
    if not (silence := conversation.follower.silence):
        return conversation.activity
    if conversation.activity == "stopping":
        return f"stopping · {countdown(int(silence))}"
    return f"waiting for {conversation.awaited} · {countdown(int(silence))} · Esc stops"


def queued(conversation: Conversation) -> Content:
    lead = f"◌ {len(conversation.queue):,} queued: "
    return Content.assemble(
        (lead, "$foreground-muted"), safe.line("".join(conversation.queue[:1]), 200)
    )


def placeholder(conversation: Conversation) -> str:
    if conversation.activity == "running":
        return "Message; it is sent when this turn ends"
    if (route := conversation.route) is None or is_chat(route):
        return CHAT_PLACEHOLDER
    if takes_one_string(route):
        return "Text input; empty opens the form"
    return (
        "Enter opens the form; or write JSON" if has_form(route) else "JSON input; empty sends {}"
    )


def welcome(conversation: Conversation, *, starting: bool) -> Content:
    if conversation.activity == "loading":
        return Content.styled("Loading the thread…", _MUTED)
    if conversation.route is not None:
        return Content.assemble(*_introduction(conversation.route))
    if starting:
        return Content.styled("Starting the app. You can write your message meanwhile.", _MUTED)
    return Content.styled(with_user_keys("No route yet. Ctrl+O chooses one."), _MUTED)


def _introduction(route: Route) -> Iterator[Span]:
    yield safe.line(route.description or route.id), "bold"
    if route.scripted:
        yield "\nThe model is a script. Its tools and prompts are real.", _MUTED
    elif route.model:
        yield f"\n{safe.line(route.model)}", _MUTED
    if context_schema(route):
        yield with_user_keys("\nAlt+X sets the context of its thread."), _MUTED
    if takes_one_string(route) and not is_chat(route):
        yield f"\n\nWrite this {route.kind}'s input below, and Enter sends it.", _MUTED
    elif has_form(route) and not is_chat(route):
        yield f"\n\nEnter opens the form for this {route.kind}'s input.", _MUTED
    elif not is_chat(route):
        yield f'\n\nThis {route.kind} takes JSON, such as {{"name": "value"}}.', _MUTED
    elif not route.suggestions:
        yield "\n\nWrite a message below. Enter sends it, and Ctrl+J adds a line.", _MUTED
    else:
        yield "\n\nWrite a message below, or press ↓ for one of these:\n", _MUTED
    for index, suggestion in enumerate(route.suggestions):
        yield "\n  ❯ ", "$text-accent"
        yield safe.line(suggestion), clickable(f"suggest({index})")
