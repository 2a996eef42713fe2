"""A thread's model calls, listed from their index alone."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.model_calls.call_files import BodyRef, CallFiles
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.fork_origin import ForkOrigin

Outcome = Literal["done", "failed", "cancelled", "unfinished"]

_REASONS = (
    *("finish_reason", "stop_reason", "finishReason", "blockReason", "done_reason"),
    *("reason", "status"),  # The Responses API gives a reason only if it is incomplete.
)
_MODEL_IN_URL = re.compile(r"/models/([^/:]+):")


@dataclass(frozen=True)
class Tokens:
    input: int
    """All that the model read, which includes the two counts of the cache."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class ModelCall:
    id: str
    turn: int
    """Counted from 1, by the user's messages."""
    purpose: str
    """`agent`, `summary`, `tool`, or `app` for a call from a graph or a workflow."""
    subagent: str | None
    task_call_id: str | None
    """The `task` call that started the subagent."""
    tool_call_id: str | None
    """The call whose tool asked the model itself."""
    node: str | None
    model: str
    url: str
    """Empty if no HTTP request was seen. The request is then what LangChain gave the model."""
    started: float
    """Seconds since 1970, by the runtime's clock, like the other two times."""
    first_token: float | None
    ended: float | None
    outcome: Outcome
    ending: str
    """The provider's finish reason, or what went wrong."""
    tokens: Tokens | None
    retries: tuple[ModelCall, ...] = ()
    """The failed attempts before this one, with the same request."""
    bodies: dict[str, BodyRef] = field(default_factory=dict, repr=False, compare=False)

    @property
    def caller(self) -> str:
        """Who made the call, in a word or two."""
        purpose = self.node or self.purpose if self.purpose == "app" else self.purpose
        if self.subagent:
            return self.subagent if purpose == "agent" else f"{self.subagent} {purpose}"
        return purpose


def list_calls(files: CallFiles) -> list[ModelCall]:
    """Oldest first, with each request's failed attempts folded into its last."""
    calls: dict[str, ModelCall] = {}
    failures: dict[object, ModelCall] = {}
    for record in files.records():
        call = _call(record)
        # Equal bodies have the same place on disk.
        request = record["run"], call.url, call.task_call_id, *record.get("request", [call.id])
        if (failure := failures.pop(request, None)) and (failure.ended or 0) <= call.started:
            del calls[failure.id]
            call = replace(call, retries=(*failure.retries, replace(failure, retries=())))
        if call.outcome == "failed":
            failures[request] = call
        calls[call.id] = call
    return list(calls.values())


def call_before(calls: list[ModelCall], call: ModelCall) -> ModelCall | None:
    """The latest earlier call by the same caller, which is the one to compare with."""
    earlier = reversed(calls[: [each.id for each in calls].index(call.id)])
    same = call.caller, call.task_call_id
    return next((each for each in earlier if (each.caller, each.task_call_id) == same), None)


def call_replaced(
    app: App, origin: ForkOrigin, calls: list[ModelCall], call: ModelCall
) -> ModelCall | None:
    """For the agent's first call in a fork, the one that the origin made in its place. Blocks."""

    def first_of_its_turn(among: list[ModelCall]) -> ModelCall | None:
        return next((c for c in among if (c.turn, c.caller) == (call.turn, call.caller)), None)

    if origin.turn != call.turn - 1 or call.subagent or first_of_its_turn(calls) != call:
        return None
    return first_of_its_turn(list_calls(CallFiles(app, origin.thread_id)))


def _call(record: JsonObject) -> ModelCall:
    facts, url = record.get("facts", {}), record.get("url", "")
    in_url = _MODEL_IN_URL.search(url)
    outcome, ending = _ending(record, facts)
    return ModelCall(
        id=record["id"],
        turn=record["turn"],
        purpose=record.get("purpose", "app"),
        subagent=record.get("subagent"),
        task_call_id=record.get("task_call_id"),
        tool_call_id=record.get("tool_call_id"),
        node=record.get("node"),
        model=str(in_url[1] if in_url else facts.get("model") or record.get("model", "")),
        url=url,
        started=record["started"],
        first_token=record.get("first_token"),
        ended=record.get("ended"),
        outcome=outcome,
        ending=ending,
        tokens=_tokens({key: value for key, value in facts.items() if isinstance(value, int)}),
        bodies={name: record[name] for name in ("request", "prompt", "reply") if name in record},
    )


def _ending(record: JsonObject, facts: JsonObject) -> tuple[Outcome, str]:
    if "ended" not in record:
        return "unfinished", "unfinished"
    if (record.get("status") or 0) >= 300:
        return "failed", f"HTTP {record['status']}"
    reason = next((str(facts[key]) for key in _REASONS if key in facts), "")
    if facts.get("status") == "failed":
        return "failed", "an error in the reply"
    if reason not in ("", "in_progress"):
        return "done", reason
    if record.get("cancelled"):
        return "cancelled", "cancelled"
    if error := record.get("error"):
        return "failed", error
    # Only servers of Chat Completions are known to end a whole reply with no reason.
    may_be_whole = "/completions" in record.get("url", "")
    return ("done", "no reason given") if may_be_whole else ("failed", "broken off")


def _tokens(counts: dict[str, int]) -> Tokens | None:
    def first(*keys: str) -> int:
        return next((counts[key] for key in keys if key in counts), 0)

    # Anthropic leaves the cache out of its input, and Gemini its thoughts out of its output.
    read, written = first("cache_read_input_tokens"), first("cache_creation_input_tokens")
    given = first("prompt_tokens", "promptTokenCount", "prompt_eval_count")
    made = first("completion_tokens", "output_tokens", "candidatesTokenCount", "eval_count")
    tokens = Tokens(
        given or first("input_tokens") + read + written,
        made + first("thoughtsTokenCount"),
        read or first("cached_tokens", "cachedContentTokenCount", "prompt_cache_hit_tokens"),
        written,
    )
    return tokens if tokens.input or tokens.output else None
