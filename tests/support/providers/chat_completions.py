"""OpenAI's Chat Completions, and the rules that compatible servers add to it."""

import re

from tests.support.providers.gemini import MISSING_SIGNATURE, SKIP_SIGNATURE
from tests.support.providers.strict_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    HttpError,
    StrictServer,
    halves,
    new_id,
    subschemas,
)

_FINISH_REASONS = {"length": "length", "filter": "content_filter"}
_PART_TYPES = ("text", "refusal", "image_url", "input_audio", "file")


class ChatCompletions(StrictServer):
    """`rules` name the methods below that apply too, as in `ChatCompletions("one_system")`."""

    path = "/v1/chat/completions"

    def __init__(self, *rules, name="test", **options):
        super().__init__(**options)
        self.rules = rules
        self.model = f"openai:{name}"
        self.environment = {"OPENAI_BASE_URL": f"{self.url}/v1"}
        self._signatures = {SKIP_SIGNATURE}
        self._reasonings = set()

    def faults(self, request):
        for tool in request.get("tools", ()):
            yield from function_faults(tool["function"])
        waiting = []
        for message in [*request["messages"], {"role": "end"}]:
            yield from self._message_faults(message)
            # ChatCompletionToolMessageParam in the openai package: a result answers a call.
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    yield "Messages with role 'tool' must be a response to a preceding call."
                waiting.remove(message["tool_call_id"])
            elif waiting:
                yield f"These tool_call_ids did not have response messages: {waiting}"
            else:
                waiting = [call["id"] for call in message.get("tool_calls", ())]
        for rule in self.rules:
            yield from getattr(self, rule)(request["messages"])

    def _message_faults(self, message):
        content, calls = message.get("content"), message.get("tool_calls", ())
        # github.com/OpenHands/OpenHands/issues/8685
        if message["role"] == "assistant" and not (content or calls):
            yield "Assistant message must have either content or tool_calls, but not none."
        # ChatCompletionContentPartParam in the openai package.
        for part in content if isinstance(content, list) else ():
            if not isinstance(part, dict) or part.get("type") not in _PART_TYPES:
                yield f"Invalid content part: {part!r}"
            # ChatCompletionToolMessageParam, in the same package, has only text parts.
            elif message["role"] == "tool" and part["type"] != "text":
                yield "Images are only allowed in messages with role 'user'."
        for call in calls:
            # github.com/vercel/ai/issues/5171
            if len(call["id"]) > 40:
                yield "Invalid 'id': string too long. Expected a string with maximum length 40."
            yield from name_faults(call["function"]["name"])
        # Not a provider's rule but ours: one server's reasoning is never shown to another.
        if message.get("reasoning_content", "").strip() not in ("", *self._reasonings):
            yield "This server did not write that."
        if "thought_signature" not in self.rules and any("extra_content" in c for c in calls):
            yield "This server did not sign that."

    def one_system(self, messages):
        """Qwen3.5-4B.jinja, in llama.cpp's models/templates."""
        if any(message["role"] == "system" for message in messages[1:]):
            yield "System message must be at the beginning."

    def no_system(self, messages):
        """google-gemma-2-2b-it.jinja, in the same folder."""
        if messages[0]["role"] == "system":
            yield "System role not supported"

    def no_tool_role(self, messages):
        """The same template, in which every other message is the user's."""
        said = messages[1:] if messages[0]["role"] == "system" else messages
        if any((m["role"] == "user") != (index % 2 == 0) for index, m in enumerate(said)):
            yield "Conversation roles must alternate user/assistant/user/assistant/..."

    def single_call(self, messages):
        """meta-llama-Llama-3.1-8B-Instruct.jinja, in the same folder."""
        if any(len(message.get("tool_calls", ())) > 1 for message in messages):
            yield "This model only supports single tool-calls at once!"

    def alternation(self, messages):
        """mistralai-Mistral-Nemo-Instruct-2407.jinja, which passes over calls and results."""
        said = [m for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
        said = said[1:] if said[0]["role"] == "system" else said
        if any((m["role"] == "user") != (index % 2 == 0) for index, m in enumerate(said)):
            yield "After the optional system message, conversation roles must alternate"

    def short_ids(self, messages):
        """Mistral: github.com/langchain-ai/langchain/pull/24668"""
        for call in (call for m in messages for call in m.get("tool_calls", ())):
            if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
                yield f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9"

    def reasoning_content(self, messages):
        """DeepSeek and Kimi: LiteLLM, llms/{deepseek,moonshot}/chat/transformation.py."""
        if any(m.get("tool_calls") and not m.get("reasoning_content") for m in messages):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."

    def known_fields(self, messages):
        """ChatCompletionAssistantMessageParam in the openai package has no such field."""
        if any("reasoning_content" in message for message in messages):
            yield "property 'reasoning_content' is unsupported"

    def thought_signature(self, messages):
        """Gemini: github.com/microsoft/copilot-intellij-feedback/issues/1381, and gemini.py."""
        turn = max(index for index, m in enumerate(messages) if m["role"] == "user")
        for first, *_ in (m["tool_calls"] for m in messages[turn:] if m.get("tool_calls")):
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            if signature not in self._signatures:
                yield "Corrupted thought signature." if signature else MISSING_SIGNATURE

    def overflow(self, tokens):
        """LiteLLM, litellm_core_utils/exception_mapping_utils.py."""
        message = (
            f"This model's maximum context length is {self.window} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )
        return HttpError(400, message, "context_length_exceeded")

    def events(self, request, say):
        self._reasonings.add(say.reasoning.strip())
        field = "refusal" if say.end == "refusal" else "content"
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in halves(say.reasoning)]
        deltas += [{field: piece} for piece in halves(say.text)]
        for index, (name, arguments) in enumerate(say.streamed_calls()):
            call_id = new_id("", 9) if "short_ids" in self.rules else new_id("call_")
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
            if "thought_signature" in self.rules and index == 0:
                self._signatures.add(signature := new_id("sig"))
                call["extra_content"] = {"google": {"thought_signature": signature}}
            pieces = [call, *({"function": {"arguments": piece}} for piece in halves(arguments))]
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
        head = {"id": new_id("chatcmpl-"), "object": "chat.completion.chunk", "created": 0}
        for delta in deltas:
            yield {**head, "model": request["model"], "choices": [{"index": 0, "delta": delta}]}

    def ending(self, request, say, sent):
        reason = _FINISH_REASONS.get(say.end, "tool_calls" if say.calls else "stop")
        yield {**sent[0], "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
        if request.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
            yield {**sent[0], "choices": [], "usage": usage | {"total_tokens": sum(usage.values())}}
        yield "[DONE]"


def name_faults(name):
    """FunctionDefinition in the openai package."""
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        yield f"Invalid 'name': {name!r} does not match the pattern."


def function_faults(function):
    yield from name_faults(function["name"])
    # github.com/sigoden/aichat/pull/1049, and for tuples github.com/LionSR/TeXRA/pull/2323
    for schema in subschemas(function["parameters"]):
        if schema.get("type") == "array" and "items" not in schema:
            yield f"Invalid schema for function '{function['name']}': array schema missing items."
