# ruff: noqa: N802 - the tool has B4's name.
"""The `writeTodos` tool."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, Text, Tool


class PlanItem(BaseModel):
    content: Text
    status: Literal["pending", "in_progress", "completed"]


@dataclass(frozen=True)
class NewPlan:
    """A result that also replaces the thread's plan."""

    todos: list[JsonObject]


def writeTodos(todos: list[PlanItem]) -> NewPlan:
    """Replace your whole plan with these items."""
    return NewPlan([todo.model_dump() for todo in todos])


PLAN_TOOL = Tool.from_function(PLAN_TOOL_NAME, writeTodos)
