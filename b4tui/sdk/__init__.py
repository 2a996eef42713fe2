"""What a Python app imports. Importing it does not import LangChain."""

from b4tui.sdk.agent import Agent
from b4tui.sdk.memory import Memory
from b4tui.sdk.params import current_run, route_params
from b4tui.sdk.scripted import Reply, ScriptedModel, ToolCall

__all__ = ["Agent", "Memory", "Reply", "ScriptedModel", "ToolCall", "current_run", "route_params"]
