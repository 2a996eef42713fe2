"""Two AG-UI clients: bare requests, and the protocol's own from npm."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

NODE = Path(sys.prefix) / "node"
OPEN_PANEL = {
    "name": "openPanel",
    "description": "Open a panel.",
    "parameters": {"type": "object", "properties": {"panel": {"type": "string"}}},
}
PANEL_CALL = ("client_openPanel", {"panel": "cart"})

needs_client = pytest.mark.skipif(
    not (NODE / "node_modules/@ag-ui/client").exists(), reason="scripts/install dev needs npm"
)


def opened(**settings):
    """The config of an app whose /chat takes client tools."""
    return {"server": {"agui": {"clientTools": ["/chat"], **settings}}}


def path_of(route):
    return f"/agui/{quote(route, safe='')}"


def user(content="go"):
    return {"id": "u", "role": "user", "content": content}


def result(call_id, content="opened", **more):
    return {"id": f"r-{call_id}", "role": "tool", "toolCallId": call_id, "content": content, **more}


def resolved(interrupt, payload="once", **metadata):
    entry = {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}
    return entry | {"metadata": {"grant": interrupt["metadata"].get("grant"), **metadata}}


class Stream(list):
    def of(self, kind):
        return [event for event in self if event["type"] == kind]

    @property
    def types(self):
        return [event["type"] for event in self]

    @property
    def text(self):
        deltas = self.of("TEXT_MESSAGE_CONTENT")
        return "".join(event["delta"] for event in deltas if "subagentRunId" not in event)

    @property
    def outcome(self):
        assert self[-1]["type"] == "RUN_FINISHED", self[-1]
        return self[-1]["outcome"]

    @property
    def pending(self):
        return self.outcome.get("pendingToolCallIds", [])


async def post(runtime, *messages, route="/chat#agent", headers=None, **fields):
    body = {"threadId": "t", "runId": "r", "messages": messages or [user()], **fields}
    return await runtime.http.post(path_of(route), content=json.dumps(body), headers=headers)


async def run(runtime, *messages, **fields):
    response = await post(runtime, *messages, **fields)
    assert response.status_code == 200, response.text
    lines = response.text.split("\n")
    return Stream(json.loads(line[6:]) for line in lines if line.startswith("data: "))


class RealClient:
    def __init__(self, process, base_url):
        self._process, self._base_url = process, str(base_url).rstrip("/")
        self.messages = []

    async def run(self, *added, route="/chat#agent", thread="t", abort_on=None, **parameters):
        """One run of the thread's `HttpAgent`, which must neither reject the stream nor warn."""
        url = self._base_url + path_of(route)
        order = {"url": url, "thread": thread, "added": added, "abortOn": abort_on}
        self._process.stdin.write(json.dumps(order | {"parameters": parameters}).encode() + b"\n")
        report = json.loads(await self._process.stdout.readline())
        assert abort_on or report["complaints"] == [], report
        self.messages = report["messages"]
        return Stream(report["events"])


@asynccontextmanager
async def real_client(runtime):
    script = Path(__file__).with_name("agui_client.cjs")
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "node", script, NODE / "node_modules/@ag-ui/client", stdin=pipe, stdout=pipe, limit=2**24
    )
    try:
        yield RealClient(process, runtime.http.base_url)
    finally:
        process.kill()
        await process.communicate()
