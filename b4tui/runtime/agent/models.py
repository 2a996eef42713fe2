"""From a route's `model` to a LangChain chat model, or to an error that says what is missing."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import openai
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from b4tui.core.errors import B4Error
from b4tui.runtime.agent import openai_chat
from b4tui.sdk import ScriptedModel

# Any one of a provider's variables will do.
PROVIDER_KEYS = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "google_genai": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "mistralai": ("MISTRAL_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
    "xai": ("XAI_API_KEY",),
}
_FAMILIES = {
    "openai": ("gpt-", "o1", "o3", "o4"),
    "anthropic": ("claude",),
    "google_genai": ("gemini",),
}


def chat_model(model: str | ScriptedModel | BaseChatModel, env_file: Path) -> BaseChatModel:
    """Blocks, since it may import a provider's package."""
    if isinstance(model, ScriptedModel):
        return model.chat_model()
    if not isinstance(model, str):
        return model
    provider, name = _split(model)
    keys = () if provider == "openai" and openai_chat.is_local() else PROVIDER_KEYS.get(provider)
    if keys and not any(os.environ.get(key) for key in keys):
        raise B4Error(f"The model {model} needs {keys[0]}. Set it in {env_file}.")
    if provider == "openai":
        return openai_chat.openai_model(name)
    try:
        return init_chat_model(f"{provider}:{name}" if provider else name)
    except ImportError as error:
        module = getattr(error.__cause__, "name", None) or error.name or f"langchain_{provider}"
        package = module.partition(".")[0].replace("_", "-")
        raise B4Error(
            f"The model {model} needs the package {package} (B4_E4001). "
            f"Install it with: {shlex.quote(sys.executable)} -m pip install {package}"
        ) from error


@contextmanager
def explained_failures(env_file: Path) -> Iterator[None]:
    """Add the next step to the commonest failures of a model call."""
    try:
        yield
    except openai.APIConnectionError as error:
        raise B4Error(
            f"No answer from the model at {error.request.url}: {error} "
            "Check that the server is running, and check OPENAI_BASE_URL."
        ) from error
    except openai.AuthenticationError as error:
        raise B4Error(
            f"The model's server refused the API key. Check OPENAI_API_KEY in {env_file} and in "
            f"the environment, which wins. {error}"
        ) from error


def _split(model: str) -> tuple[str, str]:
    for provider, prefixes in _FAMILIES.items():
        if model.startswith(prefixes):
            return provider, model
    provider, colon, name = model.partition(":")
    return (provider, name) if colon else ("", model)
