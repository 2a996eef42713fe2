"""Recorded replies and results for the LangChain models and tools that a route's own code calls.

A node makes its models itself, and LangChain has no hook that sees them all: its cache misses
`stream`, and any model that opts out. So the public methods that every call goes through are
wrapped. Each runs LangChain's own code on a substitute, so callbacks, parsers and the check of a
tool's arguments stay real. While no case runs, the wrappers change nothing.
"""

from __future__ import annotations

import asyncio
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolCall, ToolMessage
from langchain_core.messages.utils import message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, ToolException
from langgraph.types import Command

from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import RecordedReply
from b4tui.core.evals.drift import drift_between
from b4tui.core.evals.placeholders import ID_OR_TIME, map_texts
from b4tui.core.evals.report import Difference
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.events import Emit
from b4tui.protocol.messages import json_or_text
from b4tui.runtime.evals.substitutes import ADD_OR_RUN, RENEW, Substitutes
from b4tui.runtime.runners.agent.results import Step, announce_call, announce_result
from b4tui.runtime.runners.call_recorder import CallRecorder, current_recorder
from b4tui.runtime.tools.tool import ToolError, call_app
from b4tui.sdk.scripted_chat import ScriptedChatModel

_SEND_INDEX = re.compile(r"\[\d+\]")

in_case: ContextVar[bool] = ContextVar("in_case", default=False)
"""Whether this code is known to work for a case. A thread that the app starts is not."""
_running: set[GraphReplay] = set()


class GraphReplay(CallRecorder):
    """One turn of a graph, chain or workflow. With a real model, it only stands in for tools."""

    raise_error = True

    def __init__(self, substitutes: Substitutes) -> None:
        self._entries: list[JsonObject] = []
        super().__init__(self._entries.append)
        self._substitutes = substitutes
        self._has_replies = bool(substitutes.replies and substitutes.replies[None])
        self._tool_call_ids: dict[UUID, str | None] = {}
        self._replaced: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        _wrap_langchain()
        _running.add(self)
        try:
            with self.listening():
                yield
        finally:
            _running.remove(self)

    @property
    def replies(self) -> list[RecordedReply]:
        """What the models said, each with its node and the digest of its request."""
        portable = self._substitutes.placeholders.portable
        return [RecordedReply(**portable(e["reply"])) for e in self._entries if "reply" in e]

    def announce_calls(self, emit: Emit) -> None:
        """Emit the events of the tools' calls, for a route that emits none itself."""
        for number, made in enumerate(e["result"] for e in self._entries if "result" in e):
            step = Step(ToolCall(name=made["tool"], args=made["args"], id=f"tool_{number}"))
            value = made.get("result")
            done = step.completed(value if isinstance(value, str) else dump_json(value))
            announce_call(emit, step.call)
            announce_result(emit, step.failed(made["error"]) if "error" in made else done)

    def model_for(self, model: BaseChatModel, *, streams: bool) -> BaseChatModel:
        if self._is_free(type(model).__name__) or isinstance(model, _GraphReplayChat):
            return model
        return _GraphReplayChat(
            reply_to=self._reply_to,
            gives_chunk=streams,
            cache=False,
            tags=model.tags,
            metadata=model.metadata,
        )

    def tool_for(self, tool: BaseTool) -> BaseTool:
        function = self._substitutes.functions.get(tool.name)
        if function is None and tool.name in self._substitutes.run:
            return tool
        self._replaced.add(tool.name)

        def bound(args: Any, kwargs: JsonObject, run_id: UUID) -> Callable[[], Any]:
            if function is None:
                return partial(self._result_of, run_id)
            return partial(function, *args, **{k: v for k, v in kwargs.items() if k in tool.args})

        def run(*args: Any, run_manager: Any, **kwargs: Any) -> Any:
            result = bound(args, kwargs, run_manager.run_id)()
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        async def arun(*args: Any, run_manager: Any, **kwargs: Any) -> Any:
            return await call_app(bound(args, kwargs, run_manager.run_id))

        copy = tool.model_copy(update={"response_format": "content"})
        vars(copy).update(_run=run, _arun=arun)  # The two that LangChain has a subclass define.
        return copy

    def on_chat_model_start(self, serialized: JsonObject, messages: Any, **about: Any) -> None:
        if serialized.get("id", [""])[-1] != _GraphReplayChat.__name__:
            self.on_llm_start(serialized, [])
        super().on_chat_model_start(serialized, messages, **about)

    def on_llm_start(self, serialized: JsonObject, prompts: Any, **about: Any) -> None:
        """Stop a call that the wrappers missed, such as of a model that is no chat model."""
        if not self._is_free(name := serialized.get("id", [""])[-1]):
            raise self._failure(f"This call of {name} cannot be replayed. Use --live.")

    def on_tool_start(self, serialized: JsonObject, input_str: str, **about: Any) -> None:
        """Stop a tool that the wrappers missed, which has a `run` method of its own."""
        if (name := serialized.get("name")) not in {*self._substitutes.run, *self._replaced}:
            raise self._failure(f"{name} cannot give a recorded result. List it under `run`.")
        self._tool_call_ids[about["run_id"]] = about.get("tool_call_id")
        super().on_tool_start(serialized, input_str, **about)

    def _is_free(self, model_class: str) -> bool:
        """Whether a model may be asked. A scripted one needs no recording."""
        is_scripted = model_class == ScriptedChatModel.__name__
        return self._substitutes.replies is None or (is_scripted and not self._has_replies)

    def _comparable(self, part: Any) -> Any:
        """Many prompts tell the time, which is no drift."""
        return map_texts(self._substitutes.placeholders.portable(part), partial(ID_OR_TIME.sub, ""))

    def _reply_to(self, run_id: UUID) -> AIMessageChunk:
        """The unused reply that fits best, since parallel nodes ask in any order."""
        assert self._substitutes.replies is not None
        asked, left = RecordedReply(**self.asked[run_id]), self._substitutes.replies[None]
        with self._lock:
            fitting = [each for each in left if _may_answer(each, asked)]
            if not fitting:
                who = f"The node {asked.node}" if asked.node else "The route"
                raise self._failure(f"{who} called a model more often than was recorded. {RENEW}")
            reply = max(fitting, key=partial(_likeness, asked))
            left.remove(reply)
            self._substitutes.drift += drift_between([reply], [asked])
            return self._substitutes.as_message(reply)

    def _result_of(self, run_id: UUID) -> Any:
        asked, placeholders = self.asked[run_id], self._substitutes.placeholders
        try:
            with self._lock:
                found = self._substitutes.take_result(asked["tool"], asked["args"], ADD_OR_RUN)
        except ToolError as error:
            raise ToolException(str(error)) from None
        value, call_id = placeholders.filled(found.result), self._tool_call_ids[run_id]
        if not found.state or call_id is None:
            return value
        message = ToolMessage(
            value if isinstance(value, str) else dump_json(value), tool_call_id=call_id
        )
        return Command(update={**placeholders.filled(found.state), "messages": [message]})

    def _failure(self, problem: str) -> B4Error:
        # The route's code may catch the error, and the case must fail all the same.
        self._substitutes.differences.append(Difference("error", problem))
        return B4Error(problem)


