"""From a route's `model` to a LangChain chat model, or to an error that says what is missing."""

from __future__ import annotations

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import httpx2
from langchain_core.language_models import BaseChatModel

from b4tui.core.app.install_command import pip_install
from b4tui.core.errors import B4Error
from b4tui.core.models.providers import (
    PROVIDER_KEYS,
    PROVIDER_URLS,
    is_loopback,
    missing_key,
    server_url,
    split_model,
)
from b4tui.runtime.models.traffic import traffic_hooks
from b4tui.sdk import ScriptedModel

MAX_RETRIES = 2
REMOTE_SILENCE_S = 600
# For an `anthropic:` model whose limit LangChain does not know. Its 4,096 would cut a long file.
CLAUDE_MAX_TOKENS = 32_000
COMPATIBLE_MAX_TOKENS = 8192


def chat_model(
    model: str | ScriptedModel | BaseChatModel, env_file: Path, max_retries: int = MAX_RETRIES
) -> BaseChatModel:
    """A route's chat model. Blocks, since it may import a provider's package."""
    if isinstance(model, ScriptedModel):
        return model.chat_model()
    if not isinstance(model, str):
        return _adopted(model)
    provider, name = split_model(model)
    if key := missing_key(model, os.environ):
        raise B4Error(
            f"The model {model} needs {key}. Set it in {env_file}, or in the environment of a "
            "deployed app."
        )
    try:
        if build := _BUILDERS.get(provider):
            return build(name, _Endpoint.of(provider), max_retries)
        from langchain.chat_models import init_chat_model  # slow to import

        chat: BaseChatModel = init_chat_model(model, max_retries=max_retries)
        return chat
    except ImportError as error:
        module = getattr(error.__cause__, "name", None) or error.name or f"langchain_{provider}"
        package = module.partition(".")[0].replace("_", "-")
        package = "socksio" if "socksio" in str(error) else package  # For a SOCKS proxy.
        raise B4Error(
            f"The model {model} needs the package {package} (B4_E4001). "
            f"Install it with: {pip_install()} {package}"
        ) from error


def _adopted(model: BaseChatModel) -> BaseChatModel:
    """A copy of the app's model that acts as a named one does. A subclass is returned as it is."""
    match type(model).__module__.partition(".")[0], type(model).__name__:
        case "langchain_openai", "ChatOpenAI":
            from b4tui.runtime.models import openai_chat

            return openai_chat.adopt(model)
        case "langchain_anthropic", "ChatAnthropic":
            from b4tui.runtime.models import anthropic_chat

            return anthropic_chat.adopt(model)
        case "langchain_ollama", "ChatOllama":
            from b4tui.runtime.models import ollama_chat

            return ollama_chat.adopt(model)
    return model


@dataclass(frozen=True)
class _Endpoint:
    """Where a provider's requests go. One on this machine gets no proxy and no deadline."""

    provider: str
    url: str

    @classmethod
    def of(cls, provider: str) -> _Endpoint:
        names = PROVIDER_URLS[provider]
        for name in names:
            if not os.environ.get(name, "").strip():
                os.environ.pop(name, None)  # A client would take a blank value for an address.
        url = server_url(provider, os.environ)
        if url and urlsplit(url).scheme not in ("http", "https"):
            name = next(name for name in names if name in os.environ)
            raise B4Error(f"{name} must be a URL that starts with http:// or https://.")
        return cls(provider, url)

    @property
    def is_local(self) -> bool:
        return is_loopback(self.url)

    def options(self) -> dict[str, Any]:
        """The model's address and, where it needs none, the key that its client insists on."""
        options = {"base_url": self.url} if self.url else {}
        if self.is_local and not any(map(os.environ.get, PROVIDER_KEYS[self.provider])):
            options["api_key"] = "unused"
        return options

    def client_options(self) -> dict[str, Any]:
        return {"trust_env": not self.is_local, "event_hooks": traffic_hooks(self.provider)}

    def sdk_options(self, sdk: Any) -> dict[str, Any]:
        """The options for the SDK of OpenAI or of Anthropic, which are made alike."""
        proxy = None if self.is_local else os.environ.get(f"{self.provider.upper()}_PROXY") or None
        shared = {"proxy": proxy, "verify": self._tls_context()}
        return self.options() | {
            f"{self.provider}_proxy": None,
            "http_client": sdk.DefaultHttpxClient(trust_env=not self.is_local, **shared),
            "http_async_client": sdk.DefaultAsyncHttpxClient(**self.client_options(), **shared),
            "stream_chunk_timeout": None if self.is_local else REMOTE_SILENCE_S,
            "require_finish_signal": False,  # `Reply` judges that, and can see `[DONE]`.
        }

    def _tls_context(self) -> ssl.SSLContext:
        if self.is_local and urlsplit(self.url).scheme == "http":
            return _RedirectContext(ssl.PROTOCOL_TLS_CLIENT)
        named = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        return _certificates(False) if self.is_local else _certificates(True, named)


