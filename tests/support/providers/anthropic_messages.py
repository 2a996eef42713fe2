"""Anthropic's Messages API, on a model whose thinking is bound to what came before it."""

import json
import re

from tests.support.providers.strict_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    HttpError,
    StrictServer,
    halves,
    new_id,
)

_STOP_REASONS = {"length": "max_tokens", "filter": "refusal", "refusal": "refusal"}
_BLOCK_TYPES = ("text", "image", "document", "thinking", "tool_use", "tool_result")


class Anthropic(StrictServer):
    path = "/v1/messages"

    def __init__(self, *, name="claude-opus-5-5", **options):
        super().__init__(**options)
        self.model = f"anthropic:{name}"
        self.environment = {
            "ANTHROPIC_API_URL": self.url,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test",
        }
        self.issued = {}
        """By signature: a thinking block's text, its prefix, and the signature before it."""

    def faults(self, request):
        messages, waiting, used = request["messages"], [], []
        for index, message in enumerate(messages):
            blocks = _blocks(message["content"])
            # _format_messages in the langchain-anthropic package.
            if not blocks:
                yield f"messages.{index}: all messages must have non-empty content"
            for block in blocks:
                yield from _block_faults(block)
            # github.com/aliasrobotics/cai/issues/182
            results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            if sorted(results) != sorted(waiting):
                yield f"messages.{index}: `tool_use` ids were found without `tool_result` blocks"
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            used += waiting
        # LiteLLM, litellm_core_utils/prompt_templates/factory.py.
        if len(set(used)) < len(used):
            yield "`tool_use` ids must be unique"
        for block in _blocks(request.get("system", [])):
            yield from _block_faults(block)
        yield from self._thinking_faults(request)

    def _thinking_faults(self, request):
        """platform.claude.com/docs/build-with-claude/preserved-thinking/prefix-checks"""
        previous = None
        for index, block in _thinking(request):
            invalid = f"messages.{index}.content.0: Invalid `signature` in `thinking` block"
            text, prefix, follows = self.issued.get(block.get("signature"), (None, None, None))
            if text != block.get("thinking"):
                yield invalid
            if prefix != _prefix(request, index) or previous not in (None, follows):
                yield f"{invalid}. The block is bound to a different conversation."
            previous = block["signature"]

    def overflow(self, tokens):
        """_handle_anthropic_bad_request in the langchain-anthropic package."""
        return HttpError(400, f"prompt is too long: {tokens} tokens > {self.window} maximum")

    def error_body(self, error):
        fields = {"type": "invalid_request_error", "message": error.message}
        return {"type": "error", "error": fields}

    def events(self, request, say):
        message = {"id": new_id("msg_"), "type": "message", "role": "assistant", "content": []}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
        message |= {"model": request["model"], "usage": usage}
        yield {"type": "message_start", "message": message}
        blocks = list(self._content(request, say))
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            if say.end != "drop" or index < len(blocks) - 1:
                yield {"type": "content_block_stop", "index": index}

    def _content(self, request, say):
        if say.reasoning:
            deltas = [{"type": "thinking_delta", "thinking": p} for p in halves(say.reasoning)]
            if say.text or say.calls or say.end == "stop":
                earlier = [None, *(block["signature"] for _, block in _thinking(request))]
                signature = new_id("sig")
                self.issued[signature] = (say.reasoning, _prefix(request, None), earlier[-1])
                deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        if say.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in halves(say.text)]
            yield {"type": "text", "text": ""}, deltas
        for name, arguments in say.streamed_calls():
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(arguments)]
            yield {"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": {}}, deltas

    def ending(self, request, say, sent):
        reason = _STOP_REASONS.get(say.end, "tool_use" if say.calls else "end_turn")
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _block_faults(block):
    # ContentBlockParam in the anthropic package.
    if block["type"] not in _BLOCK_TYPES or {"index", "extras", "annotations"} & set(block):
        yield f"Extra inputs are not permitted: {block}"
    # github.com/anthropics/anthropic-sdk-python/issues/461
    if block["type"] == "text" and not block["text"].strip():
        yield "messages: text content blocks must be non-empty"
    # _normalize_tool_call_id in the langchain-anthropic package.
    if block["type"] == "tool_use" and not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
        yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"


def _thinking(request):
    for index, message in enumerate(request["messages"]):
        yield from ((index, b) for b in _blocks(message["content"]) if b["type"] == "thinking")


def _prefix(request, end):
    """All that a thinking block depends on. Cache marks and earlier thinking are no part of it."""

    def counted(content):
        return [b | {"cache_control": None} for b in _blocks(content) if b["type"] != "thinking"]

    messages = [(m["role"], counted(m["content"])) for m in request["messages"][:end]]
    return json.dumps([counted(request.get("system", [])), request.get("tools"), messages])
