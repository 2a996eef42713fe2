"""LangGraph's `interrupt()` in an agent's tool, as a request that takes a value.

The call is parked like one at a gate, with the values so far. LangGraph never sees the interrupt,
so a value can reach no other call. On a resume the tool starts again from its top.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import Any

from langgraph._internal._constants import CONFIG_KEY_DURABILITY, CONFIG_KEY_SCRATCHPAD
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from b4tui.runtime.approvals.gates import QUESTION, new_envelope
from b4tui.runtime.json_values import plain
from b4tui.runtime.runners.agent.state import ParkedCall, PendingCall
from b4tui.runtime.tools.tool import ToolError


def supply_values(pending: PendingCall) -> None:
    """Have the `interrupt()` calls of this graph task return the user's values, in order."""
    values = deque(answer["value"] for answer in pending["answers"] if "value" in answer)
    if not values:
        return
    settings = get_config()["configurable"]
    scratchpad = settings[CONFIG_KEY_SCRATCHPAD]

    def next_place() -> int:
        if values:
            scratchpad.resume.append(values.popleft())
        return int(scratchpad.interrupt_counter())

    def value_for_inner_graph(consume: bool = False) -> Any:
        return (values.popleft() if consume else values[0]) if values else None

    settings[CONFIG_KEY_SCRATCHPAD] = replace(
        scratchpad, interrupt_counter=next_place, get_null_resume=value_for_inner_graph
    )


def reset_durability() -> None:
    """Keep a tool's graph from inheriting "sync", which fails if it has no checkpointer."""
    get_config()["configurable"].pop(CONFIG_KEY_DURABILITY, None)


def park_question(pending: PendingCall, raised: GraphInterrupt) -> ParkedCall:
    interrupts, call = raised.args[0], pending["call"]
    if len(interrupts) != 1:
        # Values are matched by order, which parallel branches do not keep.
        raise ToolError(f"{call['name']} must ask one question at a time, with interrupt()")
    detail = {"value": plain(interrupts[0].value), "toolName": call["name"]}
    envelope = new_envelope(QUESTION, call, detail)
    envelope |= {"allowAlways": False, "accepts": ["value", "reason"]}
    if schema := interrupts[0].response_schema:
        envelope["valueSchema"] = plain(schema)
    return ParkedCall(
        job=pending, key=QUESTION, candidate="", detail=None, suggestions=[], envelope=envelope
    )
