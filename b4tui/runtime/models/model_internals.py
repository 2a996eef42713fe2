"""The private parts of LangChain's base model, and of OpenAI's and Anthropic's SDKs.

Those of a provider's LangChain package are used only in that provider's `*_chat.py`.
"""

from __future__ import annotations

from typing import Any, TypeVar, cast

from langchain_core.language_models import BaseChatModel

from b4tui.core.models.providers import is_loopback
from b4tui.runtime.models.traffic import watch_client

_Chat = TypeVar("_Chat", bound=BaseChatModel)


def provider_and_name(model: BaseChatModel) -> tuple[str, str]:
    described = model._get_ls_params()
    return described.get("ls_provider", ""), described.get("ls_model_name", "")


def copy_as(subclass: type[_Chat], model: BaseChatModel, **fields: Any) -> _Chat:
    """A copy of a model, as a subclass. One built anew might send its requests elsewhere."""
    chat = model.model_copy(update=fields)
    object.__setattr__(chat, "__class__", subclass)
    return cast(_Chat, chat)


def watched_client(chat: Any, client: Any, sdk: Any) -> Any:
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
