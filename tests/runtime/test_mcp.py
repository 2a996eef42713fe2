"""MCP servers: the reference ones from npm, and one that misbehaves on request."""

import asyncio
import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path

import psutil
import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from b4tui.runtime.tools.mcp import agent_servers, server
from tests.support.apps import write_app
from tests.support.runtime import QuickServer, calls, is_running
from tests.support.waiting import eventually

REFERENCE = Path(sys.prefix) / "node/node_modules/.bin"
BYPASS = {"permissions": {"mode": "bypass"}}
TOKEN = "tok-4f9a81c2d7e6b3a0"
# It speaks the protocol itself, as a server on the SDK takes a second to start.
UNRULY = """
    import json, os, sys, time
    print("starting with", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
    open("starts", "a").write(f"{os.getpid()}\\n")
    if os.path.exists("broken"):
        sys.exit("no database")
    names = ["pid", "die", "hang", "a.b", "a/b", "x" * 80, *os.listdir("more")]
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        reply = {"error": {"code": -32601, "message": "Method not found"}}
        if method == "initialize":
            info = {"name": "unruly", "version": "1"}
            hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            reply = {"result": {**hello, "serverInfo": info}}
        elif method == "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
            odd = {"type": "object", "properties": {"a": {"properties": None}}}
            reply = {"result": {"tools": [*tools, {"name": "odd", "inputSchema": odd}]}}
        elif method == "tools/call":
            if params["name"] == "die":
                os._exit(1)
            time.sleep(100 * (params["name"] == "hang"))
            text = json.dumps([os.getpid(), params["name"], params.get("arguments")])
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
    time.sleep(100 * os.path.exists("stubborn"))
"""


def files(servers, options=""):
    agent = f"agent = Agent('openai:test', mcp_servers={servers!r}, {options})"
    return {"src/app/chat/index.py": f"from b4tui.sdk import Agent\n{agent}"}


def unruly(options="", **settings):
    entry = {"command": sys.executable, "args": ["unruly.py"], "env": {"API_TOKEN": TOKEN}}
    return files({"u": entry | settings}, options) | {"unruly.py": UNRULY, "more/one": ""}


def starts(app):
    return [int(line) for line in (app.root / "starts").read_text().split()]


def tool_names(loaded):
    return [tool.name for tool in describe(loaded).routes[0].tools if tool.needs_approval]


@pytest.fixture(autouse=True)
async def pools(monkeypatch):
    """Stops the servers, which outside a test is done by the runtime's exit."""
    made, original = [], agent_servers.ServerPool.__init__
    monkeypatch.setattr(
        agent_servers.ServerPool, "__init__", lambda s, app: (made.append(s), original(s, app))[1]
    )
    yield
    for pool in made:
        await asyncio.to_thread(pool.close)


async def call(runtime, llm, name, **args):
    llm.queue(calls((name, args)))
    return (await runtime.send()).results[0]["content"]


@pytest.mark.skipif(
    not (REFERENCE / "mcp-server-everything").exists(), reason="scripts/install dev needs npm"
)
async def test_the_reference_servers(serve, llm, monkeypatch, caplog):
    monkeypatch.setenv("OTHER_SETTING", "not-for-servers")
    servers = {
        "all": {"command": f"{REFERENCE}/mcp-server-everything", "env": {"API_TOKEN": TOKEN}},
        "files": {"command": f"{REFERENCE}/mcp-server-filesystem", "args": ["workspace"]},
    }
    allowed = ["all__get-env", "all__get-tiny-image", "all__get-sum", "files__read_text_file"]
    rules = {"allow": {"tool": allowed}, "deny": {"tool": ["all__echo"]}}
    runtime = await serve(files(servers), {"permissions": rules})
    workspace = runtime.app.workspace

    assert "is 5" in await call(runtime, llm, "all__get-sum", a=2, b=3)
    assert "Invalid arguments" in await call(runtime, llm, "all__get-sum", a="two", b=3)
    assert "Permission denied" in await call(runtime, llm, "all__echo", message="hi")
    variables = json.loads(await call(runtime, llm, "all__get-env"))
    assert variables["API_TOKEN"] == "••••••‹API_TOKEN›"
    assert not {"OTHER_SETTING", "OPENAI_API_KEY"} & variables.keys()
    await call(runtime, llm, "all__get-tiny-image")
    image = llm.requests[-1]["messages"][-1]["content"][-1]
    assert image["image_url"]["url"].startswith("data:image/png;base64,")

    read = "files__read_text_file"
    assert await call(runtime, llm, read, path=f"{workspace}/notes.txt") == "one\ntwo\nthree\n"
    assert "Error: Access denied" in await call(runtime, llm, read, path=f"{workspace}/../x")
    llm.queue(calls(("files__write_file", {"path": f"{workspace}/new", "content": "made"})))
    parked = await runtime.send()
    assert (parked.prompts[0]["kind"], runtime.file("new")) == ("tool", None)
    await runtime.answer(parked, "once")
    assert runtime.file("new") == "made"
    assert "[mcp files] Secure MCP Filesystem Server" in caplog.text


