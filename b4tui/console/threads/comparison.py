"""Two threads turn by turn: what each answered, called and cost."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from b4tui.console.threads.conversation import Conversation
from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NoticeBlock,
    OutputBlock,
    ToolBlock,
    UsageBlock,
    UserBlock,
    tool_calls,
)
from b4tui.core.threads.fork_origin import ForkOrigin

# Matching is quadratic at worst, so longer texts are matched only by line, or not at all.
MAX_WORDS = 1_000
MAX_LINES = 5_000

T = TypeVar("T", bound=Hashable)

Marked = list[tuple[str, bool]]
"""Pieces of text, each with whether the other side lacks it."""


@dataclass
class ComparedTurn:
    message: str = ""
    answers: list[str] = field(default_factory=list)
    """Each is Markdown."""
    output: list[str] = field(default_factory=list)
    """The lines of a route's output, and of notices."""
    calls: list[str] = field(default_factory=list)
    usage: UsageBlock = field(default_factory=UsageBlock)


@dataclass(frozen=True)
class Comparison:
    titles: tuple[str, str]
    old: Sequence[ComparedTurn]
    new: Sequence[ComparedTurn]
    shared_turns: int = 0
    """How many turns, from the first, are the same ones and so are not shown."""


async def compare_threads(
    old: Conversation, new: Conversation, origin: ForkOrigin | None
) -> Comparison:
    """`origin` is given if the new thread is a fork of the old."""
    turns = []
    for side in (old, new):
        if side.activity == "loading":
            await side.wait()
        turns.append(await asyncio.to_thread(turns_of, list(side.transcript.blocks)))
    model = f" · on {origin.model}" if origin and origin.model else ""
    titles = f"before · {old.thread_id or ''}", f"after · {new.thread_id or ''}{model}"
    return Comparison(titles, turns[0], turns[1], (origin and origin.turn) or 0)


def turns_of(blocks: Iterable[Block], *, with_results: bool = False) -> list[ComparedTurn]:
    turns: list[ComparedTurn] = []
    for block in blocks:
        if isinstance(block, UserBlock) or not turns:
            turns.append(ComparedTurn())
        match block:
            case UserBlock():
                turns[-1].message = block.text
            case AnswerBlock():
                turns[-1].answers.append(block.text.strip())
            case OutputBlock() | NoticeBlock():
                turns[-1].output += block.text.strip().split("\n")
            case ToolBlock():
                for call in tool_calls([block]):
                    result = (call.result or "").splitlines() if with_results else []
                    turns[-1].calls += [_call(call), *(f"  {line}" for line in result)]
            case UsageBlock():
                turns[-1].usage = block
    return turns


def aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[Marked, Marked]]:
    """Lines side by side, with the words that differ marked."""
    return (by_word(left, right) for left, right in paired(old, new, ""))


def paired(old: Sequence[T], new: Sequence[T], blank: T) -> Iterator[tuple[T, T]]:
    """Items side by side, so that equal ones meet."""
    opcodes = [("replace", 0, len(old), 0, len(new))]
    if len(old) + len(new) <= MAX_LINES:
        opcodes = [*SequenceMatcher(None, old, new).get_opcodes()]
    for _, start, end, other_start, other_end in opcodes:
        yield from zip_longest(old[start:end], new[other_start:other_end], fillvalue=blank)


def by_word(old: str, new: str) -> tuple[Marked, Marked]:
    left, right = re.findall(r"\w+|\W", old), re.findall(r"\w+|\W", new)
    if old == new or len(left) + len(right) > MAX_WORDS:
        return [(old, old != new)], [(new, old != new)]
    opcodes = SequenceMatcher(str.isspace, left, right, autojunk=False).get_opcodes()
    return (
        [("".join(left[start:end]), tag != "equal") for tag, start, end, _, _ in opcodes],
        [("".join(right[start:end]), tag != "equal") for tag, _, _, start, end in opcodes],
    )


def _call(call: ToolBlock) -> str:
    outcome = "" if call.status == "completed" else f" ({call.status})"
    return f"{call.name}  {call.summary}{outcome}"
