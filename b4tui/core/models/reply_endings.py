"""How a reply ended, read from each provider's own words for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from b4tui.core.app.description import value_at
from b4tui.core.errors import B4Error

Code = Literal[
    "token_limit", "content_filter", "refusal", "malformed_call", "stream_cut", "empty_reply"
]

_SENTENCES: dict[Code, tuple[str, str]] = {
    "token_limit": (
        "The reply was cut off at the model's token limit",
        "Send a message to go on, or ask for less at once.",
    ),
    "content_filter": (
        "The provider's content filter stopped the reply",
        "Reword the request, or start a new thread.",
    ),
    "refusal": ("The model refused", "Reword the request, or start a new thread."),
    "malformed_call": (
        "The model wrote a tool call that its server could not read",
        "Send a message to try again.",
    ),
    "stream_cut": ("The stream stopped before the reply was complete", "Send a message to go on."),
    "empty_reply": ("The model ended its reply with no answer", "Send a message to try again."),
}
# In lower case. Any other reason counts as a proper end, for which servers have many names.
_REASONS: dict[Code, str] = {
    "token_limit": "length max_tokens max_output_tokens model_length continuation "
    "model_context_window_exceeded context_exceeded",
    "content_filter": "content_filter content_filtered guardrail_intervened sensitive safety "
    "recitation language blocklist prohibited_content spii escalation error_toxic image_safety "
    "image_prohibited_content image_recitation",
    "refusal": "refusal",
    "malformed_call": "malformed_function_call unexpected_tool_call too_many_tool_calls",
    "stream_cut": "error network_error abort cancelled failed incomplete pause_turn "
    "insufficient_system_resource malformed_response missing_thought_signature",
}
_CODES = {reason: code for code, reasons in _REASONS.items() for reason in reasons.split()}
_CODES["OTHER"] = "stream_cut"  # Gemini's. LangChain's "other" is any reason that it does not know.
_REASON_PATHS = (
    ("incomplete_details", "reason"),
    ("finish_reason",),
    ("finishReason",),
    ("stop_reason",),
    ("stopReason",),
    ("done_reason",),
    ("normalized_finish_reason",),
)
_WORDLESS_BLOCKS = ("text", "reasoning", "thinking", "redacted_thinking")


class ModelMessage(Protocol):
    """The parts of LangChain's `AIMessage` that tell how it ended."""

    @property
    def content(self) -> Sequence[Any]: ...
    @property
    def text(self) -> str: ...
    @property
    def tool_calls(self) -> Sequence[object]: ...
    @property
    def additional_kwargs(self) -> Mapping[str, Any]: ...
    @property
    def response_metadata(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class BadEnding:
    code: Code
    words: str = ""
    """What the model or its server said of it."""


class IncompleteReplyError(B4Error):
    """A reply that is not a whole answer. `what` is the message without its next step."""

    def __init__(self, ending: BadEnding, dropped_calls: list[str]) -> None:
        what, next_step = _SENTENCES[ending.code]
        what += quoted_end(ending.words)
        if dropped_calls:
            noun = "calls" if len(dropped_calls) > 1 else "call"
            what += f" Its {noun} to {', '.join(dict.fromkeys(dropped_calls))} did not run."
        super().__init__(f"{what} {next_step}")
        self.what = what


def quoted_end(words: str) -> str:
    """The end of a sentence that quotes `words`, if there are any."""
    if not words:
        return "."
    return f": “{words}”" + ("" if words.endswith((".", "?", "!", "…")) else ".")


def gives_reason(message: ModelMessage) -> bool:
    """Whether the server said that the reply was over."""
    return any(_reasons(message)) or message.response_metadata.get("done") is True


def stated_ending(message: ModelMessage) -> BadEnding | None:
    """What the provider said was wrong with the reply, if anything."""
    metadata = message.response_metadata
    if refusal := _refusal(message):
        return BadEnding("refusal", refusal)
    if blocked := value_at(metadata, "prompt_feedback", "block_reason"):
        words = value_at(metadata, "prompt_feedback", "block_reason_message")
        return BadEnding("content_filter", words or getattr(blocked, "name", blocked))
    words = value_at(metadata, "stop_details", "explanation") or metadata.get("finish_message")
    for reason in _reasons(message):
        if code := _CODES.get(reason) or _CODES.get(reason.lower()):
            is_telling = code in ("content_filter", "stream_cut") and reason != code
            return BadEnding(code, words or (reason if is_telling else ""))
    return None


def broken_stream(words: str) -> BadEnding:
    """The ending of a stream that broke off, which is also how Ollama reports a bad call."""
    return BadEnding("malformed_call" if "parsing tool call" in words else "stream_cut", words)


def missing_answer(message: ModelMessage) -> BadEnding | None:
    """What is wrong with a reply that ended properly, if it lacks an answer or a promised call."""
    if message.tool_calls:
        return None
    if {"tool_calls", "tool_use"} & set(_reasons(message)):
        return BadEnding("malformed_call")
    blocks = (block for block in message.content if isinstance(block, dict))
    if message.text.strip() or any(block.get("type") not in _WORDLESS_BLOCKS for block in blocks):
        return None
    return BadEnding("empty_reply")


def _reasons(message: ModelMessage) -> Iterator[str]:
    metadata = message.response_metadata
    found = (value_at(metadata, *path) for path in _REASON_PATHS if path[0] in metadata)
    return (reason for reason in found if reason and isinstance(reason, str))


def _refusal(message: ModelMessage) -> str:
    holders = [message.additional_kwargs, *(b for b in message.content if isinstance(b, dict))]
    return "".join(str(holder.get("refusal") or "") for holder in holders).strip()