class _RedirectContext(ssl.SSLContext):
    """For plain HTTP. It reads the certificates, which is slow, only on a redirect to HTTPS."""

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return _certificates(False).wrap_bio(*args, **kwargs)

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        return _certificates(False).wrap_socket(*args, **kwargs)


@cache
def _certificates(trust_env: bool, named: object = None) -> ssl.SSLContext:
    """The CA certificates, read once, and again if the variables that name them change."""
    return httpx2.create_ssl_context(trust_env=trust_env)


def _openai(name: str, endpoint: _Endpoint, max_retries: int) -> BaseChatModel:
    from b4tui.runtime.models import openai_chat

    uses_responses = openai_chat.chosen_api()
    return openai_chat.CompatibleChat(
        model=name,
        max_retries=max_retries,
        stream_usage=True,
        use_responses_api=uses_responses,
        is_api_guessed=uses_responses is None,
        **endpoint.sdk_options(import_module("openai")),
    )


def _anthropic(name: str, endpoint: _Endpoint, max_retries: int) -> BaseChatModel:
    from b4tui.runtime.models import anthropic_chat

    options = endpoint.sdk_options(import_module("anthropic"))
    chat = anthropic_chat.MessagesChat(model_name=name, max_retries=max_retries, **options)
    if "max_output_tokens" not in (chat.profile or {}):
        chat.max_tokens = CLAUDE_MAX_TOKENS if name.startswith("claude") else COMPATIBLE_MAX_TOKENS
    return chat


def _gemini(name: str, endpoint: _Endpoint, max_retries: int) -> BaseChatModel:
    from langchain_google_genai import ChatGoogleGenerativeAI

    chat = ChatGoogleGenerativeAI(
        model=name,
        max_retries=max_retries + 1,  # It counts the first try.
        client_args=endpoint.client_options(),
        **endpoint.options(),
    )
    if endpoint.is_local and chat.google_api_key:
        # Where aiohttp is installed, a client that is not handed httpx uses that, and any proxy.
        genai = import_module("google.genai")
        direct = httpx.AsyncClient(**endpoint.client_options())
        http = {"client_args": {"trust_env": False}, "httpx_async_client": direct}
        chat.client = genai.Client(
            api_key=chat.google_api_key.get_secret_value(),
            http_options={"base_url": endpoint.url, "api_version": "v1beta", **http},
        )
    return chat


def _ollama(name: str, endpoint: _Endpoint, max_retries: int) -> BaseChatModel:
    from b4tui.runtime.models.ollama_chat import NativeOllamaChat

    # Its client reads OLLAMA_HOST itself, and has no retries and no deadline.
    return NativeOllamaChat(model=name, client_kwargs=endpoint.client_options())


_BUILDERS: dict[str, Callable[[str, _Endpoint, int], BaseChatModel]] = {
    "openai": _openai,
    "anthropic": _anthropic,
    "google_genai": _gemini,
    "ollama": _ollama,
}
