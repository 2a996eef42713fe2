"""What a graph does, as the events that an agent emits, and one for each node's start and end."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.errors import ParentCommand
from langgraph.types import Overwrite

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.characters import well_formed
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.secrets import environment_secrets
from b4tui.protocol import events
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.encoder import encode_step
from b4tui.protocol.events import Emit, Event, NodeStatus, StepStatus, Subagent
from b4tui.runtime.debugging.printed import Printed
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.debugging.tracebacks import diagnose
from b4tui.runtime.json_values import reasoning_of
from b4tui.runtime.runners.agent.results import EDIT_KEY, Step, announce_call, announce_result
from b4tui.runtime.runners.stored_transcript import shown

MAX_UPDATE_CHARS = 16_000


class _OneReplyAtATime:
    """Keeps the replies of parallel nodes apart: what comes during one waits for its end."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._queue: deque[list[Event]] = deque()
        self._open: dict[str, list[Event]] = {}

    def emit(self, event: Event) -> None:
        if isinstance(event, events.Prose):
            if event.message_id not in self._open:
                self._queue.append(self._open.setdefault(event.message_id, []))
            self._open[event.message_id].append(event)
        elif isinstance(event, events.MessageEnd):
            if (reply := self._open.pop(event.message_id, None)) is not None:
                reply.append(event)
        else:
            self._queue.append([event])
        while self._queue and (first := self._queue[0]):
            for each in first:
                self._emit(each)
            if isinstance(first[-1], events.Prose):
                first.clear()
            else:
                self._queue.popleft()


@dataclass
class Node:
    """A visit to a node that has not ended."""

    id: str
    name: str
    namespace: tuple[str, ...]
    parent: Node | None
    """The node whose subgraph this one is in."""
    given: Sequence[Any]
    """The messages that it started with."""
    emit: Emit
    subgraph: Subagent | None = None
    replies: set[str] = field(default_factory=set)
    """The ids of its replies that are still streaming."""
    said: set[str] = field(default_factory=set)
    """The texts of its replies, which viewers have had."""
    failure: Diagnostics = field(default_factory=Diagnostics)

    @property
    def scope(self) -> str | None:
        return self.parent.id if self.parent else None


@dataclass
class OpenCall:
    """A tool call with no result yet."""

    step: Step
    emit: Emit
    scope: str | None
    in_state: bool = True
    """Whether a message has it, so that a message will bring its result."""
    ending: events.ToolStep | None = None
    has_begun: bool = False


