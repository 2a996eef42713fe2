"""Asking about a tool call on a plain terminal."""

from __future__ import annotations

import asyncio
import os
import sys
import termios
from textwrap import indent

from b4tui.cli.output import warn
from b4tui.console.wording import PromptText
from b4tui.core.prompts import Answer

LINE_BYTES = 4096


def describe(text: PromptText) -> str:
    # The bar keeps a line of the command from passing for a line of ours.
    return "\n".join([f"{text.title}:", indent(text.body, "  │ ", lambda _: True), *text.notes])


async def ask(text: PromptText) -> Answer:
    choices: dict[str, Answer] = {"y": "once", "yes": "once", "n": "deny", "no": "deny"}
    warn(describe(text))
    if text.rules:
        choices |= {"a": "always", "always": "always"}
        patterns = ", ".join(f'"{rule.pattern}"' for rule in text.rules)
        warn(f"Always saves {patterns}, which admits {text.rules[0].admits}. {text.rule_note}")
    while True:
        # Whatever was typed before the question was not meant for it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        warn(f"y once, {'a always, ' if text.rules else ''}n deny: ", newline=False)
        if answer := choices.get((await _read_line()).strip().lower()):
            return answer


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
