"""What an AG-UI client adds to an agent's run: its own tools, their results, and a reply's schema.

A call of a client's tool is recorded and parked apart from approval requests, so a result can never
answer one. The run that opens next closes it, with the client's result or with none.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from langchain_core.messages import ToolCall, ToolMessage

from b4tui.core.clock import now_iso
from b4tui.core.memory.b4_formats.times import shift
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import countdown
from b4tui.core.threads.client_tool_calls import CLIENT_PREFIX, ToolCallRecord
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.errors import RequestError
from b4tui.runtime.models.request import Briefing
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import Step, announce_result
from b4tui.runtime.runners.agent.state import ClientCall, StoredThread, ThreadState
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.runtime.tools.tool import RichResult
from b4tui.sdk.stores import ClientToolCallStore

NO_RESULT = "The client sent no result for this call. It may or may not have run."

_ID_TAKEN = "An earlier call in this thread had the same id. Make the call again."


@dataclass(frozen=True)
class AguiClient:
    """The client's part in one run. A run's settings hold it under `client`."""

    run_id: str
    store: ClientToolCallStore | None
    """Where the run's calls are recorded, if the app records any."""
    ttl_ms: int
    tools: Mapping[str, JsonObject] = field(default_factory=dict)
    """The definitions, by the names that the model sees."""
    response_schema: JsonObject | None = None
    results: Mapping[str, RichResult | None] = field(default_factory=dict)
    """For each parked call that this run closes: the client's result, if it sent one."""
    only_closes: bool = False
    """Whether the turn ends once those calls are closed, with no model call."""


def client_of(scope: RunScope) -> AguiClient | None:
    return scope.settings.get("client")


def closed_client_calls(scope: RunScope, before: StoredThread) -> dict[str | None, ToolMessage]:
    """A result for each parked call, by its id. Raises if the client may still send one."""
    client, closed = client_of(scope), {}
    results = client.results if client else {}
    for parked in before.client_calls:
        call = parked["call"]
        if call["id"] not in results and parked["expires_at"] > now_iso():
            raise _still_waiting(parked)
        closed[call["id"]] = _closed(parked, results.get(str(call["id"])))
    return closed


def _still_waiting(parked: ClientCall) -> RequestError:
    name = parked["call"]["name"].removeprefix(CLIENT_PREFIX)
    left = datetime.fromisoformat(parked["expires_at"]) - datetime.now(UTC)
    message = (
        f"The thread waits for an AG-UI client to run its tool {name}. Send the result from that "
        f"client, or wait until the call expires in {countdown(left.total_seconds())}."
    )
    return RequestError(409, message, "client_tool_pending")


def with_client_additions(briefing: Briefing, context: RunContext) -> Briefing:
    """The root agent's briefing, with the client's schema and tools. The app's own names win."""
    if (client := client_of(context.scope)) is None or context.subagent:
        return briefing
    context.client_tools = client.tools.keys() - {t["function"]["name"] for t in briefing.tools}
    added = (tool for name, tool in client.tools.items() if name in context.client_tools)
    return replace(
        briefing, tools=[*briefing.tools, *added], response_schema=client.response_schema
    )


async def park_client_call(call: ToolCall, context: RunContext) -> ThreadState:
    """Leave the call for the client, unless a rule denies it."""
    outcome = await asyncio.to_thread(_record_client_call, call, context)
    if isinstance(outcome, ToolMessage):
        announce_result(context.emit, outcome)
        return {"messages": [outcome]}
    return {"client_calls": [outcome]}


@asynccontextmanager
async def recorded(call: ToolCall, context: RunContext) -> AsyncIterator[None]:
    """Record a call of the app's own tool. If that fails, the tool does not run."""
    client = client_of(context.scope)
    if client is None or client.store is None:
        yield
        return
    record = replace(_new_record(call, context, client), kind="server")
    await asyncio.to_thread(client.store.issue, record)
    try:
        yield
    finally:
        await asyncio.to_thread(
            client.store.settle,
            thread_id=record.thread_id,
            tool_call_id=record.tool_call_id,
            at=now_iso(),
        )


def _record_client_call(call: ToolCall, context: RunContext) -> ClientCall | ToolMessage:
    client, name = client_of(context.scope), call["name"].removeprefix(CLIENT_PREFIX)
    assert client is not None
    assert client.store is not None
    if context.route.app.rules.current().check("clientTool", name).decision == "deny":
        return Step(call).denied(Refusal("clientTool", name))
    expires_at = shift(now_iso(), client.ttl_ms)
    record = replace(
        _new_record(call, context, client),
        tool_name=name,
        interrupt_id=f"client-{call['id']}",
        expires_at=expires_at,
    )
    client.store.issue(record)
    # A model may repeat an id, and the earlier call's result must not answer this one.
    if client.store.get(record.thread_id, record.tool_call_id) != record:
        return Step(call).failed(_ID_TAKEN)
    return ClientCall(call=call, started_ms=Step(call).started_at, expires_at=expires_at)


def _new_record(call: ToolCall, context: RunContext, client: AguiClient) -> ToolCallRecord:
    return ToolCallRecord(
        thread_id=context.scope.thread_id,
        tool_call_id=str(call["id"]),
        interrupt_id="",
        tool_name=call["name"],
        run_id=client.run_id,
        route_id=f"{context.route.id}#agent",
        issued_at=now_iso(),
        parent_tool_call_id=context.task_call_id,
    )


def _closed(parked: ClientCall, result: RichResult | None) -> ToolMessage:
    step = Step(parked["call"], started_at=parked["started_ms"])
    if result is None:
        return step.failed(NO_RESULT)
    message = step.completed(result.text)
    if result.images:
        message.content = [{"type": "text", "text": result.text}, *result.images]
    return message
