"""`openai:` models, on any server. Only this file uses langchain-openai's private API."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import AsyncIterator
from typing import Any, Self

import openai
import openai.resources.chat  # Imported ahead of time, or the first reply would wait for it.
from langchain_core.language_models import LanguageModelInput
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI
from pydantic import model_validator

from b4tui.core.app.description import value_at
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.message_cache import MessageCache
from b4tui.runtime.models.call_drafts import FRAGMENT_EXTRAS
from b4tui.runtime.models.model_internals import copy_as, watched_client
from b4tui.runtime.models.openai_stream import (
    TEXT_PIECES,
    QuickCompletions,
    is_instrumented,
    unchecked,
)

_SENT_BACK = ("reasoning_content", "reasoning_details")
_USES_RESPONSES = {"": None, "chat": False, "responses": True}

_sent_forms = MessageCache[JsonObject]()

# The client would log this for each chunk whose content is a list, or its arguments an object.
warnings.filterwarnings("ignore", "(?s)Pydantic serializer.*field_name='(content|arguments)'")


class CompatibleChat(ChatOpenAI):
    """A `ChatOpenAI` that reads what compatible servers stream, and returns their fields."""

    is_api_guessed: bool = False
    """Whether only the model's name chose between Chat Completions and Responses."""

    @model_validator(mode="after")
    def _use_quick_completions(self) -> Self:
        if self.async_client is not None:
            self.async_client = QuickCompletions(self.async_client)
        return self

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        """Stream a reply. If the server rejects the guessed API, use the other from now on."""
        try:
            async for chunk in super()._astream(*args, **kwargs):
                yield chunk
        except openai.APIStatusError as error:
            used_responses = error.request.url.path.endswith("/responses")
            if used_responses:
                is_wrong_api = error.status_code in (404, 405, 501)
            else:
                is_wrong_api = error.status_code in (400, 404) and _names_responses(error.message)
            if not (self.is_api_guessed and is_wrong_api):
                raise
            change = {"use_responses_api": not used_responses, "is_api_guessed": False}
            other = self.model_copy(update=change)
            async for chunk in other._astream(*args, **kwargs):
                self.use_responses_api = other.use_responses_api
                yield chunk

    def _get_request_payload(self, input_: LanguageModelInput, **kwargs: Any) -> JsonObject:
        """The request. For Chat Completions, only the messages that are new are converted."""
        messages = input_ if isinstance(input_, list) else self._convert_input(input_).to_messages()
        name = self.model_name
        forms = [_sent_forms.get(message, name) for message in messages]
        new = [index for index, form in enumerate(forms) if form is None]
        payload = super()._get_request_payload([messages[index] for index in new], **kwargs)
        if "messages" not in payload and len(new) < len(messages):
            payload = super()._get_request_payload(messages, **kwargs)
        if "messages" in payload:
            for index, sent in zip(new, payload["messages"], strict=True):
                kept = messages[index].additional_kwargs
                sent.update({key: kept[key] for key in _SENT_BACK if key in kept})
                for call in sent.get("tool_calls", ()):
                    if extra := value_at(kept, "extra_content", call["id"]):
                        call["extra_content"] = extra
                forms[index] = _sent_forms.keep(messages[index], sent, name)
            payload["messages"] = forms
            if payload.get("stream") and isinstance(payload.get("response_format"), dict):
                # With this key, LangChain would stream through a helper that reshapes each chunk.
                moved = {"response_format": payload.pop("response_format")}
                payload["extra_body"] = {**(payload.get("extra_body") or {}), **moved}
        elif payload.get("stream") and not is_instrumented(self.root_async_client.responses.create):
            payload = unchecked(payload, "input")
        return payload

    def _convert_chunk_to_generation_chunk(
        self, chunk: JsonObject, *args: Any, **kwargs: Any
    ) -> ChatGenerationChunk | None:
        choice = next(iter(chunk.get("choices") or ()), None) or {}
        if error := choice.get("error") or (not choice and chunk.get("message")):
            raise ValueError(value_at(error, "message") or error)
        delta = choice.get("delta") or {}
        text, thinking = _split_content(delta.get("content"))
        fragments = [call for call in delta.get("tool_calls") or () if call]
        if not fragments and delta.get("function_call"):
            fragments = [{"function": delta["function_call"]}]
        calls = [_standard_fragment(fragment) for fragment in fragments]
        standard = {"role": "assistant", "content": text, "tool_calls": calls}
        usage = chunk.get("usage") or choice.get("usage") or value_at(chunk, "x_groq", "usage")
        generation = super()._convert_chunk_to_generation_chunk(
            chunk | {"choices": [choice | {"delta": standard}], "usage": usage}, *args, **kwargs
        )
        assert generation is not None
        thoughts = (delta.get("reasoning_content"), delta.get("reasoning"), thinking)
        extras = [fragment.get("extra_content") for fragment in fragments]
        dropped = {
            "reasoning_content": next((t for t in thoughts if t and isinstance(t, str)), None),
            "reasoning_details": delta.get("reasoning_details"),
            TEXT_PIECES: delta.get(TEXT_PIECES),
            "refusal": delta.get("refusal"),
            FRAGMENT_EXTRAS: any(extras) and [extra or {} for extra in extras],
        }
        generation.message.additional_kwargs |= {k: v for k, v in dropped.items() if v}
        return generation


def adopt(model: Any) -> CompatibleChat:
    chat = copy_as(CompatibleChat, model, is_api_guessed=model.use_responses_api is None)
    client = model.root_async_client
    if client is not None and model.async_client is client.chat.completions:  # Else the app's own.
        client = chat.root_async_client = watched_client(chat, client, openai)
        chat.async_client = QuickCompletions(client.chat.completions)
    return chat


def chosen_api() -> bool | None:
    """`use_responses_api`, as OPENAI_API sets it. With None the model's name decides."""
    choice = os.environ.get("OPENAI_API", "").strip().lower()
    if choice not in _USES_RESPONSES:
        raise B4Error("OPENAI_API must be chat or responses, or not be set.")
    return _USES_RESPONSES[choice]


def _names_responses(message: str) -> bool:
    return "/responses" in message or "responses api" in message.lower()


def _split_content(content: Any) -> tuple[str, str]:
    """The text and the thinking. Mistral's reasoning models stream both as a list of parts."""
    if not isinstance(content, list):
        return content or "", ""
    text = "".join(part.get("text") or "" for part in content)
    return text, "".join(_split_content(part.get("thinking"))[0] for part in content)


def _standard_fragment(fragment: JsonObject) -> JsonObject:
    function = fragment.get("function") or {}
    arguments = function.get("arguments")
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments)
    return {
        "index": fragment.get("index"),
        "id": str(fragment.get("id") or "") or None,
        "function": {"name": function.get("name"), "arguments": arguments},
    }
