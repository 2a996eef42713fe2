"""Where a graph has paused, as approval requests, and their answers as what resumes it.

A request is stored as its `envelope`, with the id of LangGraph's `interrupt` that it answers and
the `form` that the answer takes: a `value`, one `decision`, or one of several `decisions`.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langgraph.types import Command, Interrupt, PregelTask, StateSnapshot

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.errors import RequestError
from b4tui.runtime.runners.graph.relay import OpenCall
from b4tui.runtime.runners.stored_transcript import shown
from b4tui.runtime.tools.tool import preview


def requests_of(
    state: StateSnapshot, calls: Mapping[str, OpenCall], after: Sequence[str] = ()
) -> list[JsonObject]:
    """What a paused graph asks. `after` names the nodes that it is set to stop after."""
    unclaimed = dict(calls)
    requests = [
        request
        for task in _unfinished(state)
        for interrupt in task.interrupts
        for request in _of_interrupt(interrupt, task.name, unclaimed)
    ]
    if before := list(dict.fromkeys(_nodes_not_begun(state))):
        envelope = _envelope("breakpoint", {"before": before, "after": list(after)})
        requests.append({"envelope": envelope, "form": "breakpoint"})
    return requests


def require_allowed(envelope: JsonObject, answer: FullAnswer) -> None:
    """Refuse a decision that the middleware does not allow for the tool."""
    choices = envelope.get("choices", ("once", "deny"))
    if answer.args is None and ("deny" if answer.choice == "deny" else "once") not in choices:
        allowed = [*choices, *(["edited arguments"] if "args" in envelope["accepts"] else [])]
        message = f"The app takes only this answer to the call: {' or '.join(allowed)}"
        raise RequestError(400, message, "answer_not_accepted")


def is_declined(requests: Sequence[JsonObject], answers: Mapping[str, FullAnswer]) -> bool:
    """Whether a question got no value or a breakpoint no go-ahead, which ends the turn."""
    return any(
        request["form"] in ("value", "breakpoint") and _answer(request, answers).choice == "deny"
        for request in requests
    )


def resume_input(requests: Sequence[JsonObject], answers: Mapping[str, FullAnswer]) -> Any:
    """The graph's input. Each answer goes under its interrupt's id, and so reaches no other."""
    values: JsonObject = {}
    for request in requests:
        answer = _answer(request, answers)
        match request["form"]:
            case "value":
                values[request["interrupt"]] = answer.value
            case "decision":
                values[request["interrupt"]] = _decision(request, answer)
            case "decisions":
                batch = values.setdefault(request["interrupt"], {"decisions": []})
                batch["decisions"].append(_decision(request, answer))
    return Command(resume=values) if values else None


def held_calls(
    requests: Sequence[JsonObject], calls: Mapping[str, OpenCall]
) -> dict[str, OpenCall]:
    """The calls that wait to begin. A tool that asks for itself must begin again to be answered."""
    askers = {each["envelope"]["toolCallId"] for each in requests if each.get("fromTool")}
    return {id: call for id, call in calls.items() if id not in askers}


def could_stray(requests: Sequence[JsonObject], calls: Mapping[str, OpenCall]) -> bool:
    """Whether a batch's answers, which count by position, could land on a call not asked about."""
    batched = [request["envelope"] for request in requests if request["form"] == "decisions"]
    asked = {request["envelope"].get("toolCallId") for request in requests}
    scopes = {envelope.get("callId") for envelope in batched}
    return any(id not in asked and call.scope in scopes for id, call in calls.items())


def ask_the_same(these: Sequence[JsonObject], those: Sequence[JsonObject]) -> bool:
    """Whether the same interrupts wait, on the same calls in the same order."""

    def subjects(requests: Sequence[JsonObject]) -> list[tuple[Any, ...]]:
        return [
            (
                each["interrupt"],
                each["envelope"]["detail"].get("toolName"),
                each["envelope"].get("args"),
            )
            for each in requests
            if "interrupt" in each
        ]

    return subjects(these) == subjects(those)


def answers_by_call(
    requests: Sequence[JsonObject], answers: Mapping[str, FullAnswer]
) -> dict[str, FullAnswer]:
    return {
        request["envelope"]["toolCallId"]: _answer(request, answers)
        for request in requests
        if "toolCallId" in request["envelope"]
    }


def _answer(request: JsonObject, answers: Mapping[str, FullAnswer]) -> FullAnswer:
    return answers[request["envelope"]["interruptId"]]


def _unfinished(state: StateSnapshot) -> list[PregelTask]:
    """Names alone will not do, since `Send` makes several tasks of one node."""
    return [task for task in state.tasks if task.name in state.next and task.result is None]


