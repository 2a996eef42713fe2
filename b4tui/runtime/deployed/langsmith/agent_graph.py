"""An agent as a graph that a LangGraph server runs, with each approval request as an interrupt.

The model and tool nodes are the runtime's own, so a call is parked in the state as it always is.
Only the `approval` node interrupts. It does nothing else, so it is safe to replay.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, TypedDict, get_type_hints

from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages
from langgraph.pregel import Pregel
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.gates import resumed_calls
from b4tui.runtime.approvals.resume_entries import parse_entry, read_answers
from b4tui.runtime.errors import RequestError
from b4tui.runtime.runners.agent.agent_loop import (
    MAX_MODEL_CALLS,
    SUBAGENT_GRAPH,
    begin_node,
    model_node,
    tool_node,
)
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.results import Step, last_batch
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import PendingCall, ThreadState, parked_calls
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.sdk.params import current_params

_NOTHING_WAITS = dict.fromkeys(("prompts", "parked_tasks", "held_jobs", "client_calls", "answers"))
_HOW_TO_ANSWER = 'Resume with "once", "deny", or {"payload": "deny", "reason": "…"}'


def _merge(answers: JsonObject, new: JsonObject | None) -> JsonObject:
    return {} if new is None else answers | new


class HostedState(ThreadState, total=False):
    answers: Annotated[JsonObject, _merge]
    """By request id, until every request has one."""


_STATE_FIELDS = get_type_hints(HostedState, include_extras=True)


class _Request(TypedDict):
    envelope: JsonObject


class HostedAgent:
    """The nodes of one run. The server makes the graph anew for each, resumes included."""

    def __init__(self, route: AgentRoute, make_scope: Callable[[JsonObject], RunScope]) -> None:
        self._route = route
        self._make_scope = make_scope
        self._context: RunContext | None = None

    def graph(self) -> Pregel[Any, Any, Any, Any]:
        fields: JsonObject = dict.fromkeys(self._route.param_names, Any)
        fields["messages"] = Annotated[list[AnyMessage], add_messages]
        given: Any = TypedDict("given", fields, total=False)  # type: ignore[misc]
        state: Any = TypedDict("state", fields | _STATE_FIELDS, total=False)  # type: ignore[misc]
        graph = StateGraph(state, input_schema=given)
        graph.add_node("open", self._open, input_schema=state, destinations=("model",))
        graph.add_node("model", self._model, destinations=("tool", "approval", END))
        graph.add_node("tool", self._tool, input_schema=PendingCall)
        graph.add_node("approval", _ask, input_schema=_Request)
        graph.add_node("resume", self._resume, destinations=("tool",))
        graph.add_edge(START, "open").add_edge("tool", "model").add_edge("approval", "resume")
        return graph.compile().with_config(recursion_limit=4 * MAX_MODEL_CALLS + 10)

    async def _open(self, state: Any) -> Command[Any]:
        """Begin a turn. A call that was waiting gets its result before the new message."""
        messages: list[Any] = state["messages"]
        new = len(messages)
        while new and messages[new - 1].type == "human":
            new -= 1
        if new == len(messages):
            raise ValueError('An agent takes {"messages": […]} that end with a user\'s message.')
        unrun = {parked["job"]["call"]["id"] for parked in state.get("prompts", ())}
        closed = [
            Step(call).cancelled(may_have_run=call["id"] not in unrun)
            for call in last_batch(messages[:new])[1]
        ]
        todos = state.get("todos")
        update = _NOTHING_WAITS | {
            "params": {name: state[name] for name in self._route.param_names if name in state},
            "todos": self._route.first_plan if todos is None else todos,
            "turn": None,
            "response": None,
        }
        if closed:
            everything = RemoveMessage(REMOVE_ALL_MESSAGES)
            update["messages"] = [everything, *messages[:new], *closed, *messages[new:]]
        return Command(update=update, goto="model")

    async def _model(self, state: HostedState, runtime: Runtime[Any]) -> Command[Any]:
        if waiting := parked_calls(state):
            return Command(goto=[Send("approval", {"envelope": p["envelope"]}) for p in waiting])
        context = self._entered(state)
        step = await model_node(state, runtime.override(context=context))
        said = step.update.get("messages", []) if isinstance(step.update, dict) else []
        _keep_streamed_id(context, said, state["messages"])
        if step.goto == END:
            await context.record_episode([*state["messages"], *said], failed=False)
        return step

    async def _tool(self, state: PendingCall, runtime: Runtime[Any]) -> ThreadState:
        if self._context is None:
            # The server is retrying a run that died in this step, and no call may run twice.
            return {"messages": [Step.of(state).cancelled(may_have_run=True)]}
        current_params.set(self._context.scope.params)
        return await tool_node(state, runtime.override(context=self._context))

    async def _resume(self, state: HostedState, runtime: Runtime[Any]) -> Command[Any]:
        answers = {id: FullAnswer(**fields) for id, fields in state["answers"].items()}
        resumed: HostedState = {**state, "resumed": resumed_calls(state, answers)}
        calls = await begin_node(resumed, runtime.override(context=self._entered(state)))
        return Command(update=_NOTHING_WAITS, goto=calls)

    def _entered(self, state: ThreadState) -> RunContext:
        if self._context is None:
            scope = self._make_scope(state["params"])
            self._context = RunContext(self._route, scope, SUBAGENT_GRAPH, write=lambda _: None)
            self._context.state.load(state)
        current_params.set(self._context.scope.params)
        return self._context


def _keep_streamed_id(context: RunContext, said: list[AnyMessage], past: list[AnyMessage]) -> None:
    """Store a reply under the id of its pieces, or a client would show it twice."""
    # Some servers give every reply the same id, and a message replaces one that has its id.
    if (reply := context.reply) and reply.chunk_id not in (None, *(m.id for m in past)):
        for message in said:
            message.id = reply.chunk_id if message.id == reply.id else message.id


async def _ask(state: _Request) -> JsonObject:
    """Interrupt until the answer is one that the request takes. No rule is ever saved."""
    envelope: JsonObject = state["envelope"] | {"allowAlways": False}
    id = envelope["interruptId"]
    while True:
        given = interrupt(envelope)
        is_entry = isinstance(given, dict) and "value" not in envelope["accepts"]
        entry = given if is_entry else {"payload": given}
        try:
            entries = [parse_entry({"status": "resolved", **entry, "interruptId": id})]
            return {"answers": {id: asdict(read_answers(entries, [envelope])[id])}}
        except RequestError as error:
            envelope = envelope | {"error": str(error) if error.details else _HOW_TO_ANSWER}
