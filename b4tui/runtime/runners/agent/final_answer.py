"""The final answer of an agent that has a `response_format`.

The model gives it as a call of `finalAnswer`. Every provider takes that beside other tools, where
a provider's own JSON mode may rule out tools, or limit the schema.
"""

from __future__ import annotations

import re
import uuid

from langchain_core.messages import AIMessage, HumanMessage, ToolCall
from pydantic import BaseModel, ValidationError

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.events import MessageEnd, TextDelta
from b4tui.runtime.json_values import parse_storable
from b4tui.runtime.runners.agent.context import RunContext
from b4tui.runtime.runners.agent.model_call import call_model
from b4tui.runtime.runners.agent.results import Step, announce_result, last_batch
from b4tui.runtime.runners.agent.state import ThreadState, turn_end
from b4tui.runtime.tools.agent_tools import ANSWER_TOOL_NAME
from b4tui.runtime.tools.tool import list_faults

MAX_ANSWER_ATTEMPTS = 3

_REMINDER = f"Now give your final answer, by calling {ANSWER_TOOL_NAME}."
_NOT_ALONE = f"Call {ANSWER_TOOL_NAME} once and alone, after you have the other calls' results."
_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


async def call_for_answer(
    state: ThreadState, context: RunContext, response_format: type[BaseModel]
) -> ThreadState:
    """One model call, which ends the turn only with an answer that fits."""
    faults = context.answer_faults
    if len(faults) >= MAX_ANSWER_ATTEMPTS:
        raise B4Error(
            f"The model gave no answer that fits {response_format.__name__} in "
            f"{MAX_ANSWER_ATTEMPTS} attempts. The last: {faults[-1]}"
        )
    reminder = [HumanMessage(_REMINDER)] if state["messages"][-1].type == "ai" else []
    update = await call_model(state, context, reminder)
    messages = update["messages"]
    reply = next(message for message in messages if isinstance(message, AIMessage))

    if not reply.tool_calls:
        text = reply.text.strip()
        try:
            fenced = _FENCED.fullmatch(text)
            return {
                **update,
                "response": _validated(response_format, fenced[1] if fenced else text),
            }
        except ValidationError:
            faults.append(f"It wrote text instead of calling {ANSWER_TOOL_NAME}.")
            return {**update, "turn": None}

    calls = [call for call in last_batch(messages)[1] if call["name"] == ANSWER_TOOL_NAME]
    if not calls:
        return update
    try:
        if len(reply.tool_calls) == 1:
            answer = _validated(response_format, dump_json(calls[0]["args"]))
            return _accepted(update, context, calls[0], answer)
        faults.append(_NOT_ALONE)
    except ValidationError as error:
        faults.append(f"Invalid arguments for {ANSWER_TOOL_NAME}. {list_faults(error)}")
    results = [Step(call).failed(faults[-1]) for call in calls]
    for result in results:
        announce_result(context.emit, result)
    return {**update, "messages": [*messages, *results]}


def _validated(response_format: type[BaseModel], text: str) -> JsonObject:
    answer = response_format.model_validate_json(text)
    data: JsonObject = parse_storable(answer.model_dump_json(by_alias=True))
    return data


def _accepted(
    update: ThreadState, context: RunContext, call: ToolCall, answer: JsonObject
) -> ThreadState:
    """End the turn with the answer as text too, which any client and a parent agent can read."""
    result, said_id = Step(call).completed("Accepted."), str(uuid.uuid4())
    said = AIMessage(f"```json\n{dump_json(answer, indent=2)}\n```", id=said_id)
    announce_result(context.emit, result)
    context.emit(TextDelta(said.text, said_id))
    context.emit(MessageEnd(said_id))
    messages = [*update["messages"], result, said]
    return {**update, "messages": messages, "response": answer, "turn": turn_end("done")}
