"""Which provider serves a model, and which key it needs."""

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
    if provider == "openai" and is_loopback(environment.get("OPENAI_BASE_URL", "")):
        return None
    keys = PROVIDER_KEYS.get(provider, ())
    return keys[0] if keys and not any(map(environment.get, keys)) else None


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url.strip()).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
