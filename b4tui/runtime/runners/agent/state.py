"""What a thread remembers between steps and across restarts. The keys are a stored format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NotRequired, TypedDict, cast

from langchain_core.messages import AnyMessage, ToolCall
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph.message import add_messages
from langgraph.types import StateSnapshot

from b4tui.core.approvals.requests import Answer
from b4tui.core.clock import now_iso
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.json_values import plain
from b4tui.runtime.message_cache import MessageCache

_envelopes = MessageCache[JsonObject]()


class AnsweredGate(TypedDict):
    key: str
    candidate: str
    detail: JsonObject | None
    """What was shown, where the call's arguments alone do not settle that."""
    answer: Answer
    reason: NotRequired[str]
    asked_args: NotRequired[JsonObject]
    """If the answer edited the call: the arguments that the model gave."""
    value: NotRequired[Any]
    """What the tool's `interrupt()` returns."""


class PendingCall(TypedDict):
    """A tool call to attempt, with the answers that its gates have had so far."""

    call: ToolCall
    answers: list[AnsweredGate]
    child: NotRequired[ThreadState]
    """For a `task` call that is resumed: where its subagent picks up."""
    after: NotRequired[str | None]
    """For a workspace call: the id of the one before it in the same reply."""


class ParkedCall(TypedDict):
    """A call that stopped at a gate, before its tool ran, or at an `interrupt()` in its tool."""

    job: PendingCall
    key: str
    candidate: str
    detail: JsonObject | None
    suggestions: list[str]
    envelope: JsonObject


class ParkedTask(TypedDict):
    """A `task` call whose subagent has approval requests waiting."""

    job: PendingCall
    child: ThreadState


class ClientCall(TypedDict):
    """A call that waits for an AG-UI client to run its own tool."""

    call: ToolCall
    started_ms: int
    expires_at: str


class RunningSummary(TypedDict):
    summary: str
    coveredCount: int
    """How many messages, from the first, the summary stands in for."""


class StateRevision(TypedDict):
    """The fields of a route's `state.py`, after this many writes."""

    revision: int
    values: JsonObject


def _newest(stored: StateRevision, new: StateRevision) -> StateRevision:
    """An agent with no `state.py` has an empty value, which a resumed subagent writes back."""
    return new if new.get("revision", 0) >= stored.get("revision", 0) else stored


def _collect(parked: list[Any], new: list[Any] | None) -> list[Any]:
    return [] if new is None else parked + new


def _last(_: Any, new: Any) -> Any:
    return new


class ThreadState(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    prompts: Annotated[list[ParkedCall], _collect]
    parked_tasks: Annotated[list[ParkedTask], _collect]
    held_jobs: Annotated[list[PendingCall], _collect]
    """Workspace calls that need no answer, but follow one that does."""
    client_calls: Annotated[list[ClientCall], _collect]
    """Only the root agent has any. None clears these four."""
    todos: Annotated[list[JsonObject] | None, _last]
    """Parallel calls may each write a plan."""
    summary: RunningSummary | None
    resumed: list[PendingCall]
    """The calls that the current run starts with, if it is a resume."""
    params: dict[str, Any]
    route_state: Annotated[StateRevision, _newest]
    """Parallel calls may each write it, and the latest revision holds all their writes."""
    response: JsonObject | None
    """The last turn's final answer, if the agent has a `response_format`."""
    turn: JsonObject | None
    """How the last turn ended. None while one is running or parked."""


def parked_calls(state: ThreadState) -> list[ParkedCall]:
    """The calls that wait for an answer: an agent's own, then its subagents' at any depth."""
    children = (task["child"] for task in state.get("parked_tasks", ()))
    return [*state.get("prompts", ()), *(p for child in children for p in parked_calls(child))]


def turn_end(status: Literal["done", "failed", "stopped"], error: str | None = None) -> JsonObject:
    return {"status": status, "endedAt": now_iso(), **({"error": error} if error else {})}


@dataclass(frozen=True)
class StoredThread:
    """A thread at its latest checkpoint, with the results of calls that finished after it."""

    snapshot: StateSnapshot
    found: CheckpointTuple | None = field(default=None, kw_only=True)
    """The agent's checkpoint, if it alone gave the snapshot."""

    @staticmethod
    def at(found: CheckpointTuple) -> StoredThread:
        """An agent's thread at a checkpoint that has no pending writes."""
        channels, made = found.checkpoint["channel_values"], found.checkpoint["ts"]
        values = {name: channels[name] for name in ThreadState.__annotations__ if name in channels}
        about = found.config, found.metadata, made, found.parent_config
        return StoredThread(StateSnapshot(values, (), *about, (), ()), found=found)

    @property
    def checkpoint_id(self) -> str | None:
        return self.snapshot.config["configurable"].get("checkpoint_id")

    @property
    def state(self) -> ThreadState:
        return cast(ThreadState, self.snapshot.values)

    @property
    def messages(self) -> list[AnyMessage]:
        return list(self.snapshot.values.get("messages", []))

    @property
    def waiting(self) -> list[ParkedCall]:
        return parked_calls(self.state)

    @property
    def client_calls(self) -> list[ClientCall]:
        return self.state.get("client_calls", [])

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.snapshot.values.get("params", {}))

    @property
    def interrupt_ids(self) -> list[str]:
        return [parked["envelope"]["interruptId"] for parked in self.waiting]

    def values(self) -> JsonObject | None:
        if self.checkpoint_id is None:
            return None
        optional = {
            "todos": self.state.get("todos"),
            "runningSummary": self.state.get("summary"),
            "structured_response": self.state.get("response"),
        }
        fields = self.snapshot.values.get("route_state", {}).get("values", {})
        present = {name: value for name, value in optional.items() if value is not None}
        messages = [*map(_envelope_of if self.found else plain, self.messages)]
        return {**fields, **self.params, **present, "messages": messages}

    def interrupts(self) -> list[JsonObject]:
        return [_pending_entry(parked["envelope"]) for parked in self.waiting]

    def to_json(self) -> JsonObject:
        turn = self.snapshot.values.get("turn")
        return {
            "config": self.snapshot.config,
            "created_at": self.snapshot.created_at,
            "metadata": {**(self.snapshot.metadata or {}), **({"b4:turn": turn} if turn else {})},
            "next": ["__interrupt__"] if self.waiting or self.client_calls else [],
            "parent_config": self.snapshot.parent_config,
            "values": self.values(),
        }


def _envelope_of(message: AnyMessage) -> JsonObject:
    debugs = debugger_is_on()
    return _envelopes.get(message, debugs) or _envelopes.keep(message, plain(message), debugs)


def _pending_entry(envelope: JsonObject) -> JsonObject:
    grant = {"grant": envelope["grant"]} if "grant" in envelope else {}
    return {"interruptId": envelope["interruptId"], "resumeKey": None, "value": envelope, **grant}
