"""From a route's `model` to a LangChain chat model, or to an error that says what is missing."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from b4tui.core.errors import B4Error
from b4tui.core.providers import missing_key, split_model
from b4tui.runtime.agent import openai_chat
from b4tui.sdk import ScriptedModel


def chat_model(
    model: str | ScriptedModel | BaseChatModel, env_file: Path, **options: Any
) -> BaseChatModel:
    """Blocks, since it may import a provider's package."""
    if isinstance(model, ScriptedModel):
        return model.chat_model()
    if not isinstance(model, str):
        return model
    provider, name = split_model(model)
    if key := missing_key(model, os.environ):
        raise B4Error(f"The model {model} needs {key}. Set it in {env_file}.")
    if provider == "openai":
        return openai_chat.openai_model(name, **options)
    try:
        chat: BaseChatModel = init_chat_model(f"{provider}:{name}" if provider else name, **options)
        return chat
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
