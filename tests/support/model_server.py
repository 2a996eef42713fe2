"""A real Chat Completions server on loopback, with scripted replies.

    with ModelServer() as model:
        model.queue(Reply(tool_calls=[ToolCall("runBash", {"command": "ls"})]), Reply("Done."))
        ...  # run an app with OPENAI_BASE_URL set to model.url
        assert model.requests[-1]["messages"][-1]["role"] == "tool"

Once the queue is empty, replies come from `respond(request_body)`. In place of a `Reply` give a
`Refusal`, a `Raw` answer, or an iterable of deltas, which may be a generator that waits between
them.
"""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from b4tui.sdk import Reply, ToolCall

__all__ = ["USAGE", "ModelServer", "Raw", "Refusal", "Reply", "ToolCall", "held"]

USAGE = {"prompt_tokens": 120, "completion_tokens": 12, "total_tokens": 132}


@dataclass
class Refusal:
    status: int
    message: str


@dataclass
class Raw:
    """An answer as it is given, on whichever path it is asked for."""

    body: str
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})

    @classmethod
    def events(cls, *chunks):
        lines = (chunk if chunk == "[DONE]" else json.dumps(chunk) for chunk in chunks)
        return cls("".join(f"data: {line}\n\n" for line in lines))


class ModelServer:
    def __init__(self, respond=lambda request: Reply("OK.")):
        self.respond = respond
        self.requests = []
        self._queued = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def queue(self, *replies):
        self._queued.extend(replies)

    def answer(self, path, request):
        if self._queued and isinstance(self._queued[0], Raw):
            self.requests.append(request)
            return self._queued.popleft()
        if path != "/v1/chat/completions":
            return Refusal(404, f"Not served: {path}")
        self.requests.append(request)
        if fault := _history_fault(request["messages"]):
            return Refusal(400, fault)
        if not request.get("stream"):
            return Refusal(400, "This server only streams.")
        reply = self._queued.popleft() if self._queued else self.respond(request)
        return deltas_of(reply, len(self.requests)) if isinstance(reply, Reply) else reply


def _history_fault(messages):
    """Like OpenAI: each tool call is answered, once, before any other message."""
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return f"The tool message {message['tool_call_id']} answers no open call."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return f"These tool calls have no response message: {', '.join(waiting)}"
        else:
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    return None


def _tokens(text):
    return re.findall(r"\s*\S+|\s+", text)


def deltas_of(reply, serial):
    yield from ({"reasoning_content": token} for token in _tokens(reply.reasoning))
    yield from ({"content": token} for token in _tokens(reply.text))
    for index, call in enumerate(reply.tool_calls):
        function = {"name": call.name, "arguments": ""}
        opening = {"id": f"call_{serial}_{index}", "type": "function", "function": function}
        yield {"tool_calls": [{"index": index, **opening}]}
        for token in _tokens(json.dumps(call.args)):
            yield {"tool_calls": [{"index": index, "function": {"arguments": token}}]}


def held(release):
    """A reply that has begun, and ends when the event is set."""
    yield {"content": "So far"}
    release.wait(30)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answer = self.server.model.answer(self.path, request)
        with suppress(ConnectionError):  # The client may cancel.
            if isinstance(answer, Refusal):
                self._begin(answer.status, {"content-type": "application/json"})
                self.wfile.write(json.dumps({"error": {"message": answer.message}}).encode())
            elif isinstance(answer, Raw):
                self._begin(answer.status, answer.headers)
                self.wfile.write(answer.body.encode())
            else:
                self._stream(request, answer)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, request, deltas):
        completion = f"chatcmpl-{uuid4()}"

        def send(**fields):
            chunk = {"id": completion, "object": "chat.completion.chunk", "created": 0}
            data = json.dumps({**chunk, "model": request["model"], **fields})
            self.wfile.write(f"data: {data}\n\n".encode())

        self._begin(200, {"content-type": "text/event-stream"})
        send(choices=[{"index": 0, "delta": {"role": "assistant", "content": ""}}])
        finish_reason = "stop"
        for delta in deltas:
            finish_reason = "tool_calls" if "tool_calls" in delta else finish_reason
            send(choices=[{"index": 0, "delta": delta}])
        send(choices=[{"index": 0, "delta": {}, "finish_reason": finish_reason}])
        if request.get("stream_options", {}).get("include_usage"):
            send(choices=[], usage=USAGE)
        self.wfile.write(b"data: [DONE]\n\n")
