"""The one reducer: events in, blocks out, whether they are live or history."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from b4tui.client.events import (
    ArgumentsDelta,
    Done,
    Event,
    Interrupt,
    MessageEnd,
    PlanUpdate,
    ReasoningDelta,
    SubagentEnd,
    SubagentStart,
    Summary,
    TextDelta,
    Todo,
    ToolCall,
    ToolResult,
    ToolStep,
    Usage,
    UserMessage,
)
from b4tui.console.blocks import (
    AnswerBlock,
    Block,
    NoticeBlock,
    OutputBlock,
    PlanBlock,
    ProseBlock,
    ReasoningBlock,
    ToolBlock,
    UsageBlock,
    UserBlock,
    tool_calls,
)
from b4tui.console.calls import TurnCalls
from b4tui.core.jsontext import dump_json
from b4tui.core.prompts import Prompt
from b4tui.core.secrets import Secrets
from b4tui.core.text import one_line, printable


@dataclass
class _OpenProse:
    block: ProseBlock
    held: str = ""
    """An ending that may be the start of a secret."""


class Transcript:
    """Blocks are only ever added at the end, or changed in place."""

    def __init__(self, secrets: Secrets, history: Iterable[Event] = ()) -> None:
        self.blocks: list[Block] = []
        self.prompts: list[Prompt] = []
        """The interrupts of the latest run."""
        self.turn_start = 0
        """The index of the first block after the user's last message."""
        self.turns: list[UserBlock] = []
        self.summary: Summary | None = None
        self.input_tokens = 0
        self.output_tokens = 0
        self.calls = TurnCalls(self._clean, self._add)
        self._secrets = secrets
        self._prose: dict[str | None, _OpenProse] = {}
        self._usage = UsageBlock()
        self._run_started: float | None = None
        self._answered = False
        self._speaker: str | None = None
        """The subagent that is running. After a resume, B4 0.8 sends its text as the root's."""
        for event in history:
            self.apply(event)

    def begin_run(self) -> None:
        """What follows is live, so it is timed."""
        self.prompts = []
        self._run_started = time.monotonic()

    def abandon_run(self, prompts: list[Prompt]) -> None:
        """The run that was begun never started, so the prompts from before it still wait."""
        self.prompts = prompts
        self._run_started = None

    def apply(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._write(AnswerBlock, event.scope or self._speaker, event.text)
            case ReasoningDelta():
                self._write(ReasoningBlock, event.scope, event.text)
            case MessageEnd():
                self._close_prose(event.scope)
            case ArgumentsDelta() | ToolCall() | ToolStep() | ToolResult():
                self.calls.apply(event, live=self.running)
                if event.scope is None and isinstance(event, ToolResult):
                    self._speaker = None
            case UserMessage():
                self._begin_turn(event.text)
            case Interrupt():
                self.prompts.append(event.prompt)
            case Done():
                self._end_run(event)
            case _:
                self._annotate(event)

    def note(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self._add(None, NoticeBlock(self._clean(text).strip(), level))

    @property
    def ends_with_answer(self) -> bool:
        """Whether the last turn got as far as the agent's final words."""
        return not self.blocks or isinstance(self.blocks[-1], AnswerBlock)

    @property
    def has_dangling_call(self) -> bool:
        """Whether the model made a call that never got a result, which providers refuse."""
        calls = (block for block in self.blocks if isinstance(block, ToolBlock))
        return any(c.status == "cancelled" and c.result is None and c.arguments for c in calls)

    @property
    def offloads(self) -> list[str]:
        """The paths of the outputs that were offloaded, oldest first."""
        return [call.offload.path for call in tool_calls(self.blocks) if call.offload]

    @property
    def running(self) -> bool:
        return self._run_started is not None

    @property
    def first_message(self) -> str:
        return self.turns[0].text if self.turns else ""

    @property
    def last_message(self) -> str:
        return self.turns[-1].text if self.turns else ""

    def _annotate(self, event: Event) -> None:
        match event:
            case Usage():
                self._usage.input_tokens += event.input_tokens
                self._usage.output_tokens += event.output_tokens
                self.input_tokens += event.input_tokens
                self.output_tokens += event.output_tokens
            case PlanUpdate():
                todos = [Todo(one_line(self._clean(t.content)), t.status) for t in event.todos]
                self._add(event.scope, PlanBlock(todos))
            case Summary():
                self.summary = replace(event, text=self._clean(event.text))
                for turn in self.turns[: event.turns]:
                    turn.summarized, turn.version = True, 1
            case SubagentStart():
                host = self.calls.host(event.scope or "", event.name)
                host.subagent = one_line(self._clean(event.name))
                host.version += 1
                self._speaker = event.scope
            case SubagentEnd():
                self._speaker = None
                self._close_prose(event.scope)
                if event.error:
                    self._add(event.scope, NoticeBlock(self._clean(event.error), "error"))

    def _begin_turn(self, text: str) -> None:
        self._end_turn()
        self.calls = TurnCalls(self._clean, self._add)
        self.turns.append(UserBlock(self._clean(text)))
        self._add(None, self.turns[-1])
        self.turn_start = len(self.blocks)

    def _end_run(self, done: Done) -> None:
        if self._run_started is not None:
            self._usage.seconds = (self._usage.seconds or 0) + time.monotonic() - self._run_started
        self.calls.settle_from(done.last_turn or ())
        if done.summary:
            self.apply(done.summary)
        if done.error or done.cancelled:
            self.prompts = []
        self._close_all_prose()
        self._run_started = self._speaker = None
        if self.prompts:
            self.calls.leave_open_calls("waiting")
            return
        if done.error:
            self.note(done.error, "error")
        elif done.cancelled:
            self.note("Stopped.", "warning")
        elif done.last_turn is not None:
            self._take_from_state(done.last_turn)
        elif done.output not in (None, {}):
            self._add(None, OutputBlock(self._clean(dump_json(done.output, indent=2))))
        self._end_turn()

    def _take_from_state(self, last_turn: Iterable[Event]) -> None:
        """A runtime or model that streams no text or no usage still has them in the state."""
        counted = self._usage.input_tokens or self._usage.output_tokens
        for event in last_turn:
            if isinstance(event, Usage) and not counted:
                self.apply(event)
            elif isinstance(event, TextDelta) and not self._answered:
                self._add(None, AnswerBlock([self._clean(event.text)], streaming=False))

    def _end_turn(self) -> None:
        self._close_all_prose()
        self.calls.leave_open_calls("cancelled")
        usage, self._usage, self._answered = self._usage, UsageBlock(), False
        if usage.input_tokens or usage.output_tokens or usage.seconds is not None:
            self._add(None, usage)

    def _write(self, kind: type[ProseBlock], scope: str | None, text: str) -> None:
        prose = self._prose.get(scope)
        if prose is None or not isinstance(prose.block, kind):
            if not text.strip():
                return
            prose = _OpenProse(kind())
            self._add(scope, prose.block)
            self._prose[scope] = prose
            self._answered |= scope is None and kind is AnswerBlock
        ready, prose.held = self._secrets.split_unfinished(printable(prose.held + text))
        prose.block.pieces.append(self._secrets.mask(ready))
        prose.block.version += 1

    def _close_prose(self, scope: str | None) -> None:
        if prose := self._prose.pop(scope, None):
            prose.block.pieces.append(self._secrets.mask(prose.held))
            prose.block.streaming = False
            prose.block.version += 1

    def _close_all_prose(self) -> None:
        for scope in list(self._prose):
            self._close_prose(scope)

    def _add(self, scope: str | None, block: Block) -> None:
        self._close_prose(scope)
        (self.blocks if scope is None else self.calls.host(scope).children).append(block)

    def _clean(self, text: str) -> str:
        return self._secrets.mask(printable(text))
