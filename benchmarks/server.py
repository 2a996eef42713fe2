"""A scripted server that gives each console the same replies, in its own protocol."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from b4tui.protocol.sandboxes import FileChange, SandboxChanges, SandboxInfo
from benchmarks.workloads import Frame, frames_of, history, order_in, text_of


class Server(ThreadingHTTPServer):
    def __init__(self, messages: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.state = json.dumps({"values": {"messages": history(messages)}}).encode()
        self.state_sent_at = 0.0
        self.resumed_at = 0.0
        self.sandboxed = False


@contextmanager
def serving(messages: int = 0) -> Iterator[Server]:
    """Every thread has a history of that many messages."""
    with Server(messages) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        if self.path.endswith("/state"):
            self._answer(self.server.state)
            self.server.state_sent_at = time.perf_counter()
        elif "/sandbox" in self.path:
            self._tell_of_sandbox()
        else:
            # One object has the fields of every other answer.
            thread = {"thread_id": "t", "status": "idle", "updated_at": "2026-01-01T00:00:00.000Z"}
            self._answer(json.dumps(thread | {"interrupts": [], "candidates": []}).encode())

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        if self.path.endswith("/resume"):
            self.server.resumed_at = time.perf_counter()
            self._stream(frames_of("burst", 1))
        elif self.path.endswith("/runs/stream"):
            self._stream(frames_of(*order_in(request)))
        elif self.path.endswith("/responses"):
            events = _as_responses(text_of(*order_in(request)))
            self._stream((name, {"type": name, **data}) for name, data in events)
        else:
            self.do_GET()

    def _tell_of_sandbox(self) -> None:
        changes = [FileChange(f"made-{number}.txt", "added") for number in range(200)]
        answers = {
            "sandbox": SandboxInfo("bubblewrap", "running", "/workspace", "deny", 1000, 64, 1000),
            "changes": SandboxChanges(changes, []),
        }
        if not self.server.sandboxed:
            self._begin("application/json", 404)
            self.wfile.write(b'{"error": "Not found"}')
        elif answer := answers.get(self.path.rpartition("/")[2]):
            self._answer(json.dumps(asdict(answer)).encode())
        else:
            self._answer(b"The text of a file.\n")

    def _answer(self, body: bytes) -> None:
        self._begin("application/json")
        self.wfile.write(body)

    def _stream(self, frames: Iterable[Frame]) -> None:
        self._begin("text/event-stream")
        with suppress(ConnectionError):
            for name, data in frames:
                self.wfile.write(f"event: {name}\ndata: {json.dumps(data)}\n\n".encode())

    def _begin(self, content_type: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()


def _as_responses(tokens: Iterable[str]) -> Iterator[Frame]:
    """In OpenAI's Responses API, which Codex CLI speaks."""
    response, said = {"response": {"id": "1"}}, []
    message = {"id": "1", "type": "message", "role": "assistant"}
    yield "response.created", response
    yield "response.output_item.added", {"item": message | {"content": []}}
    for token in tokens:
        said.append(token)
        yield "response.output_text.delta", {"delta": token}
    whole = [{"type": "output_text", "text": "".join(said)}]
    yield "response.output_item.done", {"item": message | {"content": whole}}
    yield "response.completed", response
