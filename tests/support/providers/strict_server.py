"""What the providers' servers share: the script, the HTTP, and the record of what came."""

import json
import secrets
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal

from b4tui.sdk import ToolCall

INPUT_TOKENS, OUTPUT_TOKENS = 120, 12


@dataclass
class Say:
    """A scripted reply. `Say()` is an empty one, and `Say(reasoning="…")` has only reasoning."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[ToolCall] = ()
    end: Literal["stop", "length", "filter", "refusal", "malformed", "drop"] = "stop"
    """With "refusal", `text` is the refusal. With "drop", the stream stops with no last event."""
    cut_at: int | None = None
    """How much of the last call's JSON is sent. Unless the reply ends with "stop", it is half."""
    hold: threading.Event | None = None
    """The stream waits for this before its last events."""

    def streamed_calls(self):
        """Each call's name, and as much of its arguments' JSON as is sent."""
        for number, call in enumerate(self.calls, 1):
            text = json.dumps(call.args)
            if number == len(self.calls) and self.end != "stop":
                text = text[: len(text) // 2 if self.cut_at is None else self.cut_at]
            yield call.name, text

    def whole_calls(self):
        """For servers that parse a call before they send it."""
        return self.calls if self.end == "stop" else self.calls[:-1]


@dataclass
class HttpError:
    status: int
    message: str
    code: str | None = None


class StrictServer:
    """A subclass gives its `path`, `model`, `environment`, `faults`, `events` and `ending`."""

    content_type = "text/event-stream"

    def __init__(self, *, window=None, respond=lambda request: Say("OK.")):
        self.window = window
        """The context window, in tokens of three characters of the request's JSON."""
        self.respond = respond
        self.requests = []
        """The bodies that were accepted."""
        self.rejected = []
        """The message of each rule that was broken."""
        self.overflows = 0
        self._queued = deque()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def queue(self, *replies):
        self._queued.extend(replies)

    def answer(self, path, request):
        if not path.startswith(self.path):
            return HttpError(404, f"Not served: {path}")
        if fault := next(self.faults(request), None):
            self.rejected.append(fault)
            return HttpError(400, fault)
        tokens = len(json.dumps(request)) // 3
        if self.window and tokens > self.window and (error := self.overflow(tokens)):
            self.overflows += 1
            return error
        self.requests.append(request)
        return self._queued.popleft() if self._queued else self.respond(request)

    def error_body(self, error):
        fields = {"message": error.message, "type": "invalid_request_error", "code": error.code}
        return {"error": fields}

    def encode(self, event):
        if event == "[DONE]":
            return "data: [DONE]\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"


def new_id(prefix, length=24):
    return prefix + secrets.token_hex(length)[:length]


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def subschemas(schema):
    """A JSON Schema, and every schema within it."""
    if isinstance(schema, dict):
        yield schema
        named = (*schema.get("properties", {}).values(), *schema.get("$defs", {}).values())
        listed = (s for key in ("anyOf", "oneOf", "prefixItems") for s in schema.get(key, ()))
        for child in (*named, *listed, schema.get("items"), schema.get("additionalProperties")):
            yield from subschemas(child)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        provider = self.server.provider
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = provider.answer(self.path, request)
        with suppress(ConnectionError):  # The client may cancel.
            if isinstance(answer, HttpError):
                self._begin(answer.status, "application/json")
                self.wfile.write(json.dumps(provider.error_body(answer)).encode())
                return
            self._begin(200, provider.content_type)
            sent = []
            for event in provider.events(request, answer):
                sent.append(event)
                self.wfile.write(provider.encode(event).encode())
            if answer.hold:
                answer.hold.wait(30)
            if answer.end != "drop":
                for event in provider.ending(request, answer, sent):
                    self.wfile.write(provider.encode(event).encode())

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("x-should-retry", "false")  # Or OpenAI's and Anthropic's clients sleep.
        self.end_headers()
