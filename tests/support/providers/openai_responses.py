"""OpenAI's Responses API."""

from tests.support.providers.chat_completions import function_faults, name_faults
from tests.support.providers.strict_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    HttpError,
    StrictServer,
    halves,
    new_id,
)

_INCOMPLETE_REASONS = {"length": "max_output_tokens", "filter": "content_filter"}
_PART_TYPES = ("input_text", "input_image", "input_file", "output_text", "refusal")


class Responses(StrictServer):
    path = "/v1/responses"

    def __init__(self, *, name="gpt-5-pro", **options):
        super().__init__(**options)
        self.model = f"openai:{name}"
        self.environment = {"OPENAI_BASE_URL": f"{self.url}/v1"}
        self.issued = {}
        """The id of each item that was made here, and that of the reasoning just before it."""

    def faults(self, request):
        for tool in request.get("tools", ()):
            yield from function_faults(tool)
        items = request["input"]
        for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
            yield from self._pairing_faults(before, item, after)
            # ResponseInputItemParam in the openai package.
            content = item.get("content")
            for part in content if isinstance(content, list) else ():
                if part.get("type") not in _PART_TYPES:
                    yield f"Invalid value: {part.get('type')!r}."
            if item.get("type") == "function_call":
                yield from name_faults(item["name"])
        # github.com/continuedev/continue/pull/11785
        calls, outputs = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        if calls != outputs:
            yield f"No tool call found for function call output, or the reverse: {calls} {outputs}"

    def _pairing_faults(self, before, item, after):
        if not (item_id := item.get("id")):
            return
        # An id refers to a stored item: the `store` parameter in the openai package.
        if item_id not in self.issued:
            yield f"Item with id '{item_id}' not found."
        # github.com/TanStack/ai/issues/1212
        if (reasoning := self.issued[item_id]) and before.get("id") != reasoning:
            yield f"Item '{item_id}' was provided without its required 'reasoning' item."
        # github.com/vercel/ai/issues/7099
        if item["type"] == "reasoning" and self.issued.get(after.get("id")) != item_id:
            yield (
                f"Item '{item_id}' of type 'reasoning' was provided without its required "
                "following item."
            )

    def overflow(self, tokens):
        """It gives no numbers: letta/llm_api/error_utils.py in the letta package."""
        message = "Your input exceeds the context window of this model."
        return HttpError(400, message, "context_length_exceeded")

    def events(self, request, say):
        response = {"id": new_id("resp_"), "object": "response", "created_at": 0, "output": []}
        response |= {"model": request["model"], "status": "in_progress", "tools": []}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto"}
        yield {"type": "response.created", "response": response}
        items = list(_items(say))
        reasoning = None
        for index, (opening, whole, events) in enumerate(items):
            self.issued[opening["id"]] = reasoning
            reasoning = opening["id"] if opening["type"] == "reasoning" else None
            yield {"type": "response.output_item.added", "output_index": index, "item": opening}
            for kind, fields in events:
                place = {"output_index": index, "item_id": opening["id"]}
                yield {"type": f"response.{kind}", **place, **fields}
            is_cut = index == len(items) - 1 and say.end in ("length", "filter", "drop")
            if not (is_cut and say.end == "drop"):
                item = {**opening, **whole, "status": "incomplete" if is_cut else "completed"}
                yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def ending(self, request, say, sent):
        reason = _INCOMPLETE_REASONS.get(say.end)
        status = "incomplete" if reason else "completed"
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        response = sent[0]["response"] | {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": [e["item"] for e in sent if e["type"] == "response.output_item.done"],
            "usage": usage | {"total_tokens": sum(usage.values())},
        }
        yield {"type": f"response.{status}", "response": response}


def _items(say):
    """Each output item as it opens, what it has once it is whole, and the events between."""
    if say.reasoning:
        part, place = {"type": "summary_text", "text": ""}, {"summary_index": 0}
        events = [("reasoning_summary_part.added", {**place, "part": part})]
        events += [
            ("reasoning_summary_text.delta", {**place, "delta": p}) for p in halves(say.reasoning)
        ]
        whole = {"summary": [part | {"text": say.reasoning}]}
        yield {"type": "reasoning", "id": new_id("rs_"), "summary": []}, whole, events
    if say.text:
        kind, field = ("refusal", "refusal") if say.end == "refusal" else ("output_text", "text")
        events = [(f"{kind}.delta", {"content_index": 0, "delta": p}) for p in halves(say.text)]
        if say.end != "drop":
            events.append((f"{kind}.done", {"content_index": 0, field: say.text}))
        whole = {"content": [{"type": kind, field: say.text, "annotations": []}]}
        opening = {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": []}
        yield opening, whole, events
    for name, arguments in say.streamed_calls():
        opening = {"type": "function_call", "id": new_id("fc_"), "call_id": new_id("call_")}
        events = [("function_call_arguments.delta", {"delta": p}) for p in halves(arguments)]
        yield opening | {"name": name, "arguments": ""}, {"arguments": arguments}, events
