"""LangChain's callbacks, which tell what the models and tools inside a node do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from b4tui.core.errors import B4Error
from b4tui.core.models.providers import PROVIDER_URLS
from b4tui.core.models.reply_endings import (
    BadEnding,
    IncompleteReplyError,
    gives_reason,
    stated_ending,
)
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.debugging.printed import Printed, capture_into
from b4tui.runtime.debugging.tracebacks import diagnose
from b4tui.runtime.runners.agent.results import Step
from b4tui.runtime.runners.call_recorder import first_reply
from b4tui.runtime.runners.graph.relay import OpenCall, Relay
from b4tui.runtime.runners.stored_transcript import shown

T = TypeVar("T")


@dataclass
class _ModelRun:
    owes_reason: bool
    """Whether a stream of this model's is cut if it ends with no finish reason."""
    has_streamed: bool = False


class ReplyCheck(BaseCallbackHandler):
    """Makes a model call raise if its reply is cut off.

    LangChain would return it as it is, and would even mend a call's cut arguments and run it.
    """

    raise_error = True
    run_inline = True

    def __init__(self) -> None:
        self._models: dict[UUID, _ModelRun] = {}

    def on_chat_model_start(
        self, serialized: JsonObject, messages: Any, *, run_id: UUID, **about: Any
    ) -> None:
        is_known = (about.get("metadata") or {}).get("ls_provider") in PROVIDER_URLS
        is_excused = (serialized or {}).get("kwargs", {}).get("require_finish_signal") is False
        self._models[run_id] = _ModelRun(is_known and not is_excused)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **about: Any) -> None:
        if model := self._models.get(run_id):
            model.has_streamed = True

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **about: Any) -> None:
        model, reply = self._models.pop(run_id, None), first_reply(response)
        if model is None or reply is None:
            return
        ending = stated_ending(reply)
        if not ending and model.has_streamed and model.owes_reason and not gives_reason(reply):
            ending = BadEnding("stream_cut")
        calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
        names = [call["name"] or "a tool" for call in calls]
        error = IncompleteReplyError(ending, names) if ending else None
        self._replied(run_id, reply, ending.code if ending else "", error)
        if error:
            raise error

    def _replied(self, run_id: UUID, reply: AIMessage, code: str, error: Exception | None) -> None:
        """A reply has ended, badly if there is an error."""


class AnswerCheck(BaseCallbackHandler):
    """Stops a call that the user denied, or edited, from running as the model asked for it.

    The graph sees to that itself, unless it was changed to ask no more while the prompt waited.
    """

    raise_error = True
    run_inline = True

    def __init__(self, calls: Mapping[str, OpenCall]) -> None:
        self._steps = {id: call.step for id, call in calls.items()}

    def on_tool_start(self, serialized: JsonObject, input_str: str, **about: Any) -> None:
        step = self._steps.get(about.get("tool_call_id") or "")
        if step is None or step.call["name"] != serialized.get("name"):
            return
        if step.decision == "deny" or _lost_its_edit(step, about.get("inputs") or {}):
            raise B4Error(
                f"The graph no longer asks about {step.call['name']}, so it ignored your answer. "
                "The call did not run. Send a message to go on."
            )


class NodeCallbacks(ReplyCheck):
    """Tells a relay of each model and tool call, from whichever thread the node runs on."""

    def __init__(self, relay: Relay, root: Path) -> None:
        super().__init__()
        self._root = root
        self._relay = relay
        self._nodes: dict[UUID, str] = {}
        """The id of the node that makes each call."""
        self._unstreamed: set[UUID] = set()

    # A model streams, even under `invoke`, if a handler has these two methods.
    def tap_output_aiter(self, run_id: UUID, output: T) -> T:
        return output

    def tap_output_iter(self, run_id: UUID, output: T) -> T:
        return output

    def on_chat_model_start(
        self, serialized: JsonObject, messages: Any, *, run_id: UUID, **about: Any
    ) -> None:
        super().on_chat_model_start(serialized, messages, run_id=run_id, **about)
        self._begin(run_id, about)
        if TAG_NOSTREAM in (about.get("tags") or ()):
            self._unstreamed.add(run_id)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **about: Any) -> None:
        super().on_llm_new_token(token, run_id=run_id)
        self._require_running()
        message = getattr(about.get("chunk"), "message", None)
        if message is not None and run_id not in self._unstreamed:
            self._tell(run_id, self._relay.reply_grew, message)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        self._models.pop(run_id, None)
        self._tell(run_id, self._relay.reply_broke)

    def on_tool_start(
        self, serialized: JsonObject, input_str: str, *, run_id: UUID, **about: Any
    ) -> None:
        self._begin(run_id, about)
        name, args = serialized.get("name") or "", about.get("inputs") or {"input": input_str}
        # This runs inline, so the tool takes on its context.
        capture_into(printed := Printed())
        self._tell(run_id, self._relay.tool_began, about.get("tool_call_id"), name, args, printed)

    def on_tool_end(self, output: Any, *, run_id: UUID, **about: Any) -> None:
        capture_into(None)
        self._tell(run_id, self._relay.tool_ended, output, "")

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **about: Any) -> None:
        capture_into(None)
        if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._tell(run_id, self._relay.tool_raised, diagnose(error, self._root))
            self._tell(run_id, self._relay.tool_ended, None, error_text(error))

    def _replied(self, run_id: UUID, reply: AIMessage, code: str, error: Exception | None) -> None:
        is_shown = run_id not in self._unstreamed
        self._tell(run_id, self._relay.reply_ended, reply, is_shown, code, error)

    def _begin(self, run_id: UUID, about: JsonObject) -> None:
        self._require_running()
        if namespace := (about.get("metadata") or {}).get("langgraph_checkpoint_ns"):
            self._nodes[run_id] = namespace.rpartition(":")[2].partition("|")[0]

    def _require_running(self) -> None:
        """A synchronous node outlives a cancel, but it gets no further model or tool."""
        if self._relay.is_closed:
            raise B4Error("The run has ended.")

    def _tell(self, run_id: UUID, method: Callable[..., None], *args: Any) -> None:
        if node_id := self._nodes.get(run_id):
            self._relay.post(node_id, lambda node: method(node, str(run_id), *args))


def _lost_its_edit(step: Step, given: JsonObject) -> bool:
    """Whether an argument that the user changed is back to what the model asked for."""
    asked, edited = step.asked_args, step.call["args"]
    return asked is not None and any(
        shown(given.get(name)) == asked.get(name) != edited.get(name) for name in asked | edited
    )
