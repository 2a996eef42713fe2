"""Recording the LangChain models and tools that a graph, chain or workflow calls.

A transcript has only what viewers saw, which is not enough to replay a turn. Each entry here is
a `reply`, a `result` or an `answer`. They are kept with the transcript, and are a stored format.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.evals.drift import digest
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.runners.stored_transcript import shown

current_recorder: ContextVar[Any] = ContextVar("current_recorder", default=None)


class CallRecorder(BaseCallbackHandler):
    """Gives `keep` an entry for each call that ends, on whichever thread made the call."""

    run_inline = True

    def __init__(self, keep: Callable[[JsonObject], None]) -> None:
        self.asked: dict[UUID, JsonObject] = {}
        """For each open call: a model's `node` and `request`, or a tool's name and `args`."""
        self._keep = keep
        self._nodes: dict[str, str] = {}
        """By namespace: a node's name, after those of the nodes that it is in."""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Hear of each call in this context, even one that is given no config."""
        _register_hook()
        token = current_recorder.set(self)
        try:
            yield
        finally:
            current_recorder.reset(token)

    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        metadata = about.get("metadata") or {}
        namespace = metadata.get("langgraph_checkpoint_ns")
        if namespace and namespace not in self._nodes:
            name = metadata["langgraph_node"]
            match metadata.get("langgraph_path"):
                case ("__pregel_push", int(index), *_):  # One of the tasks that `Send` made.
                    name += f"[{index}]"
            outer = namespace.rpartition("|")[0]
            while outer and outer not in self._nodes:  # A node's later subgraphs are numbered.
                outer = outer.rpartition("|")[0]
            self._nodes[namespace] = f"{self._nodes[outer]}/{name}" if outer else name

    def on_chat_model_start(
        self,
        serialized: JsonObject,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **about: Any,
    ) -> None:
        sent, options = about.get("invocation_params") or {}, about.get("options") or {}
        schema = options.get("ls_structured_output_format") or sent.get("response_format")
        parts = (
            [each.text for each in messages[0] if each.type == "system"],
            [sent.get("tools"), schema],
            [each.text for each in messages[0] if each.type != "system"],
        )
        namespace = (about.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        self.asked[run_id] = {
            "node": self._nodes.get(namespace, ""),
            "request": "-".join(digest(self._comparable(shown(part))) for part in parts),
        }

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        asked, reply = self.asked.pop(run_id, None), first_reply(response)
        if asked is not None and reply is not None:
            calls = [{"tool": call["name"], "args": call["args"]} for call in reply.tool_calls]
            fields = {"node": asked["node"], "text": str(reply.text), "calls": calls} | asked
            self._keep({"reply": shown({key: value for key, value in fields.items() if value})})

    def on_tool_start(
        self, serialized: JsonObject, input_str: str, *, run_id: UUID, **about: Any
    ) -> None:
        args = {"input": input_str} if about.get("inputs") is None else about["inputs"]
        self.asked[run_id] = {"tool": serialized.get("name"), "args": shown(args)}

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        if asked := self.asked.pop(run_id, None):
            self._keep({"result": asked | _outcome(output)})

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        if (asked := self.asked.pop(run_id, None)) and isinstance(error, Exception):
            outcome = {} if isinstance(error, GraphBubbleUp) else {"error": error_text(error)}
            self._keep({"result": asked | outcome})

    def _comparable(self, part: Any) -> Any:
        """A part of a request, as it goes into the digest."""
        return part


@contextmanager
def recording_into(keep: Callable[[JsonObject], None]) -> Iterator[None]:
    """Record a run, unless an eval does. A deployed app's clients must not get hidden replies."""
    if current_recorder.get() or not debugger_is_on():
        yield
    else:
        with CallRecorder(keep).listening():
            yield


def answer_entries(
    requests: Sequence[JsonObject], answers: Mapping[str, FullAnswer]
) -> Iterator[JsonObject]:
    for envelope in (request["envelope"] for request in requests):
        asked = {name: value for name, value in envelope.items() if name != "grant"}
        given = answers[envelope["interruptId"]]
        fields = {name: getattr(given, name) for name in ("choice", "reason", "args", "value")}
        yield {"answer": {"envelope": asked, **fields}}


def first_reply(response: LLMResult) -> AIMessage | None:
    first = next((each for choices in response.generations for each in choices), None)
    message = getattr(first, "message", None)
    return message if isinstance(message, AIMessage) else None


@cache
def _register_hook() -> None:
    from langchain_core.tracers.context import register_configure_hook

    register_configure_hook(current_recorder, inheritable=True)


def _outcome(output: Any) -> JsonObject:
    """What a tool gave, as a case's result. It is empty if only running the tool would do."""
    match output:
        case Command(update={"messages": [ToolMessage() as message], **state}, goto=(), graph=None):
            return _outcome(message) | ({"state": shown(state)} if state else {})
        case Command() | [Command(), *_]:
            return {}
        case ToolMessage(status="error"):
            return {"error": str(output.text) or "failed"}
        case ToolMessage(content=str(text)):
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
                # Only where LangChain would make the same text of it again.
                is_exact = json.dumps(value, ensure_ascii=False, allow_nan=False) == text
                if is_exact and isinstance(value, dict | int | float):
                    return {"result": shown(value)}
            return {"result": shown(text)}
        case ToolMessage():
            return {"result": shown(output.content)}
    return {"result": shown(output)}
