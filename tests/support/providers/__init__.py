"""Loopback servers that refuse what each provider refuses, for the providers' real clients.

    with Anthropic() as server:
        server.queue(Say(calls=[ToolCall("listDir", {})]), Say("Half a", end="length"))
        ...  # run an Agent(server.model) with server.environment set
        assert server.rejected == []

Each rule names its source. "LiteLLM" is that package's source, at version 1.115.1.
"""

from b4tui.sdk import ToolCall
from tests.support.providers.anthropic_messages import Anthropic
from tests.support.providers.chat_completions import ChatCompletions
from tests.support.providers.gemini import Gemini
from tests.support.providers.ollama_chat import Ollama
from tests.support.providers.openai_responses import Responses
from tests.support.providers.strict_server import HttpError, Say

PROVIDERS = (ChatCompletions, Responses, Anthropic, Gemini, Ollama)

__all__ = [
    "PROVIDERS",
    "Anthropic",
    "ChatCompletions",
    "Gemini",
    "HttpError",
    "Ollama",
    "Responses",
    "Say",
    "ToolCall",
]
