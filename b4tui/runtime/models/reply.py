"""One model call: its chunks relayed as events, then joined into a message that is safe to keep."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, cast

from langchain_core.exceptions import IncompleteStreamError, ModelError
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCall
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.runnables import Runnable

from b4tui.core.models.providers import PROVIDER_URLS
from b4tui.core.models.reply_endings import (
    BadEnding,
    IncompleteReplyError,
    broken_stream,
    gives_reason,
    missing_answer,
    stated_ending,
)
from b4tui.core.text.characters import well_formed
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol import events
from b4tui.protocol.encoder import encode_notice
from b4tui.runtime.json_values import plain, reasoning_of
from b4tui.runtime.models.call_drafts import FRAGMENT_EXTRAS, CallDraft, CallDrafts
from b4tui.runtime.models.failures import explain_failure, failure_words
from b4tui.runtime.models.openai_stream import TEXT_PIECES
from b4tui.runtime.models.traffic import ModelTraffic, watched_traffic
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME, TASK_TOOL_NAME

_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_NO_CHUNKS = "No generation chunks were returned"  # LangChain gives this error no class.
_TOOLS_WITH_OWN_EVENTS = (PLAN_TOOL_NAME, TASK_TOOL_NAME)
# These report the tokens so far, as often as the server likes. LangChain would add the reports up.
_RUNNING_TOTALS = ("openai", "anthropic")


class StreamedReply:
    def __init__(self, emit: events.Emit, used_call_ids: set[str | None]) -> None:
        self.id = str(uuid.uuid4())
        self.faults: dict[str | None, str] = {}
        """Why a call cannot be attempted, by its id."""
        self._emit = emit
        self._chunks: list[AIMessageChunk] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._metadata: JsonObject = {}
        self._drafts = CallDrafts(used_call_ids)
        self._notices: list[JsonObject] = []

    async def read(
        self,
        model: Runnable[LanguageModelInput, AIMessage],
        request: LanguageModelInput,
        env_file: Path,
    ) -> AIMessage:
        """The whole reply. A provider's failure is raised as a B4Error, whose cause it is."""
        failure = None
        with watched_traffic() as traffic:
            try:
                async for chunk in model.astream(request):
                    self._add(chunk)
            except Exception as error:
                if not traffic.url and not isinstance(error, ModelError):
                    raise  # A fault in the app's own model, which its traceback explains best.
                failure = error
        message = self._join()
        began = self._text or self._reasoning or self._drafts.calls or gives_reason(message)
        ending = stated_ending(message)
        is_reported = _is_reported(failure, traffic)
        broken = broken_stream(failure_words(failure, traffic) if is_reported else "")
        is_reply = began or ending or broken.code == "malformed_call"
        if not is_reply and (traffic.is_no_stream or is_reported):
            raise explain_failure(failure, traffic, env_file) from failure
        if not ending and (failure or self._stopped_short(message, model, traffic)):
            ending = broken
        self._announce_end()
        if ending := ending or missing_answer(message):
            raise self.fail(ending) from failure
        return message

    @property
    def chunk_id(self) -> str | None:
        """The id under which LangChain's callbacks saw the reply's pieces."""
        return self._chunks[0].id if self._chunks else None

    def fail(self, ending: BadEnding) -> IncompleteReplyError:
        """Mark the reply as no answer, and return the error to raise."""
        error = IncompleteReplyError(ending, [call.name or "a tool" for call in self._drafts.calls])
        self.notify(events.Notice("error", ending.code, error_text(error)))
        return error

    def notify(self, notice: events.Notice) -> None:
        """Show a notice now, and keep it with the message."""
        self._notices.append(encode_notice(notice))
        self._emit(notice)

    def so_far(self) -> list[AIMessage]:
        """What the user has seen of a reply that was cut off. Its calls are dropped."""
        text, reasoning = (well_formed("".join(part)) for part in (self._text, self._reasoning))
        if not text.strip() and not self._notices:
            return []
        extra = {"reasoning_content": reasoning} if reasoning else {}
        return [self._message(text, extra, [])]

    def _add(self, chunk: AIMessage) -> None:
        if not isinstance(chunk, AIMessageChunk):  # From a model that does not stream.
            chunk = AIMessageChunk(**chunk.model_dump(exclude={"type"}))
        self._chunks.append(chunk)
        # LangChain would join a reason or a name that comes twice, as in "lengthlength".
        self._metadata |= {k: v for k, v in chunk.response_metadata.items() if v not in (None, "")}
        if reasoning := reasoning_of(chunk):
            self._reasoning.append(reasoning)
            self._emit(events.ReasoningDelta(well_formed(reasoning), self.id))
        if text := str(chunk.text):
            self._text.append(text)
            for piece in chunk.additional_kwargs.get(TEXT_PIECES, (text,)):
                self._emit(events.TextDelta(well_formed(piece), self.id))
        extras = chunk.additional_kwargs.get(FRAGMENT_EXTRAS)
        signatures = chunk.additional_kwargs.get(_GEMINI_SIGNATURES, {})
        for place, fragment in enumerate(chunk.tool_call_chunks):
            if call := self._drafts.add(fragment):
                if extras and extras[place]:
                    call.attachments["extra_content"] = extras[place]
                if signature := signatures.get(fragment["id"]):
                    call.attachments[_GEMINI_SIGNATURES] = signature
                self._announce_arguments(call)

    def _announce_arguments(self, call: CallDraft) -> None:
        is_unsure = not call.name or (
            not call.pieces and any(name.startswith(call.name) for name in _TOOLS_WITH_OWN_EVENTS)
        )
        if is_unsure or call.name in _TOOLS_WITH_OWN_EVENTS:
            return
        delta = well_formed("".join(call.pieces[call.announced :]))
        call.announced = len(call.pieces)
        self._emit(events.ArgumentsDelta(call.id, call.name, delta, self.id))

    def _announce_end(self) -> None:
        if usage := self._usage():
            provider, model = map(plain, map(self._metadata.get, ("model_provider", "model_name")))
            counts = usage["input_tokens"], usage["output_tokens"]
            self._emit(events.Usage(*counts, provider, model, dict(usage)))
        if self._text or self._reasoning:
            self._emit(events.MessageEnd(self.id))

    def _stopped_short(self, message: AIMessage, model: object, traffic: ModelTraffic) -> bool:
        if gives_reason(message):
            return False
        if traffic.said_done:
            return not all(call.is_whole() for call in self._drafts.calls)
        return bool(traffic.url) or _always_gives_reason(model)

    def _join(self) -> AIMessage:
        whole = AIMessageChunk(content="") + self._chunks
        content = whole.content
        if isinstance(content, list):  # Providers refuse an empty text block.
            content = [
                {"type": "text", "text": b} if isinstance(b, str) else b for b in content if b
            ]
        by_fragment = (FRAGMENT_EXTRAS, _GEMINI_SIGNATURES, TEXT_PIECES)
        extra = {k: v for k, v in whole.additional_kwargs.items() if k not in by_fragment}
        for call in self._drafts.calls:
            for key, value in call.attachments.items():
                extra.setdefault(key, {})[call.id] = value
        return self._message(content, extra, [self._parse(call) for call in self._drafts.calls])

    def _message(self, content: Any, extra: JsonObject, calls: Sequence[ToolCall]) -> AIMessage:
        notices = {"b4_notices": self._notices} if self._notices else {}
        return AIMessage(
            plain(content),
            id=self.id,
            additional_kwargs=plain(extra | notices),
            response_metadata=plain(self._metadata),
            usage_metadata=self._usage(),
            tool_calls=calls,
        )

    def _usage(self) -> UsageMetadata | None:
        reports = [chunk.usage_metadata for chunk in self._chunks if chunk.usage_metadata]
        if not reports:
            return None
        if self._metadata.get("model_provider") not in _RUNNING_TOTALS:
            return reduce(add_usage, reports)
        usage = cast(UsageMetadata, reduce(_highest, reports, {}))
        counted = usage["input_tokens"] + usage["output_tokens"]
        return usage | {"total_tokens": max(usage["total_tokens"], counted)}

    def _parse(self, call: CallDraft) -> ToolCall:
        try:
            args = call.arguments()
        except ValueError as error:
            self.faults[call.id] = f"The arguments are not valid JSON for a tool: {error}"
            args = {}
        return ToolCall(name=call.name or "unnamed", args=args, id=call.id, type="tool_call")


async def whole_text(
    model: Runnable[LanguageModelInput, AIMessage], request: LanguageModelInput, env_file: Path
) -> str:
    """The answer of a call that nobody watches. One that is cut off or empty raises."""
    return str((await StreamedReply(lambda _: None, set()).read(model, request, env_file)).text)


def _is_reported(failure: Exception | None, traffic: ModelTraffic) -> bool:
    """Whether there is more to say of a stream than that it stopped."""
    is_mute = isinstance(failure, IncompleteStreamError | None) or str(failure) == _NO_CHUNKS
    return bool(traffic.skipped_error) or not is_mute


def _always_gives_reason(model: object) -> bool:
    """Whether a model that the app built must give a finish reason, as known providers do."""
    model = getattr(model, "bound", model)
    provider = type(model).__module__.partition(".")[0].removeprefix("langchain_")
    return provider in PROVIDER_URLS and getattr(model, "require_finish_signal", None) is not False


def _highest(counts: Any, more: Any) -> Any:
    """Each count of two reports at its highest."""
    if isinstance(more, dict):
        counts = counts or {}
        return counts | {key: _highest(counts.get(key), value) for key, value in more.items()}
    return max(counts or 0, more or 0)
