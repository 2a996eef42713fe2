"""What an agent route brings to a run: its model, its system prompt and its tools."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.runnables import Runnable

from b4tui.core.permissions.rules import Rule
from b4tui.core.prompt_files import agents_md, memory_md, system_prompt
from b4tui.runtime.agent.gates import Refusal, check_gates, recorded_refusal
from b4tui.runtime.agent.models import chat_model
from b4tui.runtime.agent.state import Job, Prompt
from b4tui.runtime.discovery import LoadedRoute
from b4tui.runtime.loader import LoadedApp
from b4tui.runtime.permissions import Judge
from b4tui.runtime.tools.tool import Action, Tool, ToolError
from b4tui.runtime.tools.workspace import Workspace
from b4tui.runtime.values import well_formed
from b4tui.sdk import Agent


class AgentRoute:
    """Every method blocks: each reads the disk afresh, so that an edit counts in mid-run."""

    def __init__(self, app: LoadedApp, loaded: LoadedRoute) -> None:
        self.app = app
        self._loaded = loaded
        self._agent: Agent = loaded.target
        writable = app.config.agents_md.writable
        notes = agents_md(app.app, writable=writable)
        self._prompt_files = (notes, memory_md(loaded.folder))
        self._workspace = Workspace(app.app, read_only=None if writable else notes.path)

    def model_request(
        self, history: Sequence[AnyMessage]
    ) -> tuple[Runnable[LanguageModelInput, AIMessage], list[AnyMessage]]:
        schemas = [tool.schema for tool in self._tools().values()]
        model = self._model.bind_tools(schemas) if schemas else self._model
        prompt = well_formed(system_prompt(self._agent.system_prompt, self._prompt_files))
        return model, [SystemMessage(prompt), *history] if prompt else list(history)

    def admit(self, job: Job, policy: Judge) -> Action | Refusal | Prompt:
        if refusal := recorded_refusal(job):
            return refusal
        name, tools = job["call"]["name"], self._tools()
        if name not in tools:
            raise ToolError(f"There is no tool {name}. The tools: {', '.join(tools) or 'none'}")
        action = tools[name].prepare(job["call"]["args"])
        approval = [Rule("tool", name)] if name in self._agent.approve else []
        return check_gates(job, [*approval, *action.gates], policy) or action

    def _tools(self) -> dict[str, Tool]:
        return {**self._workspace.tools(), **self._loaded.tools}

    @cached_property
    def _model(self) -> BaseChatModel:
        return chat_model(self._agent.model, self.app.env_file)
