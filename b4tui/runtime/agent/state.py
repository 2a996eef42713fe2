"""What a thread remembers between steps and across restarts. All of it is plain data."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AnyMessage, ToolCall
from langgraph.graph.message import add_messages

from b4tui.core.clock import now_iso
from b4tui.core.jsontext import JsonObject

Answer = Literal["once", "always", "deny"]


class AnsweredGate(TypedDict):
    key: str
    candidate: str
    answer: Answer


class Job(TypedDict):
    """A tool call to attempt, with the answers that its gates have had so far."""

    call: ToolCall
    answers: list[AnsweredGate]


class Prompt(TypedDict):
    """A job that stopped at a gate. Nothing of its tool has run."""

    job: Job
    key: str
    candidate: str
    suggestions: list[str]
    envelope: JsonObject


def _collect(parked: list[Prompt], new: list[Prompt] | None) -> list[Prompt]:
    return [] if new is None else parked + new


class ThreadState(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    prompts: Annotated[list[Prompt], _collect]
    """Writing None clears them."""
    resumed: list[Job]
    """The jobs that the current run starts with, if it is a resume."""
    params: dict[str, Any]
    turn: JsonObject | None
    """How the last turn ended. None while one is running or parked."""


def turn_end(status: Literal["done", "failed", "stopped"], error: str | None = None) -> JsonObject:
    return {"status": status, "endedAt": now_iso(), **({"error": error} if error else {})}
