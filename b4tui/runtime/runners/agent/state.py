"""What a thread remembers between steps and across restarts. All of it is plain data."""

from __future__ import annotations

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from langchain_core.messages import AnyMessage, ToolCall
from langgraph.graph.message import add_messages

from b4tui.core.approvals.requests import Answer
from b4tui.core.clock import now_iso
from b4tui.core.text.json_text import JsonObject


class AnsweredGate(TypedDict):
    key: str
    candidate: str
    detail: JsonObject | None
    """What was shown, where the call's arguments alone do not settle that."""
    answer: Answer


class PendingCall(TypedDict):
    """A tool call to attempt, with the answers that its gates have had so far."""

    call: ToolCall
    answers: list[AnsweredGate]
    child: NotRequired[ThreadState]
    """For a `task` call that is resumed: where its subagent picks up."""
    after: NotRequired[str | None]
    """For a workspace call: the id of the one before it in the same reply."""


class ParkedCall(TypedDict):
    """A job that stopped at a gate. Nothing of its tool has run."""

    job: PendingCall
    key: str
    candidate: str
    detail: JsonObject | None
    suggestions: list[str]
    envelope: JsonObject


class ParkedTask(TypedDict):
    """A `task` call whose subagent has prompts waiting."""

    job: PendingCall
    child: ThreadState


class RunningSummary(TypedDict):
    summary: str
    coveredCount: int
    """How many messages, from the first, the summary stands in for."""


def _collect(parked: list[Any], new: list[Any] | None) -> list[Any]:
    return [] if new is None else parked + new


def _last(_: Any, new: Any) -> Any:
    return new


class ThreadState(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    prompts: Annotated[list[ParkedCall], _collect]
    parked_tasks: Annotated[list[ParkedTask], _collect]
    held_jobs: Annotated[list[PendingCall], _collect]
    """Workspace calls that need no answer, but follow one that does. None clears these three."""
    todos: Annotated[list[JsonObject] | None, _last]
    """Parallel calls may each write a plan."""
    summary: RunningSummary | None
    resumed: list[PendingCall]
    """The jobs that the current run starts with, if it is a resume."""
    params: dict[str, Any]
    turn: JsonObject | None
    """How the last turn ended. None while one is running or parked."""


def waiting_prompts(state: ThreadState) -> list[ParkedCall]:
    """An agent's own, then those of its subagents at any depth."""
    children = (task["child"] for task in state.get("parked_tasks", ()))
    return [*state.get("prompts", ()), *(p for child in children for p in waiting_prompts(child))]


def turn_end(status: Literal["done", "failed", "stopped"], error: str | None = None) -> JsonObject:
    return {"status": status, "endedAt": now_iso(), **({"error": error} if error else {})}
