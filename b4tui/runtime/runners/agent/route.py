"""What an agent brings to a run: its model, its system prompt, its tools and its subagents."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile

from langchain_core.messages import ToolCall

from b4tui.core.permissions.rules import Rule
from b4tui.core.system_prompt.assembly import system_prompt
from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.approvals.gates import Refusal, check_gates, recorded_refusal
from b4tui.runtime.approvals.rule_sources import Judge
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.models.adjustments import Adjustments
from b4tui.runtime.models.chat_models import chat_model
from b4tui.runtime.models.recording import note_prompt
from b4tui.runtime.models.request import Briefing, Destination
from b4tui.runtime.runners.agent.constraints import EVERY_TIME, MustAsk, apply_constraint
from b4tui.runtime.runners.agent.state import ParkedCall, PendingCall
from b4tui.runtime.runners.agent.summaries import Summarizer
from b4tui.runtime.runners.route_runner import RunScope
from b4tui.runtime.tools.agent_tools import ANSWER_TOOL_NAME
from b4tui.runtime.tools.tool import TASK_TOOL_NAME, Action, Tool, ToolError
from b4tui.runtime.tools.workspace import Workspace
from b4tui.sdk import Agent

_CHANGING_PARTS = ("agents_md", "memory_index", "planning")


class AgentRoute:
    def __init__(self, app: LoadedApp, loaded: LoadedRoute) -> None:
        assert loaded.route.recipe is not None
        self.app = app
        self.id = loaded.route.id
        self.description = loaded.route.description
        self.first_plan = loaded.route.recipe.plan
        self.param_names = loaded.route.param_names
        self.memory = loaded.memory
        self.state_schema = loaded.state
        self.response_format = loaded.target.response_format
        self.subagents = {name: AgentRoute(app, child) for name, child in loaded.subagents.items()}
        self.adjustments: dict[str, Adjustments] = {}
        """What each thread's requests need changed. A reload forgets: the server may be new."""
        self._loaded = loaded
        self._agent: Agent = loaded.target
        self._recipe = loaded.route.recipe
        self._model = cache(partial(chat_model, self._agent.model, app.env_file))
        settings = app.config.summarization
        if settings.model:
            own_model = cache(partial(chat_model, settings.model, app.env_file))
            self.summarizer = Summarizer(settings, settings.model, own_model, app.env_file)
        else:
            self.summarizer = Summarizer(settings, loaded.route.model, self._model, app.env_file)

    async def shorten(self, scope: RunScope, call: ToolCall, content: str) -> str:
        """A result, or its stub. An agent that could not read an output back keeps it whole."""
        offloader, tools = scope.workspace.offloader, self._loaded.workspace_tools
        if offloader.wants(call["name"], content) and "readFile" in scope.workspace.tools(tools):
            return await asyncio.to_thread(
                offloader.offload, call["name"], str(call["id"]), content
            )
        return content

    async def admit_call(
        self, scope: RunScope, pending: PendingCall, policy: Judge
    ) -> Action | Refusal | ParkedCall:
        """The call ready to run, or what stops it. A constraint can only add to the gates."""
        if refusal := recorded_refusal(pending):
            return refusal
        name = pending["call"]["name"]
        prepare = partial(self._prepare, scope, pending)
        if not (constraint := self._agent.constrain.get(name)):
            return await asyncio.to_thread(lambda: self._gated(pending, policy, *prepare()))
        tool, action = await asyncio.to_thread(prepare)
        verdict = await apply_constraint(name, constraint, action.arguments)
        if isinstance(verdict, Refusal):
            return verdict
        return await asyncio.to_thread(self._gated, pending, policy, tool, action, verdict)

    # The methods below block: each reads the disk afresh, so that an edit counts in mid-run.

    def destination(self) -> Destination:
        return Destination.of(self._model())

    def briefing(self, scope: RunScope, todos: Sequence[JsonObject] | None) -> Briefing:
        self._loaded.servers.start()
        index = self.memory.index() if self.memory else ""
        parts = self._recipe.parts(
            self.app.app, todos=todos, memory_index=index, link_check=self.app.rules.link_refusal
        )
        parts = [scope.workspace.with_own_notes(part) for part in parts]
        note_prompt(parts)
        stable = list(takewhile(lambda part: part.name not in _CHANGING_PARTS, parts))
        start, end = (
            well_formed(system_prompt(part.text for part in half))
            for half in (stable, parts[len(stable) :])
        )
        return Briefing(start, end, [tool.schema for tool in self._tools(scope).values()])

    def offered(self, workspace: Workspace) -> list[JsonObject]:
        """The model's tools, each with whether it asks, and whether a person can call it."""
        self._loaded.servers.start()
        asking = {*self._agent.approve, *self._agent.approve_every_time}
        own = [TASK_TOOL_NAME] * bool(self.subagents) + [ANSWER_TOOL_NAME] * bool(
            self.response_format
        )
        return [
            tool.schema["function"]
            | {"asks": tool.asks or name in asking, "callable": name not in own}
            for name, tool in self._tools(RunScope("", {}, workspace)).items()
        ]

    def _prepare(self, scope: RunScope, pending: PendingCall) -> tuple[Tool, Action]:
        name, tools = pending["call"]["name"], self._tools(scope)
        if name not in tools:
            raise ToolError(f"There is no tool {name}. The tools: {', '.join(tools) or 'none'}")
        return tools[name], tools[name].prepare(deepcopy(pending["call"]["args"]))

    def _gated(
        self,
        pending: PendingCall,
        policy: Judge,
        tool: Tool,
        action: Action,
        must_ask: str | None = None,
    ) -> Action | Refusal | ParkedCall:
        name = pending["call"]["name"]
        whole_tool = Rule("tool", name)
        if name in self._agent.approve_every_time:
            must_ask = must_ask or EVERY_TIME
        if must_ask:
            policy = MustAsk(policy, whole_tool, must_ask)
        if must_ask or tool.asks or name in self._agent.approve:
            action = replace(action, gates=[whole_tool, *action.gates])
        else:
            action = replace(action, vetoes=[whole_tool, *action.vetoes])
        return check_gates(pending, action, policy, tool.schema["function"]["parameters"]) or action

    def _tools(self, scope: RunScope) -> dict[str, Tool]:
        return {
            **scope.workspace.tools(self._loaded.workspace_tools),
            **self._loaded.current_tools(),
        }
