"""A turn as it happens: the answer on stdout, everything else on stderr."""

from __future__ import annotations

import asyncio
import sys
from textwrap import indent

from b4tui.cli.support.printing import say, warn
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.export import confinement, tool_outcome
from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NodeBlock,
    NoticeBlock,
    OutputBlock,
    ToolBlock,
    tool_calls,
)

FLUSH_S = 0.02


class TurnPrinter:
    """Prints a turn. It tracks blocks by their place, which a rebuilt transcript keeps."""

    def __init__(self, services: Services, conversation: Conversation, *, answers: bool) -> None:
        self._conversation = conversation
        self._answers = answers
        self._turn_start = conversation.transcript.turn_start
        self._finished = {
            place for place, block in enumerate(self._turn) if not getattr(block, "open", False)
        }
        self._characters: dict[int, int] = {}
        self._mid_line = False
        self._told_of_silence = False
        self._timer: asyncio.TimerHandle | None = None
        services.changed.connect(self._flush_soon)
        services.streamed.connect(self._flush_soon)
        conversation.thread_changed.connect(self._make_way_for_queue)

    def flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        turn_start = self._conversation.transcript.turn_start
        if turn_start > self._turn_start and not self._characters:
            self._finished.clear()
        self._turn_start = turn_start
        for place, block in enumerate(self._turn):
            if place not in self._finished and self._print(place, block):
                self._finished.add(place)
        is_silent = bool(self._conversation.follower.silence)
        if is_silent and not (self._told_of_silence or self._mid_line) and sys.stderr.isatty():
            warn(f"Waiting for {self._conversation.awaited}. Ctrl+C stops the run.")
        self._told_of_silence = is_silent

    @property
    def _turn(self) -> list[Block]:
        return self._conversation.transcript.blocks[self._turn_start :]

    def _make_way_for_queue(self) -> None:
        """Finish this turn before a queued message, such as a denial's reason, starts the next."""
        if self._conversation.queue and not self._conversation.busy:
            self.flush()
            self._characters.clear()

    def _flush_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_S, self.flush)

    def _print(self, place: int, block: Block) -> bool:
        """Print what is new of a block. Returns whether nothing more of the block is to come."""
        match block:
            case AnswerBlock() if self._answers:
                text = block.text
                if fresh := text[self._characters.get(place, 0) :]:
                    self._characters[place], self._mid_line = len(text), fresh[-1] != "\n"
                    say(fresh, newline=False)
                if not block.streaming:
                    self._end_line()
                return not block.streaming
            case OutputBlock() if self._answers:
                say(block.text)
            case ToolBlock() | NodeBlock() if block.open:
                return False
            case NodeBlock():
                self._print_node(block)
            case ToolBlock():
                self._end_line()
                _print_call(block)
            case NoticeBlock():
                self._end_line()
                warn(f"{block.level}: {block.text}")
        return True

    def _print_node(self, block: NodeBlock) -> None:
        """Print a subgraph's calls, and what a node changed unless it has spoken for itself."""
        for child in block.children:
            if not isinstance(child, AnswerBlock):
                self._print(-1, child)
        if block.changes and not block.wrote_messages:
            self._end_line()
            warn(f"◆ {block.name}  {block.summary}")
        if traceback := block.diagnostics.traceback:
            self._end_line()
            warn(f"✗ {block.name} failed\n{indent(traceback, '    ')}")

    def _end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            say("")


def _print_call(block: ToolBlock) -> None:
    """Print a finished call, with the notices of its subagents."""
    outcome = " · ".join(filter(None, (confinement(block), tool_outcome(block))))
    warn(f"· {block.name}  {block.summary}  ({outcome or 'done'})")
    if block.caution:
        warn(f"warning: {block.caution}")
    for call in tool_calls([block]):
        told = call.diagnostics
        if told.printed:
            warn(f"  {call.name} printed:\n{indent(told.printed, '    ')}")
        if told.traceback:
            warn(f"  {call.name} failed: {call.result}\n{indent(told.traceback, '    ')}")
        for child in call.children:
            if isinstance(child, NoticeBlock):
                warn(f"{child.level}: {call.subagent}: {child.text}")