async def test_a_server_over_http_gets_its_headers(serve, llm):
    from fastmcp import FastMCP
    from fastmcp.server.dependencies import get_http_request

    remote = FastMCP("remote")

    @remote.tool
    def whoami(config: str) -> str:
        given = get_http_request().headers["authorization"]
        return f"{config} {given == f'Bearer {TOKEN}'} {given}"

    # On a thread, since the app's load blocks this loop.
    listener, host = socket.create_server(("127.0.0.1", 0)), QuickServer(remote.http_app())
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_until_complete, args=[host.serve([listener])])
    thread.start()
    try:
        await eventually(lambda: host.started)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        entry = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        runtime = await serve(files({"web": entry}), BYPASS)
        said = await call(runtime, llm, "web__whoami", config="mine")
        assert (said.startswith("mine True"), TOKEN in said) == (True, False)
    finally:
        loop.call_soon_threadsafe(host.stopping.set)
        await asyncio.to_thread(thread.join)
        loop.close()


async def test_a_server_that_dies_or_hangs_is_named_and_restarted(serve, llm, monkeypatch, caplog):
    monkeypatch.setattr(server, "ANSWER_LIMIT_S", 1)
    runtime = await serve(unruly(timeout=1), BYPASS)
    for tool, told in [("u__die", "server u failed"), ("u__hang", "u gave no result in 1 s")]:
        before = starts(runtime.app)[-1]
        said = await call(runtime, llm, tool)
        assert (told in said, "being restarted" in said, is_running(before)) == (True, True, False)
        assert json.loads(await call(runtime, llm, "u__pid"))[0] == starts(runtime.app)[-1]

    assert "[mcp u] starting with ••••••" in caplog.text
    assert TOKEN not in caplog.text
    caplog.clear()
    os.kill(starts(runtime.app)[-1], signal.SIGKILL)
    await eventually(lambda: "The MCP server u has gone" in caplog.text)
    assert json.loads(await call(runtime, llm, "u__pid"))[0] == starts(runtime.app)[3]


async def test_names_that_providers_refuse_are_changed_and_stay_distinct(serve, llm):
    runtime = await serve(unruly(), BYPASS)
    await runtime.send()
    names = [tool["function"]["name"] for tool in llm.requests[0]["tools"]]
    changed = [name for name in names if name.startswith(("u__a", "u__x"))]
    assert max(map(len, changed)) == 64
    reached = [json.loads(await call(runtime, llm, name))[1] for name in changed]
    assert reached == ["a.b", "a/b", "x" * 80]


def test_a_reload_starts_no_server_that_it_has_seen(tmp_path):
    app = write_app(tmp_path, unruly())
    first = tool_names(load_app(app))
    (app.root / "more/two").touch()
    assert (tool_names(load_app(app)), len(starts(app))) == (first, 1)
    assert ("u__pid" in first, "u__odd" in first) == (True, False)
    assert TOKEN not in "".join(f.read_text() for f in app.console_dir.glob("mcp/*"))

    # An option that names a new tool is not refused on the word of the old list.
    assert "u__two" in tool_names(load_app(write_app(tmp_path, unruly("approve=['u__two']"))))
    with pytest.raises(AppError, match='constrain lists "u__pod"'):
        load_app(write_app(tmp_path, unruly("constrain={'u__pod': bool}")))


async def test_a_server_that_is_down_leaves_the_agent_running(serve, llm, monkeypatch):
    monkeypatch.setattr(server, "RETRY_AFTER_S", 0)
    runtime = await serve(unruly("approve=['u__pid']") | {"broken": ""}, BYPASS)
    assert "There is no tool u__pid" in await call(runtime, llm, "u__pid")
    (finding,) = describe(load_app(runtime.app)).findings
    assert "server u did not start" in finding.message
    assert ("no database" in finding.message, TOKEN in finding.message) == (True, False)

    (runtime.app.root / "broken").unlink()
    async with asyncio.timeout(20):
        while "u__pid" not in json.dumps(llm.requests[-1]["tools"]):
            await runtime.send()


@pytest.mark.parametrize(
    ("servers", "told"),
    [
        ({"a__b": {"command": "x"}}, "cannot be an MCP server's name"),
        ({"a": {}}, "a: give it either a command or a url"),
        ({"a": {"command": "x", "arg": []}}, "a: arg: Extra inputs"),
        ({"a": {"command": "x", "env": {"KEY": None}}}, "a: env.KEY"),
        ({"a": {"command": "x", "headers": {"Key": TOKEN}}}, "headers does not go with a command"),
    ],
)
def test_bad_settings_fail_the_load_by_name(tmp_path, servers, told):
    with pytest.raises(AppError, match=told) as caught:
        load_app(write_app(tmp_path, files(servers)))
    assert TOKEN not in str(caught.value)


async def test_a_server_does_not_outlive_a_killed_runtime_and_check_asks_it_anew(tmp_path):
    app = write_app(tmp_path, unruly() | {"stubborn": ""})

    async def b4tui(*arguments):
        command = [sys.executable, "-m", "b4tui", *arguments, "--cwd", app.root]
        return await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-2)

    dev = await b4tui("dev")
    try:
        while b"[mcp u] starting" not in (line := await dev.stdout.readline()):
            assert line
        await eventually(lambda: list(app.console_dir.glob("mcp/*.json")))
        pid = starts(app)[0]
        psutil.Process(pid).parent().kill()
        await eventually(lambda: not is_running(pid))
    finally:
        dev.terminate()
        await dev.communicate()

    (app.root / "broken").touch()
    check = await b4tui("check")
    assert b"no database" in (await check.communicate())[0]
    assert check.returncode == 1
