"""Ollama's own /api/chat. The sources are files of github.com/ollama/ollama, at fb3076099."""

import json

from tests.support.providers.strict_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    HttpError,
    StrictServer,
    halves,
)


class Ollama(StrictServer):
    path = "/api/chat"
    content_type = "application/x-ndjson"

    def __init__(self, *, name="qwen3", **options):
        super().__init__(**options)
        self.model = f"ollama:{name}"
        self.environment = {"OLLAMA_HOST": self.url}

    def faults(self, request):
        # Message and ToolCallFunction in api/types.go.
        for message in request["messages"]:
            if not isinstance(message.get("content", ""), str):
                yield "json: cannot unmarshal array into Go struct field of type string"
            for call in message.get("tool_calls", ()):
                if not isinstance(call["function"]["arguments"], dict):
                    yield "json: cannot unmarshal string into Go struct field of type map"
        # ToolProperty in api/types.go. Ollama takes an empty one, and the model learns nothing.
        for tool in request.get("tools") or ():
            for name, schema in tool["function"]["parameters"].get("properties", {}).items():
                if not schema.get("type"):
                    yield f"The parameter {name} has no type."

    def overflow(self, tokens):
        """llm/llama_server.go"""
        return HttpError(400, "the input length exceeds the context length")

    def answer(self, path, request):
        # ChatHandler in server/routes.go. Not Ollama's rule but ours: it would cut in silence.
        if request.get("truncate", True):
            self.rejected.append("The request lets Ollama drop messages.")
        return super().answer(path, request)

    def error_body(self, error):
        return {"error": error.message}

    def encode(self, event):
        return json.dumps(event) + "\n"

    def events(self, request, say):
        yield from (_line(request, thinking=piece) for piece in halves(say.reasoning))
        yield from (_line(request, content=piece) for piece in halves(say.text))
        for call in say.whole_calls():
            function = {"name": call.name, "arguments": call.args}
            yield _line(request, tool_calls=[{"function": function}])

    def ending(self, request, say, sent):
        """Ollama has no content filter and no refusal, so those end as any reply does."""
        if say.end == "malformed":  # harmony/harmonyparser.go
            yield {"error": "error parsing tool call: unexpected end of JSON input"}
            return
        counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        reason = "length" if say.end == "length" else "stop"
        yield _line(request) | {"done": True, "done_reason": reason, **counts}


def _line(request, **fields):
    message = {"role": "assistant", "content": "", **fields}
    return {"model": request["model"], "message": message, "done": False}