class _GraphReplayChat(BaseChatModel):
    reply_to: Callable[[UUID], AIMessageChunk]
    gives_chunk: bool
    """Whether the caller streams. It then gets the whole reply as one chunk."""

    @property
    def _llm_type(self) -> str:
        return "replay"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **sent: Any
    ) -> ChatResult:
        chunk = self.reply_to(run_manager.run_id)
        # OpenAI's structured output is read from where its client would have put it.
        if "response_format" in sent and isinstance(parsed := json_or_text(chunk.text), dict):
            chunk.additional_kwargs["parsed"] = parsed
        message = chunk if self.gives_chunk else message_chunk_to_message(chunk)
        return ChatResult(generations=[ChatGeneration(message=message)])


def _may_answer(reply: RecordedReply, asked: RecordedReply) -> bool:
    """A reply is for its own node, or for the very request that it answered."""
    nodes = {_SEND_INDEX.sub("", each.node) for each in (reply, asked)}
    return not reply.node or len(nodes) == 1 or reply.request == asked.request


def _likeness(asked: RecordedReply, reply: RecordedReply) -> tuple[int, bool]:
    parts = zip(reply.request.split("-"), asked.request.split("-"), strict=False)
    return sum(was == now for was, now in parts), reply.node == asked.node


def _current_replay() -> GraphReplay | None:
    if isinstance(replay := current_recorder.get(), GraphReplay):
        return replay
    if _running and not in_case.get():
        raise B4Error(
            "A model or a tool was called on a thread that the app started, where an eval cannot "
            "stand in for it. Use asyncio.to_thread, or LangChain's ContextThreadPoolExecutor."
        )
    return None


@cache
def _wrap_langchain() -> None:
    for name in ("generate", "agenerate", "stream", "astream"):
        _wrap(BaseChatModel, name, partial(GraphReplay.model_for, streams="stream" in name))
    for name in ("run", "arun"):
        _wrap(BaseTool, name, GraphReplay.tool_for)


def _wrap(base: type, name: str, substitute: Callable[[GraphReplay, Any], Any]) -> None:
    method = getattr(base, name)

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        replay = _current_replay()
        return method(substitute(replay, self) if replay else self, *args, **kwargs)

    @wraps(method)
    async def async_wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        return await wrapper(self, *args, **kwargs)

    setattr(base, name, async_wrapper if inspect.iscoroutinefunction(method) else wrapper)
