"""What a model's server needs changed in a thread's requests, learnt from its rejections.

A base URL does not tell what serves it, what its chat template allows or how large its window is.
Its errors do.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AnyMessage

from b4tui.runtime.models.shortening import BYTES_PER_TOKEN, MIN_ROOM, media_count

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|request_too_large"
    r"|maximum (prompt|input) length|exceeded model token limit|input tokens exceed"
    r"|reduce the length of the messages|exceeds the maximum number of tokens"
    r"|`max_new_tokens` must be <=",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:length is|tokens >|allowed \(?|context size \(|limit(?: of| is|:)|n_ctx['\"]:)"
    r" ?([1-9]\d{2,})"
)
_TOKEN_COUNT = re.compile(r"\d+(?= tokens|\) exceeds)")
_UNWANTED_REASONING = re.compile(
    r"(?=.*reasoning_(content|details))(?=.*(unsupported|not permitted|not allowed|unknown))",
    re.IGNORECASE | re.DOTALL,
)
_UNREADABLE_REPLY = re.compile(
    r"signature|thinking|reasoning|encrypted|item with id", re.IGNORECASE
)
_UNREADABLE_MEDIA = re.compile(r"image|multimodal|audio|pdf|content (part|type)", re.IGNORECASE)
# These are about the account or the server, whatever their words: a model's name may be "thinking".
_UNRELATED_STATUSES = (401, 402, 403, 408, 429, 502, 503, 504, 529)


@dataclass(frozen=True)
class Adjustments:
    room: int | None = None
    """The bytes of history that fit in the context window, once it has overflowed."""
    reasoning: Literal["own", "required", "never"] = "own"
    """Which replies go back with `reasoning_content`: those that had it, all of them, or none."""
    signed_calls: bool = False
    """Whether calls need Gemini's `thought_signature`, or a placeholder for it."""
    calls: Literal["together", "singly", "as_text"] = "together"
    """How a reply's calls go back. Some chat templates take one at a time, and some take none."""
    system_role: bool = True
    text_only: frozenset[str | None] = frozenset()
    """The ids of messages whose signatures or attachments the server could not read."""

    @classmethod
    def expected(cls, provider: str, model_name: str) -> Adjustments:
        """The adjustments that a model's name implies, which spare a rejected request."""
        name = model_name.lower() if provider in ("openai", "deepseek") else ""
        return cls(
            reasoning="required" if "deepseek" in name or "kimi" in name else "own",
            signed_calls="gemini" in name,
            # Its template shows a reply's first call and drops the others, with no error.
            calls="singly" if "gpt-oss" in name else "together",
        )

    def after(self, error: BaseException, history: Sequence[AnyMessage]) -> Adjustments | None:
        """Adjustments that may avoid this error, or None if there are no more to try."""
        if _status(error) in _UNRELATED_STATUSES:
            return None
        words = _words(error)
        if _UNWANTED_REASONING.match(words):
            changed = replace(self, reasoning="never")
        elif "reasoning_content" in words and self.reasoning == "own":
            changed = replace(self, reasoning="required")
        elif "missing a thought_signature" in words and not self.signed_calls:
            changed = replace(self, signed_calls=True)
        elif "single tool-call" in words:
            changed = replace(self, calls="singly")
        elif "roles must alternate" in words:
            changed = replace(self, calls="as_text")
        elif "System role not supported" in words:
            changed = replace(self, system_role=False)
        elif _UNREADABLE_REPLY.search(words):
            replies = {message.id for message in history if message.type == "ai"}
            changed = replace(self, text_only=self.text_only | replies)
        elif _UNREADABLE_MEDIA.search(words):
            # The newest message keeps its own: an answer that had not seen it would mislead.
            earlier = [message for message in history if message.type == "human"][:-1]
            results = [message for message in history if message.type == "tool"]
            attached = {message.id for message in (*earlier, *results) if media_count(message)}
            changed = replace(self, text_only=self.text_only | attached)
        else:
            return None
        return changed if changed != self else None


def is_overflow(error: BaseException) -> bool:
    typed = any(isinstance(cause, ContextOverflowError) for cause in _causes(error))
    return typed or _status(error) == 413 or bool(_OVERFLOW.search(_words(error)))


def room_after(overflow: BaseException, sent: int, fixed: int) -> int:
    """The bytes of history to try next, after `sent` overflowed beside `fixed` of prompt."""
    words = _words(overflow)
    if not (window := _WINDOW.search(words)):
        return max(int(0.6 * sent), MIN_ROOM)
    tokens = max(int(count) for count in (window[1], *_TOKEN_COUNT.findall(words)))
    bytes_per_token = min((sent + fixed) / tokens, BYTES_PER_TOKEN)
    room = 0.8 * int(window[1]) * bytes_per_token - fixed  # A fifth is left for the reply.
    return max(int(room), MIN_ROOM)


def _words(error: BaseException) -> str:
    """What the server said. The outermost error adds advice of ours, which could mislead."""
    return " ".join(map(str, _causes(error.__cause__ or error)))


def _status(error: BaseException) -> int | None:
    """The HTTP status, which Gemini's client calls `code`."""
    found = (getattr(c, name, None) for c in _causes(error) for name in ("status_code", "code"))
    return next((status for status in found if isinstance(status, int)), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
