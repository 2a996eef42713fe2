"""A stand-in for B4 0.15's server, on loopback, with one thread and scripted runs.

Frames and messages have the shapes in B4's source. So do the rules for interrupts, which are
those of `packages/cli/src/lib/dev/pending-interrupts.ts`.
"""

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

THREAD = "t-1a2b3c4d"
PING = "ping", None


@dataclass
class Run:
    frames: Iterable = ()
    """Pairs of an event's name and its data. A generator may wait between them."""
    messages: Iterable = ()
    """What the run adds to the state."""
    output: object = None
    """In place of the state, for a run that fails or a route that is no agent."""


def message(kind, content, **fields):
    fields = {"content": content, "additional_kwargs": {}, "response_metadata": {}} | fields
    path = ["langchain_core", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


def said(content, *calls, **fields):
    """The model's message. Each call is its id, name and arguments."""
    tool_calls = [{"id": i, "name": n, "args": a, "type": "tool_call"} for i, n, a in calls]
    return message("AIMessageChunk", content, tool_calls=tool_calls, **fields)


def result(call, content, status="success"):
    return message("ToolMessage", content, tool_call_id=call[0], name=call[1], status=status)


def call_frame(call):
    return "tool_call", {"id": call[0], "name": call[1], "input": call[2], "messageId": "m"}


def result_frame(call, content):
    return "tool_result", {"id": call[0], "name": call[1], "output": result(call, content)}


def under(task, *frames):
    """The frames as the subagent of that `task` call sends them."""
    identity = {"call_id": task[0], "subagent": task[2]["subagent"], "route_id": "/s", "depth": 1}
    return [(f"subagent.{name}", data | identity) for name, data in frames]


class B4Server:
    def __init__(self):
        self.runs = deque()
        self.requests = []
        self.messages = []
        self.interrupts = []
        self.turns = None
        """What `/turns` lists. With None it is not served."""
        self.cancelled = threading.Event()
        self.route = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.b4 = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cancelled.set()
        self._server.shutdown()
        self._server.server_close()

    def queue(self, *runs):
        self.runs.extend(runs)

    def bodies(self, endpoint):
        return [body for path, body in self.requests if path.endswith(endpoint)]

    def answer(self, method, path, body):
        """A status with a JSON body, or else the frames of a stream."""
        self.requests.append((path, body))
        match method, path.removeprefix(f"/threads/{THREAD}"):
            case "GET", "/healthz" | "/readyz":
                return 200, {"status": "ready"}
            case ("POST", "/threads") | ("GET" | "DELETE", ""):
                return 200, self._thread()
            case "POST", "/runs/stream":
                return self._start(body)
            case "POST", "/resume":
                return self._resume(body["resume"])
            case "POST", "/cancel":
                self.cancelled.set()
                return 200, {"status": "interrupted"}
            case "GET", "/state" if self.messages:
                parked = ["__interrupt__"] if self.interrupts else []
                return 200, {"values": {"messages": self.messages}, "next": parked}
            case "GET", "/pending_interrupts":
                return 200, {"interrupts": self.interrupts}
            case "GET", "/turns" if self.turns is not None:
                return 200, {"threadId": THREAD, "turns": {"turns": self.turns}}
        return _error(404, "Not found")

    def _thread(self):
        return {
            "thread_id": THREAD,
            "status": "interrupted" if self.interrupts else "idle",
            "updated_at": "2027-01-01T00:00:00.000Z",
            "metadata": {"route": self.route} if self.route else {},
        }

    def _start(self, body):
        self.route = body["route"]
        if self.route.endswith("#agent"):
            self.messages.append(message("HumanMessage", body["input"]["messages"][0]["content"]))
        return self._play()

    def _resume(self, entries):
        ids = [interrupt["interruptId"] for interrupt in self.interrupts]
        is_addressable = all(isinstance(i["value"], dict) for i in self.interrupts)
        if not is_addressable or len(set(ids)) < len(ids):
            return _error(409, "Cannot be addressed safely", "malformed_checkpoint")
        if sorted(entry["interruptId"] for entry in entries) != sorted(ids):
            return _error(409, "The entries do not match", "interrupt_set_mismatch")
        return self._play()

    def _play(self):
        run, self.interrupts = self.runs.popleft(), []
        for name, data in run.frames:
            if name == "interrupt":
                key = uuid4().hex
                own_id = data.get("interruptId") if isinstance(data, dict) else None
                self.interrupts += [{"interruptId": own_id or key, "resumeKey": key, "value": data}]
            yield name, data
        self.messages += run.messages
        yield "done", {"output": {"messages": self.messages} if run.output is None else run.output}


def _error(status, text, code=None):
    return status, {"error": {"kind": "request_error", "message": text, "details": {"code": code}}}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.b4.answer(self.command, self.path, json.loads(content or "null"))
        is_stream = not isinstance(answer, tuple)
        self.send_response(200 if is_stream else answer[0])
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        with suppress(ConnectionError):  # The client may leave.
            for text in map(_frame, answer) if is_stream else [json.dumps(answer[1])]:
                self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = respond  # noqa: N815


def _frame(frame):
    return ": ping\n\n" if frame == PING else f"event: {frame[0]}\ndata: {json.dumps(frame[1])}\n\n"
