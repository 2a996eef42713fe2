"""The Gemini API's streamGenerateContent, on a model that signs its calls."""

import base64
from http import HTTPStatus

from tests.support.providers.strict_server import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    HttpError,
    StrictServer,
    halves,
    new_id,
    subschemas,
)

# What stands in for a signature: _parse_chat_history in the langchain-google-genai package.
SKIP_SIGNATURE = "skip_thought_signature_validator"
MISSING_SIGNATURE = "Function call is missing a thought_signature in functionCall parts."

_FINISH_REASONS = {
    "length": "MAX_TOKENS",
    "filter": "SAFETY",
    "refusal": "PROHIBITED_CONTENT",
    "malformed": "MALFORMED_FUNCTION_CALL",
}


class Gemini(StrictServer):
    def __init__(self, *, name="gemini-3-pro-preview", **options):
        super().__init__(**options)
        self.path = f"/v1beta/models/{name}:streamGenerateContent"
        self.model = f"google_genai:{name}"
        self.environment = {"GOOGLE_GEMINI_BASE_URL": self.url, "GOOGLE_API_KEY": "test"}
        self.issued = set()
        """The signatures that were made here."""

    def faults(self, request):
        for tool in request.get("tools", ()):
            for function in tool["functionDeclarations"]:
                yield from _schema_faults(function.get("parameters"))
        contents, waiting = request["contents"], []
        for content in [*contents, {"parts": [{"text": "end"}]}]:
            parts = content.get("parts", ())
            # LiteLLM, llms/vertex_ai/common_utils.py.
            if not any(part.get("text") or set(part) - {"text"} for part in parts):
                yield "Unable to submit request because it must have a text parameter."
            # github.com/google-gemini/gemini-cli/issues/3814
            if _names(parts, "functionResponse") != waiting:
                yield (
                    "Please ensure that the number of function response parts is equal to the "
                    "number of function call parts of the function call turn."
                )
            waiting = _names(parts, "functionCall")
        yield from self._signature_faults(contents)

    def _signature_faults(self, contents):
        """docs.apiyi.com/en/faq/gemini-thought-signature-missing quotes both errors."""
        skips = (SKIP_SIGNATURE, base64.urlsafe_b64encode(SKIP_SIGNATURE.encode()).decode())
        for part in (part for content in contents for part in content["parts"]):
            if part.get("thoughtSignature") not in (None, *skips, *self.issued):
                yield "Corrupted thought signature."
        for content in reversed(contents):
            if content["role"] == "user" and any("text" in part for part in content["parts"]):
                break
            calls = [part for part in content["parts"] if "functionCall" in part]
            if calls and "thoughtSignature" not in calls[0]:
                yield MISSING_SIGNATURE

    def overflow(self, tokens):
        """_handle_client_error in the langchain-google-genai package."""
        limit = f"the maximum number of tokens allowed ({self.window})"
        return HttpError(400, f"The input token count ({tokens}) exceeds {limit}.")

    def error_body(self, error):
        status = "INVALID_ARGUMENT" if error.status == 400 else HTTPStatus(error.status).name
        return {"error": {"code": error.status, "message": error.message, "status": status}}

    def events(self, request, say):
        for piece in halves(say.reasoning):
            yield _chunk([{"text": piece, "thought": True}])
        for piece in halves(say.text):
            yield _chunk([{"text": piece}])
        if calls := say.whole_calls():
            parts = [{"functionCall": {"name": call.name, "args": call.args}} for call in calls]
            yield _chunk([parts[0] | self._signature(), *parts[1:]])

    def ending(self, request, say, sent):
        signed = self._signature() if say.end == "stop" and not say.calls else {}
        chunk = _chunk([{"text": "", **signed}], finishReason=_FINISH_REASONS.get(say.end, "STOP"))
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        yield chunk | {"usageMetadata": usage | {"totalTokenCount": sum(usage.values())}}

    def _signature(self):
        self.issued.add(signature := base64.b64encode(new_id("").encode()).decode())
        return {"thoughtSignature": signature}


def _chunk(parts, **fields):
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **fields}
    return {"candidates": [candidate], "modelVersion": "gemini-3-pro-preview"}


def _names(parts, kind):
    return [part[kind]["name"] for part in parts if kind in part]


def _schema_faults(parameters):
    """Of `parameters`, a subset of OpenAPI. `parametersJsonSchema` takes JSON Schema itself."""
    for schema in subschemas(parameters):
        # github.com/NousResearch/hermes-agent/issues/71804
        if schema.get("type") == "ARRAY" and not schema.get("items"):
            yield "parameters.properties.items: missing field."
        # LiteLLM, llms/vertex_ai/gemini/vertex_and_google_ai_studio_gemini.py.
        if schema.get("type") == "OBJECT" and not schema.get("properties"):
            yield "parameters.properties: should be non-empty for OBJECT type"
