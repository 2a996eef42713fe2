"""Asking about a tool call on a plain terminal."""

from __future__ import annotations

import asyncio
import os
import sys
import termios
from textwrap import indent

from b4tui.cli.output import SECRETS, warn
from b4tui.console.approvals.wording import UNCONFINED, PromptText, word_rule
from b4tui.console.conversation import Conversation
from b4tui.core.permissions.meaning import sweep
from b4tui.core.permissions.rules import Dialect
from b4tui.core.prompts import Answer, Prompt

LINE_BYTES = 4096


def describe(text: PromptText) -> str:
    # The bar keeps a line of the command from passing for a line of ours.
    quoted = indent("\n".join(filter(None, (text.subject, text.body))), "  │ ", lambda _: True)
    parts = (f"  {number}. {part}" for number, part in enumerate(text.parts, 1))
    return "\n".join([f"{text.title}:", quoted, *parts, *text.notes])


async def ask(conversation: Conversation, prompt: Prompt, dialect: Dialect) -> Answer:
    choices: dict[str, Answer] = {"y": "once", "yes": "once", "n": "deny", "no": "deny"}
    warn(describe(conversation.texts[prompt.id]))
    for rule in prompt.rules:
        choices |= {"a": "always", "always": "always"}
        text = word_rule("allow", rule, dialect, SECRETS)
        warn(f'Always saves "{text.pattern}". {text.coverage}')
    if prompt.rules and prompt.kind == "command":
        warn(UNCONFINED)
    sweeping = next(filter(None, (sweep(rule, dialect) for rule in prompt.rules)), "")
    while True:
        answer = choices.get(
            await _question(f"y once, {'a always, ' if prompt.rules else ''}n deny")
        )
        if answer == "always" and sweeping:
            answer = answer if await _question(f"{sweeping} Type yes to save it") == "yes" else None
        if answer:
            return answer


async def _question(text: str) -> str:
    # Whatever was typed before the question was not meant for it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    warn(f"{text}: ", newline=False)
    return (await _read_line()).strip().lower()


async def _read_line() -> str:
    """Without a thread, so that Ctrl+C ends it. So does the end of input."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), LINE_BYTES)):
        raise asyncio.CancelledError
    return line.decode(errors="replace")
