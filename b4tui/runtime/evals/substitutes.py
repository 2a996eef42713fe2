"""What takes the place of the model and of the tools in an isolated thread."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import RecordedCall, RecordedReply, RecordedResult
from b4tui.core.evals.drift import digest
from b4tui.core.evals.placeholders import Placeholders, fits
from b4tui.core.evals.report import Difference
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.messages import json_or_text
from b4tui.runtime.approvals.gates import Refusal
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.evals.app_copy import CopiedMemory
from b4tui.runtime.evals.mcp_substitute import McpSubstitute, unlisted
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.models.request import Briefing, Destination
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import ParkedCall, PendingCall
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.runtime.tools.injection import current_call
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES, Action, RichResult, Tool, ToolError
from b4tui.sdk.scripted_chat import ScriptedChatModel

RENEW = "Renew the replies with --record."
ADD_OR_RUN = "Add one to `results`, or list the tool under `run`."


@dataclass
class Substitutes:
    """One thread's recorded replies and results, and what was asked of them."""

    placeholders: Placeholders
    run: Collection[str]
    results: Sequence[RecordedResult]
    functions: Mapping[str, Callable[..., Any]]
    live_model: Callable[[Any], BaseChatModel]
    """Makes the chat model for an agent's `model`."""
    reads_mcp_lists: bool = False
    replies: dict[str | None, deque[RecordedReply]] | None = None
    """What is left of the turn's replies, by the `task` call of their subagent. None if live."""
    briefings: defaultdict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The digests of the system prompt and the tools for each of the turn's model calls."""
    replayed: dict[str, RecordedCall] = field(default_factory=dict)
    """The calls that the replies have made, by id."""
    call_checks: dict[str, JsonObject] = field(default_factory=dict)
    """The `defaults` or the `error` to record with a call, by its id."""
    differences: list[Difference] = field(default_factory=list)
    drift: list[str] = field(default_factory=list)
    is_in_turn: bool = False
    ran_command: bool = False

    def __post_init__(self) -> None:
        self._unused = list(self.results)
        self._call_numbers = count(1)

    def begin_turn(self, replies: Sequence[RecordedReply] | None) -> None:
        self.replies = None if replies is None else {None: deque(replies)}
        self.is_in_turn = True
        self.briefings.clear()
        self.differences, self.drift = [], []

    def next_reply(self, task_call_id: str | None) -> AIMessageChunk:
        assert self.replies is not None
        if not self.replies.get(task_call_id):
            whose = "A subagent" if task_call_id else "The agent"
            raise B4Error(f"{whose} called its model more often than was recorded. {RENEW}")
        return self.as_message(self.replies[task_call_id].popleft())

    def as_message(self, reply: RecordedReply) -> AIMessageChunk:
        assert self.replies is not None
        chunks = []
        for index, call in enumerate(reply.calls):
            id = f"call_{next(self._call_numbers)}"
            args = self.placeholders.filled_arguments(call.args)
            self.replies[id], self.replayed[id] = deque(call.replies), call
            chunks.append(tool_call_chunk(name=call.tool, args=dump_json(args), id=id, index=index))
        written = len(reply.text.split()) + len(chunks)
        usage = UsageMetadata(input_tokens=0, output_tokens=written, total_tokens=written)
        return AIMessageChunk(content=reply.text, tool_call_chunks=chunks, usage_metadata=usage)

    def has_result(self, tool: str) -> bool:
        return any(each.tool == tool for each in self.results)

    async def recorded_result(self, call: ToolCall, remedy: str) -> RichResult:
        found = self.take_result(call["name"], call["args"], remedy)
        value = self.placeholders.filled(found.result)
        is_plain = isinstance(value, str) and json_or_text(value) == value
        return RichResult(value if is_plain else dump_json(value), state=found.state)

    def take_result(self, tool: str, args: Any, remedy: str) -> RecordedResult:
        """Raises `ToolError` if the call has no result, or if its result is an error."""
        args = self.placeholders.portable(args)
        unused = [each for each in self._unused if each.tool == tool]
        known = [each for each in (*unused, *self.results) if each.tool == tool]
        same = [each for each in known if each.args is not None and fits(each.args, args)]
        general = [each for each in known if each.args is None]
        if (found := next(iter([*same, *general, *unused]), None)) is None:
            problem = f"{tool} did not run, and the case has no result for this call. {remedy}"
            self.differences.append(Difference("result", problem, actual=args))
            raise ToolError(f"{tool} is not available.")
        if not same and not general:
            self.drift.append(f"{tool} was given the result that was recorded for other arguments.")
        self._unused = [each for each in self._unused if each is not found]
        if found.error:
            raise ToolError(self.placeholders.filled(found.error))
        return found


class _ReplayChat(BaseChatModel):
    next_reply: Callable[[], AIMessageChunk]

    @property
    def _llm_type(self) -> str:
        return "replay"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("An agent always streams.")

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        yield ChatGenerationChunk(message=self.next_reply())


