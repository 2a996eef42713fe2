"""Asking about a tool call on a plain terminal."""

from __future__ import annotations

import asyncio
import os
import sys
import termios
from textwrap import indent

from b4tui.cli.support.printing import warn
from b4tui.console.approvals.request_wording import ProposalText, RequestText
from b4tui.console.threads.conversation import Conversation
from b4tui.core.approvals.requests import ApprovalRequest

LINE_BYTES = 4096


def describe(text: RequestText) -> str:
    # The bar keeps a line of the command from passing for a line of ours.
    quoted = indent("\n".join(filter(None, (text.subject, text.body))), "  │ ", lambda _: True)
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
        offered = {
            "y once": True,
            "a always": bool(proposals),
            "w wider rule": step < len(proposals) - 1,
            "s stricter rule": step > 0,
            "n deny": True,
        }
        match await _question(", ".join(label for label in offered if offered[label])):
            case "y" | "yes":
                return conversation.answer(request, "once")
            case "n" | "no":
                return conversation.answer(request, "deny")
            case "a" | "always" if proposals and await _is_confirmed(proposals[step]):
                return conversation.answer(request, "always", proposals[step].rules)
            case "w" if offered["w wider rule"]:
                step += 1
                warn(describe_always(proposals[step]))
            case "s" if offered["s stricter rule"]:
                step -= 1
                warn(describe_always(proposals[step]))


async def _is_confirmed(proposal: ProposalText) -> bool:
    warning = proposal.warning
    return not warning or await _question(f"{warning} Type yes to save it") == "yes"


async def _question(text: str) -> str:
    # Whatever was typed before the question was not meant for it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    warn(f"{text}: ", newline=False)
    return (await _read_line()).strip().lower()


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
