"""What a Python app imports. Importing it does not import LangChain."""

from b4tui.sdk.agent import Agent
from b4tui.sdk.asgi import create_app
from b4tui.sdk.auth import Principal, allow, deny, owned_threads, permit, reject
from b4tui.sdk.memory import Memory
from b4tui.sdk.params import current_run, route_params
from b4tui.sdk.scripted import Reply, ScriptedModel, ToolCall

__all__ = [
    "Agent",
    "Memory",
    "Principal",
    "Reply",
    "ScriptedModel",
    "ToolCall",
    "allow",
    "create_app",
    "current_run",
    "deny",
    "owned_threads",
    "permit",
    "reject",
    "route_params",
]