class Relay:
    """One run's events. All but `post` is called on the event loop."""

    def __init__(self, route_id: str, root: Path, emit: Emit) -> None:
        self.is_closed = False
        self.calls: dict[str, OpenCall] = {}
        self.last_step: list[str] = []
        """The names of the nodes in the latest step, leaving subgraphs aside."""
        self._route_id = route_id
        self._root = root
        self._emit = _OneReplyAtATime(emit).emit
        self._loop = asyncio.get_running_loop()
        self._posted: deque[tuple[str, Callable[[Node], None]]] = deque()
        self._early: defaultdict[str, list[Callable[[Node], None]]] = defaultdict(list)
        """What nodes did before the graph's stream told of their start."""
        self._nodes: dict[str, Node] = {}
        self._completed: set[str] = set()
        self._steps: dict[tuple[str, ...], tuple[int, str | None]] = {}
        self._tools: dict[str, str] = {}
        """The id of the call that each run of a tool serves."""
        self._step = 0
        self._error: BaseException | None = None
        """What the latest node to fail raised."""

    def pick_up(self, turn: Sequence[Event], answers: Mapping[str, FullAnswer]) -> None:
        """Go on with a parked turn. `answers` are by the id of the call."""
        for event in turn:
            match event:
                case events.NodeEnd(id, status="completed"):
                    self._completed.add(id)
                case events.ToolCalled(id, name, args):
                    step = _answered(ToolCall(name=name, args=args, id=id), answers.get(id))
                    emit = self._scoped(event.scope, event.subagent)
                    self.calls[id] = OpenCall(step, emit, event.scope)
                case events.ToolResult(id):
                    self.calls.pop(id, None)
        for call in self.calls.values():
            announce_call(call.emit, call.step.call)

    def post(self, node_id: str, action: Callable[[Node], None]) -> None:
        """Have `action` called with the node, on the loop. Any thread may call this."""
        self._posted.append((node_id, action))
        if not self.is_closed:
            self._loop.call_soon_threadsafe(self._take_posted)

    def take(self, namespace: tuple[str, ...], mode: str, data: JsonObject) -> None:
        """Take an item of the graph's `checkpoints` or `tasks` stream."""
        self._take_posted()
        if self.is_closed:
            return
        if mode == "checkpoints":
            # The step is over, and LangGraph tells of no end for a node that came from its cache.
            for node in [each for each in self._nodes.values() if each.namespace == namespace]:
                self._end(node, "completed", {})
            checkpoint_id = None if namespace else data["config"]["configurable"]["checkpoint_id"]
            self._steps[namespace] = data["metadata"]["step"] + 1, checkpoint_id
        elif "result" in data:
            self._take_result(data)
        elif data["id"] not in self._completed:  # A resume names a step's finished nodes again.
            self._start(namespace, data)

    def close(self, status: NodeStatus, error: str = "") -> None:
        """End whatever is still open. Calls stay open only if the run is to be resumed."""
        self._take_posted()
        self.is_closed = True
        if self._error is not None and status == "failed":
            status, error = "cancelled", ""
        if status != "interrupted":
            for id, call in [*self.calls.items()]:
                if call.ending and call.ending.error:  # It raised, and no node made that a result.
                    self._settle(ToolMessage(call.ending.error, tool_call_id=id, status="error"))
            # Once the graph has begun, a node may have run a call with no callback to tell of it.
            for call in self.calls.values():
                announce_result(call.emit, call.step.cancelled(may_have_run=bool(self._steps)))
            self.calls.clear()
        for node in reversed([*self._nodes.values()]):
            self._end(node, status, {}, error)

    def reply_grew(self, node: Node, id: str, piece: BaseMessage) -> None:
        node.replies.add(id)
        if reasoning := reasoning_of(piece):
            node.emit(events.ReasoningDelta(well_formed(reasoning), id))
        if text := str(piece.text):
            node.emit(events.TextDelta(well_formed(text), id))

    def reply_broke(self, node: Node, id: str) -> None:
        node.replies.discard(id)
        node.emit(events.MessageEnd(id))

    def reply_ended(
        self, node: Node, id: str, reply: AIMessage, show: bool, code: str, error: Exception | None
    ) -> None:
        if show:
            node.said.add(str(reply.text))
            if id not in node.replies:
                self.reply_grew(node, id, reply)
        self.reply_broke(node, id)
        if usage := reply.usage_metadata:
            provider, model = map(reply.response_metadata.get, ("model_provider", "model_name"))
            counts = usage["input_tokens"], usage["output_tokens"]
            node.emit(events.Usage(*counts, shown(provider), shown(model), shown(usage)))
        if error:
            node.emit(events.Notice("error", code, error_text(error)))

    def tool_began(
        self, node: Node, run_id: str, id: str | None, name: str, args: Any, printed: Printed
    ) -> None:
        # A node may run a model's call by hand, and so without its id.
        alike = (
            key
            for key, call in self.calls.items()
            if call.step.call["name"] == name and not call.has_begun
        )
        id = self._tools[run_id] = id or next(alike, run_id)
        if id not in self.calls:
            self._open_call(node, ToolCall(name=name, args=args, id=id), run_id).in_state = False
        call = self.calls[id]
        call.step, call.has_begun = replace(call.step, started_at=_now_ms(), printed=printed), True
        call.emit(call.step.event("running"))

    def tool_raised(self, node: Node, run_id: str, failure: Diagnostics) -> None:
        if call := self.calls.get(self._tools.get(run_id, "")):
            call.step = replace(call.step, failure=failure)

    def tool_ended(self, node: Node, run_id: str, output: Any, error: str) -> None:
        if (call := self.calls.get(self._tools.pop(run_id, ""))) is None:
            return
        call.ending = call.step.event("failed" if error else "completed", error)
        if isinstance(output, ToolMessage) and not call.in_state:
            self._settle(output)
        elif error and not call.in_state:
            self._settle(call.step.failed(error))
        elif not call.in_state:
            text = output if isinstance(output, str) else dump_json(shown(output))
            self._settle(call.step.completed(text))
        else:
            call.emit(call.ending)

    def _take_posted(self) -> None:
        while self._posted and not self.is_closed:
            node_id, action = self._posted.popleft()
            if node := self._nodes.get(node_id):
                action(node)
            else:
                self._early[node_id].append(action)

    def _start(self, namespace: tuple[str, ...], task: JsonObject) -> None:
        enclosing = (self._nodes.get(part.rpartition(":")[2]) for part in reversed(namespace))
        parent = next(filter(None, enclosing), None)
        if parent and parent.subgraph is None:
            depth = parent.parent.subgraph.depth if parent.parent and parent.parent.subgraph else 0
            parent.subgraph = Subagent(parent.name, self._route_id, depth + 1)
            start = events.SubagentStart(parent.name, None, parent.scope)
            self._scoped(parent.id, parent.subgraph)(start)
        emit = self._scoped(parent.id, parent.subgraph) if parent else self._emit
        state = task["input"]
        given = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", ())
        given = [*given] if isinstance(given, list) else []
        node = self._nodes[task["id"]] = Node(
            task["id"], task["name"], namespace, parent, given, emit
        )
        step, checkpoint_id = self._steps.get(namespace, (0, None))
        if not namespace:
            self.last_step = [*self.last_step, node.name] if step == self._step else [node.name]
            self._step = step
        emit(events.NodeStart(node.id, node.name, step, _now_ms(), checkpoint_id))
        for action in self._early.pop(node.id, ()):
            action(node)

    def _take_result(self, task: JsonObject) -> None:
        if (node := self._nodes.get(task["id"])) is None:
            return
        if task["interrupts"]:
            self._end(node, "interrupted", {})
        elif isinstance(error := task["error"], asyncio.CancelledError):
            self._end(node, "cancelled", {})
        elif error is not None and not isinstance(error, ParentCommand):
            node.failure, self._error = self._new_failure(error), error
            self._end(node, "failed", {}, error_text(error))
        else:
            # A state that is a plain `dict` is one channel.
            whole = task["result"].get("__root__")
            self._end(node, "completed", whole if isinstance(whole, dict) else task["result"])

    def _new_failure(self, error: BaseException) -> Diagnostics:
        """Where the app's code raised this, unless an inner node or a call has said so."""
        if error is self._error or not debugger_is_on():
            return Diagnostics()
        failure = diagnose(error, self._root)
        told = {(call.step.failure.file, call.step.failure.line) for call in self.calls.values()}
        is_new = failure.file and (failure.file, failure.line) not in told
        return failure if is_new else Diagnostics()

    def _end(self, node: Node, status: NodeStatus, written: JsonObject, error: str = "") -> None:
        for child in [each for each in self._nodes.values() if each.parent is node]:
            self._end(child, status, {})
        self._nodes.pop(node.id, None)
        for reply_id in [*node.replies]:
            self.reply_broke(node, reply_id)
        if node.subgraph and status != "interrupted":
            answer = "" if status == "completed" else None
            end = events.SubagentEnd(error, answer, None, node.scope)
            self._scoped(node.id, node.subgraph)(end)
        messages = _new_messages(written.get("messages"), node.given)
        self._announce(node, messages)
        update = {key: _brief(value) for key, value in written.items() if key != "messages"}
        if messages:
            update["messages"] = [{"type": message.type, "id": message.id} for message in messages]
        elif written.get("messages") and not node.given:
            update["messages"] = _brief(written["messages"])
        node.emit(
            events.NodeEnd(node.id, node.name, status, update, error, _now_ms(), node.failure)
        )

    def _announce(self, node: Node, messages: Sequence[BaseMessage]) -> None:
        """Emit what viewers lack of a node's messages. Of a subgraph's, that is its last word."""
        for place, message in enumerate(messages, 1):
            if isinstance(message, ToolMessage):
                self._settle(message)
            elif isinstance(message, AIMessage) and (not node.subgraph or place == len(messages)):
                id = message.id or f"{node.id}-{place}"
                if str(message.text) not in node.said:
                    self.reply_grew(node, id, message)
                    self.reply_broke(node, id)
                for call in message.tool_calls:
                    if call["id"] not in self.calls:
                        self._open_call(node, call, id)

    def _open_call(self, node: Node, call: ToolCall, message_id: str) -> OpenCall:
        call = ToolCall(name=call["name"], args=shown(call["args"]), id=str(call["id"]))
        announce_call(node.emit, call, message_id)
        return self.calls.setdefault(str(call["id"]), OpenCall(Step(call), node.emit, node.scope))

    def _settle(self, result: ToolMessage) -> None:
        if (call := self.calls.pop(result.tool_call_id, None)) is None:
            return
        status: StepStatus = "failed" if result.status == "error" else "completed"
        if call.step.decision == "deny":
            status = "denied"
        step = call.ending
        if step is None or step.status != status:
            step = call.step.event(status, well_formed(str(result.text)))
        extra = {**result.additional_kwargs, "b4_step": encode_step(step)}
        if call.step.asked_args is not None:
            extra[EDIT_KEY] = {"asked": call.step.asked_args, "ran": call.step.call["args"]}
        named = {"name": call.step.call["name"], "additional_kwargs": extra}
        announce_result(call.emit, result.model_copy(update=named))

    def _scoped(self, scope: str | None, subgraph: Subagent | None) -> Emit:
        def emit(event: Event) -> None:
            event.scope, event.subagent = scope, subgraph
            self._emit(event)

        return emit


