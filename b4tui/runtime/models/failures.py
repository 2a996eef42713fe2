"""A failed model call in words: where it went, what came back, and the next step."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from langchain_core import exceptions

from b4tui.core.errors import B4Error
from b4tui.core.models.providers import PROVIDER_KEYS, PROVIDER_URLS
from b4tui.core.models.reply_endings import quoted_end
from b4tui.core.text.error_text import error_text
from b4tui.runtime.models.traffic import ModelTraffic

MAX_QUOTE_CHARS = 600

_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|$)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# For a model whose traffic is not watched.
_STATUSES = {
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelPermissionDeniedError: 403,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
    exceptions.ModelAPIError: 500,
}


def explain_failure(error: Exception | None, traffic: ModelTraffic, env_file: Path) -> B4Error:
    """The error for a call that gave no reply. `error` is None if its client saw no fault."""
    url = traffic.url or str(getattr(vars(error).get("request"), "url", "") if error else "")
    server = f"model at {_without_credentials(url)}" if url else "model's server"
    address = PROVIDER_URLS.get(traffic.provider, ("the model's address",))[-1]
    status = traffic.status or next((s for k, s in _STATUSES.items() if isinstance(error, k)), None)
    if not traffic.url and isinstance(error, exceptions.ModelError) and not error.is_retryable:
        status = status or 400
    words = _body_words(traffic) if traffic.is_no_stream else failure_words(error, traffic)
    quoted = quoted_end(words)
    if status is None:
        return B4Error(
            f"No answer from the {server}{quoted} "
            f"Check that the server is running, and check {address}."
        )
    if status < 400 and traffic.is_no_stream:
        return B4Error(
            f"The {server} answered {status} with {traffic.content_type or 'something'}, "
            f"not a stream{quoted} Check that {address} is the address of the API, with any /v1."
        )
    step = _next_step(error, status, words, traffic.provider, address, env_file)
    what = f"answered {status}" if traffic.status and status >= 400 else "failed"
    return B4Error(f"The {server} {what}{quoted} {step}")


def failure_words(error: Exception | None, traffic: ModelTraffic) -> str:
    """What the server said inside its stream, or else what the client says."""
    if traffic.skipped_error:
        return _quote(_message(traffic.skipped_error.decode(errors="replace")))
    if error is None:
        return ""
    if isinstance(error, TimeoutError):
        return "The server sent nothing for too long."
    bodies = (getattr(error, name, None) for name in ("body", "details", "error"))
    if body := next(filter(None, bodies), None):
        return _quote(_message(body))
    cause = error.__cause__
    while cause and cause.__cause__ and str(cause.__cause__):
        cause = cause.__cause__
    return _quote(str(cause or "") or str(error) or type(error).__name__)


def _next_step(
    error: Exception | None, status: int, words: str, provider: str, address: str, env_file: Path
) -> str:
    if isinstance(error, exceptions.ContextOverflowError):
        return "Start a new thread, or use a model with a larger context window."
    if status in (401, 403) or "API key" in words:  # Gemini answers a wrong key with a 400.
        key = PROVIDER_KEYS.get(provider, ("the API key",))[0]
        return f"Check {key} in {env_file} and in the environment, which wins."
    if status == 404 and provider == "ollama":
        return f"Get the model with `ollama pull`, or check its name and {address}."
    if status in (404, 405):
        return f"Check the model's name, and {address}."
    if status in (402, 429):
        return "Wait and send a message to go on, or check the account's limits and credit."
    if 400 <= status < 500 and status != 408:
        return "Check that the model can do what the route asks of it, or start a new thread."
    return "Send a message to try again."


def _body_words(traffic: ModelTraffic) -> str:
    text = traffic.head.decode(errors="replace")
    return _quote(_MARKUP.sub(" ", text) if "html" in traffic.content_type else _message(text))


def _message(body: Any) -> str:
    """The sentence in an error's body, wherever this server keeps it, or else all of the body."""
    match body:
        case str() if body.lstrip().startswith(("{", "[")):
            try:
                return _message(json.loads(body))
            except (ValueError, RecursionError):
                return body
        case {"error": {"message": str(text), "metadata": {"raw": str(raw)}}}:  # OpenRouter
            return f"{text}: {_message(raw)}"
        case {"error": dict(inner)} | [dict(inner)]:
            return _message(inner)
        case {"message": str(text)} | {"error": str(text)} | {"detail": str(text)} | str(text):
            return text
    return json.dumps(body, ensure_ascii=False, default=str)


def _quote(text: str) -> str:
    # Masked before it is cut, since half of a key would not be recognised.
    text = " ".join(error_text(B4Error(text)).split())
    return text if len(text) <= MAX_QUOTE_CHARS else f"{text[:MAX_QUOTE_CHARS]}…"


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
