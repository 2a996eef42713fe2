"""The one reducer: events in, blocks out, whether they are live or history."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NextStep,
    NodeBlock,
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
from b4tui.console.transcript.call_cards import TurnCalls
from b4tui.console.transcript.node_visits import NodeVisits
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text import safe
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.safe import SECRETS
from b4tui.protocol.events import (
    ArgumentsDelta,
    Citation,
    Citations,
    Done,
    Event,
    Interrupt,
    Level,
    MessageEnd,
    NodeEnd,
    NodeStart,
    Notice,
    PlanUpdate,
    ReasoningDelta,
    SubagentEnd,
    SubagentStart,
    Summary,
    TextDelta,
    Todo,
    ToolCalled,
    ToolResult,
    ToolStep,
    Usage,
    UserMessage,
)
from b4tui.protocol.messages import HISTORY_SHORTENED

DANGLING = (
    "The provider refuses this thread, because an earlier tool call has no result. "
    "Start a new thread."
)
ASK_AGAIN = "{node} failed after your answer. To be asked again, fork the thread before it."
UNANSWERABLE = (
    "The app is waiting, but B4 takes an answer only if interrupt() was given an object, such as "
    '{question: "…"}.'
)
WAITS_ON_CLIENT = (
    "This thread waits for an AG-UI client to run its own tool. It takes no message or answer "
    "from here until that client sends the result, or the call expires."
)

_ABOUT_TOOL_CALLS = re.compile(r"tool[_ ](call|use|result|output)|function[_ ](call|response)")
_BROKE_OFF = (
    "A connection broke off in mid-reply, most likely the model's. Send a message to go on."
)
_UNREACHED = "A server could not be reached. Check the network and the model's base URL."
# Node's `fetch` and the providers' clients say no more than this, and B4 passes it on.
_BARE_ERRORS = {
    "terminated": _BROKE_OFF,
    "other side closed": _BROKE_OFF,
    "Premature close": _BROKE_OFF,
    "fetch failed": _UNREACHED,
    "Connection error.": _UNREACHED,
    "Request timed out.": "The model's server did not answer in time. Send a message to try again.",
}


@dataclass
class _OpenProse:
    block: ProseBlock
    held: str = ""
    """An ending that may be the start of a secret."""


class Transcript:
    """A thread's blocks. They are only added at the end or changed in place, never moved."""

    def __init__(self, history: Iterable[Event] = ()) -> None:
        self.blocks: list[Block] = []
        self.requests: list[ApprovalRequest] = []
        """The interrupts of the latest run."""
        self.turn_start = 0
        """The index of the first block after the user's last message."""
        self.turns: list[UserBlock] = []
        self.finished_well = False
        """Whether the last turn has ended, with no error, stop or request."""
        self.summary: Summary | None = None
        self.input_tokens = 0
        self.output_tokens = 0
        self.calls = TurnCalls(self._add_call)
        self.nodes = NodeVisits(self._add)
        self.earlier_tasks: Counter[str] = Counter()
        """The ids of the `task` calls before this turn."""
        self._unplaced_calls: list[tuple[str | None, ToolBlock]] = []
        """A graph's calls, with their scopes, that wait to go below the node that runs them."""
        self._prose: dict[str | None, _OpenProse] = {}
        self._usage = UsageBlock()
        self._run_started: float | None = None
        self._answered = False
        self._for_client: list[ToolBlock] = []
        """The calls that the latest run left for an AG-UI client."""
        self._notices: list[Notice] = []
        """The notices that this turn shows."""
        self._sources: dict[str, Citation] = {}
        self._speaker: str | None = None
        """The subagent that is running. After a resume, B4 0.8 sends its text as the root's."""
        for event in history:
            self.apply(event)
        self._place_calls()

    def begin_run(self) -> None:
        """Start a live run, which unlike a history is timed."""
        self.requests = []
        self._run_started = time.monotonic()

    def abandon_run(self, requests: list[ApprovalRequest]) -> None:
        """Undo `begin_run` for a run that never started, so the earlier requests still wait."""
        self.requests = requests
        self._run_started = None
        self._mark_client_calls()

    def apply(self, event: Event) -> None:
        match event:
            case TextDelta():
                self._write(AnswerBlock, event.scope or self._speaker, event.text)
            case ReasoningDelta():
                self._write(ReasoningBlock, event.scope, event.text)
            case MessageEnd():
                self._close_prose(event.scope)
            case ArgumentsDelta() | ToolCalled() | ToolStep() | ToolResult():
                self._apply_call(event)
            case UserMessage():
                self._begin_turn(event.text)
            case Interrupt():
                self.requests.append(event.prompt)
            case Done():
                self._end_run(event)
            case NodeStart() | NodeEnd():
                self.nodes.apply(event)
            case _:
                self._annotate(event)

    def note(self, text: str, level: Level = "info", next_step: NextStep | None = None) -> None:
        self._add(None, NoticeBlock(safe.prose(text).strip(), level, next_step=next_step))

    @property
    def ends_with_answer(self) -> bool:
        """Whether the last turn got as far as the agent's final words."""
        return not self.blocks or isinstance(self.blocks[-1], AnswerBlock | NoticeBlock)

    @property
    def waits_on_client(self) -> bool:
        return bool(self._for_client)

    @property
    def reply_fault(self) -> str:
        """Why the reply that the thread ends with is no whole answer, if it is not."""
        last = next((b for b in reversed(self.blocks) if not isinstance(b, UsageBlock)), None)
        if isinstance(last, NoticeBlock) and last.code and last.level == "error":
            return last.text
        return ""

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

    def _apply_call(self, event: ArgumentsDelta | ToolCalled | ToolStep | ToolResult) -> None:
        self.calls.apply(event, live=self.running)
        if isinstance(event, ToolStep | ToolResult):
            self._place_calls()
        step = event.step if isinstance(event, ToolResult) else event
        if isinstance(step, ToolStep):
            self._sources.update((source.id, source) for source in step.sources)
        if event.scope is None and isinstance(event, ToolResult):
            self._speaker = None

    def _annotate(self, event: Event) -> None:
        match event:
            case Usage():
                totals: list[Transcript | UsageBlock | Usage] = [self, self._usage]
                totals += [self.calls.host(event.scope).usage] if self._is_task(event.scope) else []
                for total in totals:
                    total.input_tokens += event.input_tokens
                    total.output_tokens += event.output_tokens
            case Notice() if not self._is_shown(event) or event.code != HISTORY_SHORTENED:
                self._show_notice(event)
            case Citations():
                self._cite(event)
            case PlanUpdate():
                todos = [Todo(safe.line(t.content), t.status) for t in event.todos]
                self._add(event.scope, PlanBlock(todos))
            case Summary():
                self.summary = replace(event, text=safe.prose(event.text))
                for turn in self.turns[: event.turns]:
                    turn.summarized, turn.version = True, 1
            case SubagentStart() if self._is_task(event.scope):
                host = self.calls.host(event.scope, event.name).block
                host.subagent = safe.line(event.name)
                host.version += 1
                self._speaker = event.scope if self.running else None
            case SubagentEnd():
                self._end_subagent(event.scope or "", event.error)

    def _end_subagent(self, scope: str, error: str) -> None:
        self._speaker = None
        self._close_prose(scope)
        if self._is_task(scope):
            self.calls.end_subagent(scope, failed=bool(error))
            if error:
                self._show_error(scope, error)

    def _is_task(self, scope: str | None) -> TypeGuard[str]:
        """Whether the scope is a subagent's, rather than the root's or a subgraph's."""
        return scope is not None and scope not in self.nodes.by_id

    def _show_notice(self, notice: Notice) -> None:
        self._notices.append(notice)
        text, code = safe.prose(notice.message).strip(), safe.line(notice.code)
        self._add(notice.scope, NoticeBlock(text, notice.level, code))

    def _is_shown(self, notice: Notice) -> bool:
        """Whether this turn shows the notice. Those of a shortened history all count as one."""
        return any(
            shown.message == notice.message or shown.code == notice.code == HISTORY_SHORTENED
            for shown in self._notices
            if shown.scope == notice.scope
        )

    def _show_error(self, scope: str | None, error: str) -> None:
        if not self._is_shown(Notice("error", "", error, scope=scope)):
            advice = _BARE_ERRORS.get(error)
            text = f"{error.rstrip('.')}. {advice}" if advice else error
            self._add(scope, NoticeBlock(safe.prose(text).strip(), "error"))

    def _cite(self, citations: Citations) -> None:
        self._sources.update((source.id, source) for source in citations.sources)
        cited = (self._sources[each] for each in citations.cited_ids if each in self._sources)
        lines = dict.fromkeys(
            safe.line(f"{source.title} ({source.href})" if source.href else source.title)
            for source in (*cited, *citations.sources)
        )
        if lines:
            numbered = (f"{number}. {line}" for number, line in enumerate(lines, 1))
            text = "\n".join(("Sources:", *numbered))
            self._show_notice(Notice("info", "sources", text, scope=citations.scope))

    def _begin_turn(self, text: str) -> None:
        self._end_turn()
        for task in self.calls.tasks:
            self.earlier_tasks[task.id] += 1
        self.calls, self.nodes, self._notices = TurnCalls(self._add_call), NodeVisits(self._add), []
        self.turns.append(UserBlock(safe.prose(text)))
        self._add(None, self.turns[-1])
        self.turn_start, self.finished_well = len(self.blocks), False

    def _end_run(self, done: Done) -> None:
        self._place_calls()
        if self._run_started is not None:
            self._usage.seconds = (self._usage.seconds or 0) + time.monotonic() - self._run_started
        self.calls.settle_from(done.last_turn or ())
        if done.summary:
            self.apply(done.summary)
        if done.error or done.cancelled:
            self.requests = []
        self._close_all_prose()
        self._run_started = self._speaker = None
        ended_badly = done.error or done.cancelled
        left = [] if ended_badly else self.calls.left_for_client(self.requests)
        self._for_client = [call.block for call in left]
        self.finished_well = not (ended_badly or self.requests or left)
        if self.requests or left:
            self._park(done.last_turn or ())
            return
        if done.error:
            self._show_error(None, done.error)
            self._show_way_out(done.error)
        elif done.cancelled:
            self.note("Stopped.", "warning")
        elif done.last_turn is not None:
            self._take_from_state(done.last_turn)
        elif (output := self._unsaid(done.output)) not in (None, {}):
            self._add(None, OutputBlock(safe.prose(dump_json(output, indent=2))))
        self._end_turn()

    def _show_way_out(self, error: str) -> None:
        if _ABOUT_TOOL_CALLS.search(error) and self._has_dangling_call():
            self.note(DANGLING, "warning", "retry_thread")
        if node := self.nodes.failed_after_asking:
            self.note(ASK_AGAIN.format(node=node.name), "info", "fork_at_node")

    def _unsaid(self, output: object) -> object:
        """The output, less the messages of a chat whose answer is already shown."""
        if self._answered and isinstance(output, dict):
            return {key: value for key, value in output.items() if key != "messages"}
        return output

    def _park(self, last_turn: Iterable[Event]) -> None:
        self._take_notices(last_turn)
        self.calls.leave_open_calls(self.requests)
        self._mark_client_calls()
        if self._for_client:
            self.note(WAITS_ON_CLIENT, "warning")
        self.nodes.leave_open(parked=True)
        if not all(request.answerable for request in self.requests):
            self.note(UNANSWERABLE, "warning")

    def _mark_client_calls(self) -> None:
        for block in self._for_client:
            block.status = "with_client"
            block.version += 1

    def _take_from_state(self, last_turn: Sequence[Event]) -> None:
        """Take the text and usage from the final state, if the runtime streamed none."""
        counted = self._usage.input_tokens or self._usage.output_tokens
        for event in last_turn:
            if isinstance(event, Usage) and not counted:
                self.apply(event)
            elif isinstance(event, TextDelta) and not self._answered:
                self._add(None, AnswerBlock([safe.prose(event.text)], streaming=False))
        self._take_notices(last_turn)

    def _take_notices(self, last_turn: Iterable[Event]) -> None:
        """Take notices from the final state, the only place where B4 tells how a reply ended."""
        for event in last_turn:
            if isinstance(event, Notice) and not self._is_shown(event):
                self._show_notice(event)

    def _has_dangling_call(self) -> bool:
        """Whether a call of an earlier turn never got a result. B4 mends that from 0.13.1 on."""
        calls = (block for block in self.blocks[: self.turn_start] if isinstance(block, ToolBlock))
        return any(c.status == "cancelled" and c.result is None and c.arguments for c in calls)

    def _end_turn(self) -> None:
        self._close_all_prose()
        self.calls.leave_open_calls()
        self.nodes.leave_open(parked=False)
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
        ready, prose.held = SECRETS.split_unfinished(prose.held + text)
        prose.block.pieces.append(safe.prose(ready))
        prose.block.version += 1

    def _close_prose(self, scope: str | None) -> None:
        if prose := self._prose.pop(scope, None):
            if prose.held:
                prose.block.pieces.append(safe.prose(prose.held))
            prose.block.streaming = False
            prose.block.version += 1

    def _close_all_prose(self) -> None:
        for scope in list(self._prose):
            self._close_prose(scope)

    def _add_call(self, scope: str | None, block: ToolBlock) -> None:
        if self.nodes.by_id:
            self._unplaced_calls.append((scope, block))
        else:
            self._add(scope, block)

    def _place_calls(self) -> None:
        calls, self._unplaced_calls = self._unplaced_calls, []
        for scope, block in calls:
            self._add(scope, block)

    def _add(self, scope: str | None, block: Block) -> None:
        if not isinstance(block, NodeBlock):
            self._place_calls()
        self._close_prose(scope)
        if scope is None:
            self.blocks.append(block)
        else:
            (self.nodes.by_id.get(scope) or self.calls.host(scope).block).children.append(block)
