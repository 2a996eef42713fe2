"""Which provider serves a model, where, and which key it needs."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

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
# The first that is set wins, as in the provider's client. The last is the one that the docs name.
PROVIDER_URLS = {
    "openai": ("OPENAI_BASE_URL",),
    "anthropic": ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL"),
    "google_genai": ("GOOGLE_GEMINI_BASE_URL",),
    "ollama": ("OLLAMA_HOST",),
}
_FAMILIES = {
    "openai": ("gpt-", "o1", "o3", "o4"),
    "anthropic": ("claude",),
    "google_genai": ("gemini",),
}


def split_model(model: str) -> tuple[str, str]:
    """The provider, which is empty if there is no telling, and the model's own name."""
    for provider, prefixes in _FAMILIES.items():
        if model.startswith(prefixes):
            return provider, model
    provider, colon, name = model.partition(":")
    return (provider, name) if colon else ("", model)


def missing_key(model: str, environment: Mapping[str, str]) -> str | None:
    """The variable to set, if the model needs one. A server on this machine needs none."""
    provider, _ = split_model(model)
    if is_loopback(server_url(provider, environment)):
        return None
    keys = PROVIDER_KEYS.get(provider, ())
    return keys[0] if keys and not any(map(environment.get, keys)) else None


def server_url(provider: str, environment: Mapping[str, str]) -> str:
    """Where the environment sends a provider's requests. Empty for its own hosted service."""
    values = (environment.get(name, "").strip() for name in PROVIDER_URLS.get(provider, ()))
    url = next(filter(None, values), "")
    if provider == "ollama" and "://" not in url:  # It may lack the scheme, the host or both.
        return f"http://127.0.0.1{url}" if url[:1] in ("", ":") else f"http://{url}"
    return url


def is_loopback(url: str) -> bool:
    try:
        host = (urlsplit(url.strip()).hostname or "").removesuffix(".")
        if host == "localhost" or host.endswith(".localhost"):
            return True
        address = ipaddress.ip_address(host)
        # Servers print 0.0.0.0 as their address, and a connection to it stays on this machine.
        return address.is_loopback or address.is_unspecified
    except ValueError:
        return False
