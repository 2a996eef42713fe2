"""A run's events as AG-UI's. A client rejects a stream that leaves open anything that it began."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from ag_ui import core as ag

from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.client_tool_calls import CLIENT_PREFIX
from b4tui.protocol import events
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.protocol.encoder import encode_notice, encode_step
from b4tui.protocol.messages import as_object, content_text
from b4tui.runtime.runs.run import SHUTTING_DOWN
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME

PROTOCOL_VERSION = "1.0"

Encoded = Iterator[ag.BaseEvent]


def frames(encoded: Iterable[ag.BaseEvent]) -> bytes:
    """The events as SSE. The package's own encoder fails on a lone surrogate."""
    data = (dump_json(event.model_dump(by_alias=True)) for event in encoded)
    return "".join(f"data: {each}\n\n" for each in data).encode()


class AguiEncoder:
    """One run's stream. A subagent's `subagentRunId` is its events' scope."""

    def __init__(
        self,
        thread_id: str,
        run_id: str,
        client_tools: Collection[str] = (),
        closed_calls: Collection[str] = (),
    ) -> None:
        self._ids: JsonObject = {"thread_id": thread_id, "run_id": run_id}
        self._client_tools = client_tools
        self._unstreamed = set(closed_calls)
        """The calls whose events the client does not get: it has the result, or gets a plan."""
        self._client_calls: dict[str, events.ToolCalled] = {}
        """Held until the end, since a client runs what it is shown, and a rule may deny that."""
        self._plan_calls: dict[str, events.ToolCalled] = {}
        """Held too, and shown only if they fail to make a plan."""
        self._prose: dict[str | None, tuple[type[events.Event], str]] = {}
        """The kind and the id of each scope's open message."""
        self._subagents: dict[str, None] = {}
        self._steps: Counter[tuple[str | None, str]] = Counter()
        self._interrupts: list[ag.Interrupt] = []
        self._usage: list[ag.TokenUsage] = []

    @property
    def is_parked(self) -> bool:
        return bool(self._interrupts or self._client_calls)

    def started(self) -> ag.BaseEvent:
        return ag.RunStartedEvent(**self._ids, protocol_version=PROTOCOL_VERSION)

    def encode(self, event: events.Event) -> Encoded:
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                yield from self._write(event)
            case events.MessageEnd():
                yield from self._close_prose(event.scope)
            case events.ToolCalled():
                yield from self._call(event)
            case events.ToolStep() | events.ToolResult() if event.id not in self._unstreamed:
                yield from self._progress(event)
            case events.SubagentStart() | events.SubagentEnd():
                yield from self._subagent(event)
            case events.NodeStart() | events.NodeEnd():
                yield from self._step(event)
            case events.Interrupt(request, envelope):
                yield from self._release(request.tool_call_id or "")
                self._interrupts.append(_interrupt(request, envelope))
            case _:
                yield from self._annotate(event)

    def finish(self, done: events.Done, result: Any = None, pending: Iterable[str] = ()) -> Encoded:
        """End the stream. `pending` names earlier runs' calls that still wait for the client."""
        if done.error and done.error != SHUTTING_DOWN:
            yield from self.fail(done.error)
            return
        outcome: Any
        if done.error or done.cancelled:
            yield from self._close_all("cancelled")
            outcome = ag.RunFinishedCancelledOutcome()
        else:
            for call in self._client_calls.values():
                yield from _whole_call(call, call.name.removeprefix(CLIENT_PREFIX))
            yield from self._close_all(None if self._interrupts else "unterminated")
            waiting = [*pending, *self._client_calls] or None
            outcome = (
                ag.RunFinishedInterruptOutcome(interrupts=self._interrupts)
                if self._interrupts
                else ag.RunFinishedSuccessOutcome(pending_tool_call_ids=waiting)
            )
        yield ag.RunFinishedEvent(**self._ids, outcome=outcome, result=result, usage=self._total())

    def fail(self, message: str, code: str | None = None) -> Encoded:
        yield from self._close_all("unterminated")
        yield ag.RunErrorEvent(message=message, code=code, usage=self._total())

    def _write(self, event: events.Prose) -> Encoded:
        scope, is_text = event.scope, isinstance(event, events.TextDelta)
        id = _message_id(scope, event.message_id) + ("" if is_text else ":reasoning")
        about: JsonObject = {"message_id": id, "subagent_run_id": scope}
        if not event.text:
            return
        if self._prose.get(scope) != (type(event), id):
            yield from self._close_prose(scope)
            self._prose[scope] = type(event), id
            if is_text:
                yield ag.TextMessageStartEvent(**about, role="assistant")
            else:
                yield ag.ReasoningStartEvent(**about)
                yield ag.ReasoningMessageStartEvent(**about, role="reasoning")
        kind = ag.TextMessageContentEvent if is_text else ag.ReasoningMessageContentEvent
        yield kind(**about, delta=event.text)

    def _close_prose(self, scope: str | None) -> Encoded:
        if scope not in self._prose:
            return
        kind, id = self._prose.pop(scope)
        if kind is events.TextDelta:
            yield ag.TextMessageEndEvent(message_id=id, subagent_run_id=scope)
        else:
            yield ag.ReasoningMessageEndEvent(message_id=id, subagent_run_id=scope)
            yield ag.ReasoningEndEvent(message_id=id, subagent_run_id=scope)

    def _call(self, call: events.ToolCalled) -> Encoded:
        yield from self._close_prose(call.scope)
        if call.replayed:  # The run that parked it has shown it.
            return
        if call.scope is None and call.name in self._client_tools:
            self._client_calls[call.id] = call
        elif call.scope is None and call.name == PLAN_TOOL_NAME:
            self._plan_calls[call.id] = call
        else:
            yield from _whole_call(call, call.name)

    def _release(self, call_id: str) -> Encoded:
        """Show a held call that the server has dealt with, under a name that no client runs."""
        if call := self._client_calls.pop(call_id, None) or self._plan_calls.pop(call_id, None):
            yield from _whole_call(call, call.name)

    def _progress(self, event: events.ToolStep | events.ToolResult) -> Encoded:
        if event.status == "running" and event.id in self._plan_calls:
            return
        yield from self._release(event.id)
        if isinstance(event, events.ToolStep):
            # Tracebacks and printed text are for the app's developer.
            step = encode_step(replace(event, diagnostics=Diagnostics()))
            yield ag.CustomEvent(name="b4.step", value=step, subagent_run_id=event.scope)
            return
        stored = as_object(as_object(event.output).get("kwargs"))
        yield ag.ToolCallResultEvent(
            message_id=str(uuid.uuid4()),
            tool_call_id=event.id,
            content=content_text(stored.get("content")),
            role="tool",
            subagent_run_id=event.scope,
        )

    def _subagent(self, event: events.SubagentStart | events.SubagentEnd) -> Encoded:
        scope = str(event.scope)
        if isinstance(event, events.SubagentStart):
            self._subagents[scope] = None
            is_subgraph = self._steps[event.parent_call_id, event.name] > 0
            yield ag.SubagentStartedEvent(
                subagent_run_id=scope,
                name=event.name,
                description=event.description,
                parent_tool_call_id=None if is_subgraph else scope,
                parent_subagent_run_id=event.parent_call_id,
            )
            return
        del self._subagents[scope]
        yield from self._close_prose(scope)
        if event.answer is None:
            message = event.error or "The subagent did not finish."
            yield ag.SubagentErrorEvent(subagent_run_id=scope, message=message)
        else:
            outcome = ag.SubagentFinishedSuccessOutcome()
            yield ag.SubagentFinishedEvent(
                subagent_run_id=scope, result=event.answer, outcome=outcome
            )

    def _step(self, event: events.NodeStart | events.NodeEnd) -> Encoded:
        """Parallel visits to one node make one step, since AG-UI tells steps apart by name."""
        key, begins = (event.scope, event.name), isinstance(event, events.NodeStart)
        self._steps[key] += 1 if begins else -1
        if self._steps[key] == int(begins):
            kind = ag.StepStartedEvent if begins else ag.StepFinishedEvent
            yield kind(step_name=event.name, subagent_run_id=event.scope)

    def _annotate(self, event: events.Event) -> Encoded:
        match event:
            case events.PlanUpdate(todos, call_id):
                if call_id and self._plan_calls.pop(call_id, None):
                    self._unstreamed.add(call_id)
                yield ag.ActivitySnapshotEvent(
                    message_id=f"b4:plan:{event.scope or self._ids['run_id']}",
                    activity_type="b4.plan",
                    content={"todos": list(map(asdict, todos))},
                    replace=True,
                    subagent_run_id=event.scope,
                )
            case events.Notice():
                value = encode_notice(event)
                yield ag.CustomEvent(name="b4.notice", value=value, subagent_run_id=event.scope)
            case events.Usage(provider=provider, model=model, report=report):
                read = ag.token_usage_from_langchain_metadata
                self._usage += filter(None, [read(report, provider=provider, model=model)])

    def _close_all(self, code: str | None) -> Encoded:
        """Close what is open. Subagents end with the error `code`, or else as suspended."""
        for scope in list(self._prose):
            yield from self._close_prose(scope)
        for scope, name in +self._steps:
            yield ag.StepFinishedEvent(step_name=name, subagent_run_id=scope)
        for scope in reversed(self._subagents):
            if code:
                message = "The run ended before the subagent did."
                yield ag.SubagentErrorEvent(subagent_run_id=scope, message=message, code=code)
            else:
                own = [each.id for each in self._interrupts if each.subagent_run_id == scope]
                outcome = ag.SubagentFinishedSuspendedOutcome(interrupt_ids=own or None)
                yield ag.SubagentFinishedEvent(subagent_run_id=scope, outcome=outcome)

    def _total(self) -> list[ag.TokenUsage] | None:
        return ag.aggregate_token_usage(self._usage) or None


def _message_id(scope: str | None, id: str) -> str:
    """A graph repeats its subgraph's last message, and a message can have only one owner."""
    return f"{scope}:{id}" if scope else id


def _whole_call(call: events.ToolCalled, name: str) -> Encoded:
    about: JsonObject = {"tool_call_id": call.id, "subagent_run_id": call.scope}
    parent = _message_id(call.scope, call.message_id)
    yield ag.ToolCallStartEvent(**about, tool_call_name=name, parent_message_id=parent)
    yield ag.ToolCallArgsEvent(**about, delta=dump_json(call.arguments))
    yield ag.ToolCallEndEvent(**about)


def _interrupt(request: ApprovalRequest, envelope: JsonObject) -> ag.Interrupt:
    choices = [*request.choices, *["always"] * bool(request.rules)]
    answers = {"type": "string", "enum": choices}
    return ag.Interrupt(
        id=request.id,
        reason=request.kind,
        message=request.summary,
        tool_call_id=request.tool_call_id,
        subagent_run_id=request.task_call_id,
        response_schema=request.value_schema if request.takes_value else answers,
        metadata=envelope,
    )
