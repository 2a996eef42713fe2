# ruff: noqa: N802 - the tools have B4's names.
"""The tools that an agent gets for its plan, its subagents, its skills and its final answer."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pydantic import BaseModel

from b4tui.core.permissions.rules import Rule
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.models.tool_schemas import portable
from b4tui.runtime.tools.tool import (
    PLAN_TOOL_NAME,
    TASK_TOOL_NAME,
    Action,
    Text,
    Tool,
    ToolError,
    preview,
)

SKILL_TOOL_NAME = "readSkill"
ANSWER_TOOL_NAME = "finalAnswer"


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


def skill_tool(bodies: Mapping[str, str]) -> Tool:
    def readSkill(name: str) -> JsonObject:
        """Get the instructions of one of your skills."""
        if name not in bodies:
            return {"result": f"Unknown skill: {name}. Available: {', '.join(bodies)}"}
        return {"result": bodies[name]}

    return Tool.from_function(SKILL_TOOL_NAME, readSkill)


def answer_tool(response_format: type[BaseModel]) -> Tool:
    """The tool whose arguments are the final answer. The agent loop takes its calls itself."""

    def finalAnswer() -> None:
        """Give your final answer. End every turn with this call, alone, instead of with text."""
        raise ToolError(f"Only a model can call {ANSWER_TOOL_NAME}.")

    parameters = portable(response_format.model_json_schema())
    if "properties" not in parameters:
        raise TypeError("response_format must be a model with fields. Put this value in a field.")
    tool = Tool.from_function(ANSWER_TOOL_NAME, finalAnswer)
    function = tool.schema["function"] | {"parameters": parameters}
    return replace(tool, schema=tool.schema | {"function": function})
