"""B4's recorded traffic, served again over real HTTP."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

FOLDER = os.environ.get("B4TUI_RECORDINGS")
ROOT = Path(FOLDER or "") / "b4-0.8"

needs_recordings = pytest.mark.skipif(not FOLDER, reason="B4TUI_RECORDINGS names no folder")


def exchanges(scenario):
    """Each has `request` and `response`, with the response's bytes under `body`."""
    found = [json.loads(path.read_text()) for path in sorted((ROOT / scenario).glob("*.json"))]
    for exchange in found:
        name = exchange["response"].get("body_file")
        exchange["response"]["body"] = (ROOT / scenario / name).read_bytes() if name else b""
    return found


def exchange(method, path, body, status=200, content_type="application/json"):
    """One that a test makes up."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    response = {"status": status, "headers": {"content-type": content_type}, "body": content}
    return {"request": {"method": method, "path": path}, "response": response}


def stream(path, *frames, method="POST"):
    text = "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in frames)
    return exchange(method, path, text.encode(), content_type="text/event-stream")


@contextmanager
def replaying(script):
    """A server that gives each response once, to the first request that fits it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.script, server.received = list(script), []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def respond(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = {"method": self.command, "path": self.path}
        body = json.loads(content) if content else None
        self.server.received.append(request | {"body": body, "headers": dict(self.headers)})
        fitting = [e for e in self.server.script if request.items() <= e["request"].items()]
        if fitting:
            self.server.script.remove(fitting[0])
        elif self.path == "/healthz":
            fitting = [exchange("GET", self.path, {"status": "ready"})]
        else:
            fitting = [exchange("GET", self.path, {"error": {"message": "Not found"}}, 404)]
        response = fitting[0]["response"]
        self.send_response(response["status"])
        self.send_header("content-type", response["headers"].get("content-type", "text/plain"))
        self.end_headers()
        self.wfile.write(response["body"])

    do_GET = do_POST = do_DELETE = respond  # noqa: N815
