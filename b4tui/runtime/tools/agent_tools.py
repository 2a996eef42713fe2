# ruff: noqa: N802 - the tool has B4's name.
"""The tools whose results the agent loop acts on: `writeTodos`, and `task` for a subagent."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import BaseModel

from b4tui.core.permissions.rules import Rule
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, TASK_TOOL_NAME, Action, Text, Tool, preview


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


@dataclass(frozen=True)
class Delegation:
    """A result that is still to be had, by running a subagent."""

    subagent: str
    input: str


def task_tool(route_id: str, child_ids: Mapping[str, str], approve: Collection[str]) -> Tool:
    def task(subagent: str, input: Text) -> Action:
        """Have a subagent do a piece of work. Put all that it needs to know in `input`."""
        rule = Rule("subagent", dump_json([route_id, subagent]))
        run = partial(Delegation, subagent, input)
        if subagent not in approve:
            return Action(run, vetoes=[rule])
        detail = {
            "parentRouteId": route_id,
            "subagentName": subagent,
            "subagentRouteId": child_ids[subagent],
            "inputPreview": preview(input),
        }
        return Action(run, [rule], details={rule: detail})

    # The model is offered the names as an enum.
    task.__annotations__["subagent"] = Literal[tuple(child_ids)]
    return Tool.from_planner(TASK_TOOL_NAME, task, task)
