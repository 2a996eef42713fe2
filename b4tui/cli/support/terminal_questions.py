"""Asking about a tool call on a plain terminal."""

from __future__ import annotations

import asyncio
import os
import sys
import termios
from textwrap import indent
from typing import Any

from b4tui.cli.support.printing import warn
from b4tui.console.approvals import answer_forms as forms
from b4tui.console.approvals.request_wording import ProposalText, RequestText, offered_keys
from b4tui.console.schema_form import FormError, SchemaForm
from b4tui.console.threads.conversation import Conversation
from b4tui.core.app.routes import Route
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json

LINE_BYTES = 4096
SHOWN_CHARS = 200

_ORDER = "yawsern"
_KEYS_OF_WORDS = {"yes": "y", "no": "n", "always": "a"}


def describe(text: RequestText) -> str:
    quoted = _quoted("\n".join(filter(None, (text.subject, text.body))))
    parts = (f"  {number}. {part}" for number, part in enumerate(text.parts, 1))
    return "\n".join(filter(None, [f"{text.title}:", quoted, *parts, text.warning, *text.notes]))


def describe_always(proposal: ProposalText) -> str:
    return f"Always saves {proposal.line}. {proposal.admits}"


async def ask(conversation: Conversation, request: ApprovalRequest) -> None:
    """Ask until there is an answer, and give it to the conversation."""
    text, step = conversation.texts[request.id], 0
    proposals = text.proposals
    warn("\n".join([describe(text), *map(describe_always, proposals[:1])]))
    while True:
        offered = offered_keys(request, text)
        offered |= {"w": "wider rule"} if step < len(proposals) - 1 else {}
        offered |= {"s": "stricter rule"} if step > 0 else {}
        typed = await _question(", ".join(f"{k} {offered[k]}" for k in _ORDER if k in offered))
        if (key := _KEYS_OF_WORDS.get(typed, typed)) not in offered:
            continue
        if key in ("w", "s"):
            step += 1 if key == "w" else -1
            warn(describe_always(proposals[step]))
        elif key == "a":
            if await _is_confirmed(proposals[step]):
                return conversation.answer(request, "always", proposals[step].rules)
        elif answer := await _answer_for(key, request, conversation.route):
            return conversation.answer(request, answer)


async def _answer_for(key: str, request: ApprovalRequest, route: Route | None) -> FullAnswer | None:
    """The answer that the key begins, or None if the user goes back."""
    try:
        if key == "r":
            warn(forms.reason_note(request))
            return forms.denial(await _fill(forms.reason_form()))
        if key == "e":
            warn("Type each new value on one line. Enter alone keeps a value.")
            args = await _fill(forms.arguments_form(request))
            warn(f"{_quoted(safe.revealed(dump_json(args, indent=2)))}\n{forms.edit_note(route)}")
            allowed = await _question("y allow it so, n go back") in ("y", "yes")
            return forms.edited(request, args) if allowed else None
        if key == "y" and request.takes_value:
            if not request.value_schema:
                warn(forms.ANY_VALUE)
            return FullAnswer("once", value=await _fill(forms.value_form(request)))
    except FormError as error:
        warn(str(error))
        return None
    return FullAnswer("once" if key == "y" else "deny")


async def _fill(form: SchemaForm) -> Any:
    for field in form.fields:
        choices = f" ({', '.join(field.labels)})" if field.choices else ""
        shown = safe.revealed_line(form.texts[field.name], SHOWN_CHARS)
        label = safe.revealed_line(f"{field.name or 'JSON'}{choices}") + (shown and f" [{shown}]")
        typed = await _typed_line(label)
        while typed and field.choices and typed not in field.labels:
            typed = await _typed_line(label)
        form.texts[field.name] = typed or form.texts[field.name]
    return form.value()


def _quoted(text: str) -> str:
    """The text behind a bar, which keeps a line of it from passing for a line of ours."""
    return indent(text, "  │ ", lambda _: True)


async def _is_confirmed(proposal: ProposalText) -> bool:
    warning = proposal.warning
    return not warning or await _question(f"{warning} Type yes to save it") == "yes"


async def _question(text: str) -> str:
    return (await _typed_line(text)).lower()


async def _typed_line(text: str) -> str:
    # Whatever was typed before the question was not meant for it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    warn(f"{text}: ", newline=False)
    line = await _read_line()
    if len(line.encode()) >= LINE_BYTES:
        warn("A terminal cuts a line that long. Use `b4tui approvals answer`, or the console.")
        return await _typed_line(text)
    return line.strip()


async def _read_line() -> str:
    """Read a line without a thread, so that Ctrl+C cancels it, as the end of input does."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), LINE_BYTES)):
        raise asyncio.CancelledError
    return line.decode(errors="replace")
