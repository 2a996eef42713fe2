"""A chat model that the app built, given the care that a model string gets.

The app's object and its settings are left as they are: the runtime works with a copy.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel

from b4tui.core.models.providers import is_loopback
from b4tui.runtime.models.openai_chat import CompatibleChat
from b4tui.runtime.models.traffic import watch_client


def adopted(model: BaseChatModel) -> BaseChatModel:
    """A subclass, such as Azure's or the app's own, has its own ways and is returned as it is."""
    package = type(model).__module__.partition(".")[0]
    adopt = _ADOPTERS.get((package, type(model).__name__))
    return adopt(model) if adopt else model


def _adopt_openai(model: Any) -> Any:
    chat = _copy_as(CompatibleChat, model, is_api_guessed=model.use_responses_api is None)
    client = model.root_async_client
    if client is None or model.async_client is not client.chat.completions:
        return chat  # The app brought a client of its own.
    client = chat.root_async_client = _prepared(chat, client, openai)
    chat.async_client = client.chat.completions
    return chat


def _adopt_anthropic(model: Any) -> Any:
    from b4tui.runtime.models.anthropic_chat import MessagesChat

    chat = _copy_as(MessagesChat, model)
    if not (model.async_client or model.anthropic_proxy):
        chat._async_client = _prepared(chat, chat._async_client, import_module("anthropic"))
    return chat


def _adopt_ollama(model: Any) -> Any:
    from b4tui.runtime.models.ollama_chat import NativeOllamaChat

    settings = {name: getattr(model, name) for name in model.model_fields_set}
    if is_loopback(str(model._async_client._client.base_url)):
        settings["client_kwargs"] = {"trust_env": False, **(model.client_kwargs or {})}
    settings["validate_model_on_init"] = False
    chat = NativeOllamaChat(**settings)
    watch_client(chat._async_client._client)
    return chat


def _copy_as(subclass: type[BaseChatModel], model: BaseChatModel, **fields: Any) -> Any:
    """Building it anew would replace its clients, and could so change where its requests go."""
    chat = model.model_copy(update=fields)
    object.__setattr__(chat, "__class__", subclass)
    return chat


def _prepared(chat: Any, client: Any, sdk: Any) -> Any:
    """OpenAI's or Anthropic's client, watched, and on this machine with no proxy or deadline."""
    if is_loopback(str(client.base_url)):
        if not chat.http_async_client:
            client = client.with_options(http_client=sdk.DefaultAsyncHttpxClient(trust_env=False))
        if "stream_chunk_timeout" not in chat.model_fields_set:
            chat.stream_chunk_timeout = None
    if chat.require_finish_signal is not False:  # An unwatched stream needs no finish reason.
        chat.require_finish_signal = False  # `Reply` judges that, and can see `[DONE]`.
        watch_client(client._client)
    return client


_ADOPTERS: dict[tuple[str, str], Callable[[Any], BaseChatModel]] = {
    ("langchain_openai", "ChatOpenAI"): _adopt_openai,
    ("langchain_anthropic", "ChatAnthropic"): _adopt_anthropic,
    ("langchain_ollama", "ChatOllama"): _adopt_ollama,
}