def _answered(call: ToolCall, answer: FullAnswer | None) -> Step:
    if answer is None:
        return Step(call)
    if answer.args is not None:
        return Step({**call, "args": answer.args}, "once", asked_args=call["args"])
    return Step(call, "deny" if answer.choice == "deny" else "once")


def _new_messages(written: Any, given: Sequence[Any]) -> list[BaseMessage]:
    """The messages in a write, less those that the node was given and merely passes on."""
    objects = set(map(id, given))
    ids = {getattr(message, "id", None) for message in given} - {None}
    found: list[BaseMessage] = []
    for item in _items(written):
        if id(item) not in objects:
            with suppress(ValueError, NotImplementedError, KeyError):  # It is no message.
                found += convert_to_messages([item])
    return [message for message in found if message.id not in ids or message.type == "remove"]


def _items(written: Any) -> Iterator[Any]:
    match written:
        case {"$writes": list(several)} | list(several):
            for each in several:
                yield from _items(each)
        case Overwrite():
            yield from _items(written.value)
        case _ if written is not None:
            yield written


def _brief(value: Any) -> Any:
    data = shown(value)
    text = data if isinstance(data, str) else dump_json(data)
    if len(text) <= MAX_UPDATE_CHARS:
        return data
    # Masked first, as a part of a secret is harder to recognise.
    return f"{environment_secrets().mask(text)[:MAX_UPDATE_CHARS]}…"


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