def _nodes_not_begun(state: StateSnapshot) -> Iterator[str]:
    """The nodes that wait at a breakpoint, in the graph or in a subgraph."""
    for task in _unfinished(state):
        inner = task.state if isinstance(task.state, StateSnapshot) else None
        if inner and inner.next:
            yield from (f"{task.name}/{name}" for name in _nodes_not_begun(inner))
        elif not task.interrupts:
            yield task.name


def _of_interrupt(
    interrupt: Interrupt, node: str, calls: dict[str, OpenCall]
) -> Iterator[JsonObject]:
    value, schema = shown(interrupt.value), interrupt.response_schema
    source = {"interrupt": interrupt.id}
    if reviews := _reviews(value):
        for action, review in reviews:
            allowed = review["allowed_decisions"]
            request = _of_action(action, allowed, review.get("args_schema"), calls)
            yield source | request | {"form": "decisions"}
    elif isinstance(schema, dict) and _is_tool_approval(value):
        yield source | _of_action(value, *_decisions_in(schema), calls) | {"form": "decision"}
    else:
        envelope = _envelope("question", {"value": value, "node": node}, accepts=["value"])
        envelope |= {"valueSchema": shown(schema)} if schema else {}
        yield source | {"envelope": envelope, "form": "value"}


def _reviews(value: Any) -> list[tuple[JsonObject, JsonObject]]:
    """The actions of the middleware's batch, each with its settings. None if it is no batch."""
    match value:
        case {"action_requests": list(actions), "review_configs": list(configs)}:
            pairs = list(zip(actions, configs, strict=False))
            if len(actions) == len(configs) and all(_is_review(*pair) for pair in pairs):
                return pairs
    return []


def _is_review(action: Any, config: Any) -> bool:
    match action, config:
        case {"name": str(), "args": dict()}, {"allowed_decisions": [_, *_]}:
            return True
    return False


def _is_tool_approval(value: Any) -> bool:
    match value:
        case {"type": "tool_approval", "tool_call_id": str(), "name": str(), "args": dict()}:
            return True
    return False


def _decisions_in(schema: JsonObject) -> tuple[list[str], JsonObject | None]:
    """The allowed decisions and the arguments' schema, for a call that is asked on its own."""
    definitions = schema.get("$defs", {})
    mapping = schema.get("discriminator", {}).get("mapping")
    allowed = [*mapping] if mapping else [schema.get("properties", {}).get("type", {}).get("const")]
    args = definitions.get("EditedAction", {}).get("properties", {}).get("args")
    if args and "$ref" in args:
        args = definitions[args["$ref"].rpartition("/")[2]]
    return allowed, args and {**args, "$defs": definitions}


def _of_action(
    action: JsonObject, allowed: Sequence[str], schema: Any, calls: dict[str, OpenCall]
) -> JsonObject:
    name, args = action["name"], action["args"]
    can_deny = "reject" in allowed or "respond" in allowed
    can_edit = "edit" in allowed and debugger_is_on()
    detail = {"toolName": name, "argsPreview": preview(dump_json(args)), "suggestedPattern": ""}
    # The middleware's own description only repeats the name and the arguments.
    if reason := str(action.get("description", "")).partition("\n\nTool: ")[0]:
        detail["reason"] = reason
    envelope = _envelope(
        "tool",
        detail,
        args=args,
        accepts=["reason"] * can_deny + ["args"] * can_edit,
        choices=["once"] * ("approve" in allowed) + ["deny"] * can_deny,
    )
    envelope |= {"argsSchema": schema} if schema and can_edit else {}
    alike = (
        id
        for id, call in calls.items()
        if (call.step.call["name"], call.step.call["args"]) == (name, args)
    )
    request: JsonObject = {"denial": "reject" if "reject" in allowed else "respond"}
    if call_id := action.get("tool_call_id") or next(alike, None):
        envelope["toolCallId"] = call_id
        if call := calls.pop(call_id, None):
            envelope |= {"callId": call.scope} if call.scope else {}
            request["fromTool"] = call.has_begun
    return request | {"envelope": envelope}


def _decision(request: JsonObject, answer: FullAnswer) -> JsonObject:
    if answer.choice == "deny":
        reason = answer.reason or ("" if request["denial"] == "reject" else "Denied by user.")
        return {"type": request["denial"], **({"message": reason} if reason else {})}
    if answer.args is None:
        return {"type": "approve"}
    name = request["envelope"]["detail"]["toolName"]
    return {"type": "edit", "edited_action": {"name": name, "args": answer.args}}


def _envelope(kind: str, detail: JsonObject, **fields: Any) -> JsonObject:
    return {
        "interruptId": f"perm-{time.time_ns() // 1_000_000}-{secrets.token_hex(6)}",
        "type": "permission-request",
        "kind": kind,
        "detail": detail,
        "allowAlways": False,
        **fields,
    }