class IsolatedRoute(AgentRoute):
    """An agent whose gates are its own, and whose admitted calls run only if that is safe."""

    def __init__(
        self, app: LoadedApp, loaded: LoadedRoute, substitutes: Substitutes, *, is_root: bool = True
    ) -> None:
        self._substitutes, self._is_root = substitutes, is_root
        self._authored, self._built_in = loaded.authored, loaded.tools.keys() - set(loaded.authored)
        memory = loaded.memory and CopiedMemory(loaded.memory, app.memory)
        tools = {**loaded.tools, **(memory.tools() if memory else {})}
        self._servers = McpSubstitute(
            loaded.servers.each,
            run=substitutes.run,
            named=[*(result.tool for result in substitutes.results), *substitutes.functions],
            asks_real_model=self._asks_real_model,
            reads_lists=substitutes.reads_mcp_lists,
        )
        own = replace(loaded, tools=tools, memory=memory, servers=self._servers, subagents={})
        super().__init__(app, own)
        self.subagents = {
            name: IsolatedRoute(app, child, substitutes, is_root=False)
            for name, child in loaded.subagents.items()
        }

    def destination(self) -> Destination:
        if self._substitutes.replies is None:
            return Destination.of(self._substitutes.live_model(self._agent.model))
        next_reply = partial(self._substitutes.next_reply, self._task_call_id())
        return Destination(_ReplayChat(next_reply=next_reply), "replay", "", "replay")

    def briefing(self, scope: RunScope, todos: Sequence[JsonObject] | None) -> Briefing:
        briefing = super().briefing(scope, todos)
        prompt = [briefing.stable_prompt, briefing.changing_prompt]
        # The words for `runBash` depend on the machine, and the built-in tools on no app's code.
        functions = {tool["function"]["name"]: tool["function"] for tool in briefing.tools}
        tools = {
            name: name if self._is_workspace_tool(name) else function
            for name, function in functions.items()
            if not self._is_mcp_tool(name)  # A replay does not know them.
        }
        portable = self._substitutes.placeholders.portable(prompt)
        self._substitutes.briefings[self._task_call_id()].append(
            f"{digest(portable)}-{digest(tools)}"
        )
        return briefing

    async def admit_call(
        self, scope: RunScope, pending: PendingCall, policy: Judge
    ) -> Action | Refusal | ParkedCall:
        action = await super().admit_call(scope, self._aimed_at_copy(pending), policy)
        if not isinstance(action, Action):
            return action
        call, substitutes = pending["call"], self._substitutes
        if function := substitutes.functions.get(call["name"]):
            return replace(action, run=partial(function, **action.arguments))
        if remedy := self._why_it_cannot_run(call["name"], action):
            return replace(action, run=partial(substitutes.recorded_result, call, remedy))
        substitutes.ran_command |= bool(action.confined)
        return action

    def _prepare(self, scope: RunScope, pending: PendingCall) -> tuple[Tool, Action]:
        """What the MCP servers' lists do to a call is noted, since a replay has no lists."""
        call, substitutes = pending["call"], self._substitutes
        id, name = str(call["id"]), call["name"]
        recorded, filled = substitutes.replayed.get(id), substitutes.placeholders.filled
        if recorded and recorded.error:
            substitutes.call_checks[id] = {"error": recorded.error}
            raise ToolError(filled(recorded.error))
        is_own = name in self._loaded.tools or name in self._loaded.workspace_tools
        if is_own or not self._servers.each:
            return super()._prepare(scope, pending)
        try:
            if name not in substitutes.run and self._servers.is_unlisted(name):
                tool = unlisted(name, filled(recorded.defaults) if recorded else None)
                action = tool.prepare(deepcopy(call["args"]))
            else:
                tool, action = super()._prepare(scope, pending)
        except ToolError as error:
            substitutes.call_checks.setdefault(id, {"error": str(error)})
            raise
        added = {key: value for key, value in action.arguments.items() if key not in call["args"]}
        substitutes.call_checks.setdefault(id, {"defaults": added})
        return tool, action

    def _asks_real_model(self) -> bool:
        if self._substitutes.replies is not None:
            return False
        return not isinstance(self._substitutes.live_model(self._agent.model), ScriptedChatModel)

    def _is_mcp_tool(self, tool: str) -> bool:
        return tool not in self._authored and self._servers.server_of(tool) is not None

    def _aimed_at_copy(self, pending: PendingCall) -> PendingCall:
        """A real model may name the real workspace, such as when the app's prompt does."""
        call, in_copy = pending["call"], self._substitutes.placeholders.in_copy
        if not self._is_workspace_tool(call["name"]):
            return pending
        args = {
            name: in_copy(value)
            if name in ("path", "command") and isinstance(value, str)
            else value
            for name, value in call["args"].items()
        }
        return {**pending, "call": {**call, "args": args}}

    def _why_it_cannot_run(self, tool: str, action: Action) -> str:
        if self._is_workspace_tool(tool):
            reaches_out = any(gate.key in WORKSPACE_TOOL_NAMES for gate in action.gates)
            if reaches_out or (tool == "runBash" and not action.confined):
                return "It would not be confined to the workspace's copy. Add it to `results`."
            return ""
        if tool in self._substitutes.run:
            return ""
        # The thread that a case came from recalled the real memories, which the copy lacks.
        if tool in self._built_in and not (tool == "recall" and self._substitutes.has_result(tool)):
            return ""
        return ADD_OR_RUN

    def _is_workspace_tool(self, tool: str) -> bool:
        return tool in WORKSPACE_TOOL_NAMES and tool not in self._authored

    def _task_call_id(self) -> str | None:
        """A subagent works inside its `task` call."""
        return None if self._is_root else current_call.get().id
