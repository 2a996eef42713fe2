"""`breakpoint()` and `--debug-port` in a real runtime, with debugpy."""

import asyncio
import socket

import psutil
import pytest

from tests.support.apps import write_app
from tests.support.debug_client import DebugClient
from tests.support.runtime import CHAT, Runtime, connect
from tests.support.supervisor import save, supervised

FILE = "src/app/chat/tools/total.py"
TOTAL = """\
def total(price: int, api_token: str = "hunter2-hunter2"):
    taxed, headers = price * 2, {"x": "sk-proj-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"}
    breakpoint()
    return taxed
"""
CONFIG = "config = {'shell': {'network': True}, 'permissions': {'allow': {'bash': ['bash']}}}"


async def call(runtime, name, **args):
    events = await runtime.stream(
        "tools/call", {"route": "/chat#agent", "name": name, "args": args}
    )
    return events.results[0]["content"], events.of("step")[-1]


async def test_an_editor_stops_in_a_tool_before_and_after_a_reload(tmp_path, llm):
    app = write_app(tmp_path / "app", {**CHAT, FILE: TOTAL, "b4.config.py": CONFIG})
    async with supervised(app, debug_port=0) as running:
        status = await running.next("ready")
        port = status.debug_port
        assert f"127.0.0.1:{port} is open: any local user" in running.log_text
        listening = [c for c in psutil.net_connections() if c.status == "LISTEN"]
        assert [c.laddr.ip for c in listening if c.laddr.port == port] == ["127.0.0.1"]
        async with connect(status.url.rpartition(":")[2]) as http:
            runtime = Runtime(app, http)
            result, step = await call(runtime, "total", price=2)
            printed = step["diagnostics"]["printed"]
            assert (result, f"at {FILE}:3" in printed, "taxed = 4" in printed) == ("4", True, True)
            assert f"attach your editor to 127.0.0.1:{port}" in printed
            assert "hunter2" not in printed + running.log_text
            assert "4f9a8b7c" not in printed

            async with DebugClient.attached(port) as editor:
                result = asyncio.create_task(call(runtime, "total", price=3))
                thread, frame = await editor.stopped()
                assert (frame["name"], frame["source"]["path"]) == ("total", str(app.root / FILE))
                await editor.ask(
                    "evaluate", expression="taxed += 1", frameId=frame["id"], context="repl"
                )
                await editor.ask("continue", threadId=thread)
                assert (await result)[0] == "7"
                save(app, FILE, TOTAL.replace("breakpoint()", "pass"))
                await running.next("ready", debug_port=port)

        async with (
            connect(status.url.rpartition(":")[2]) as http,
            DebugClient.attached(port, [(app.root / FILE, 2)]) as editor,
        ):
            result = asyncio.create_task(call(Runtime(app, http), "total", price=5))
            thread, frame = await editor.stopped()
            await editor.ask("continue", threadId=thread)
            assert (frame["line"], (await result)[0]) == (2, "10")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


async def test_a_confined_command_has_the_network_but_not_the_debug_port(tmp_path, llm):
    app = write_app(tmp_path / "app", {**CHAT, "b4.config.py": CONFIG})
    async with supervised(app, debug_port=0) as running:
        status = await running.next("ready")
        if running.supervisor.description.confinement.state != "on":
            pytest.skip("this system cannot confine commands")
        own = status.url.rpartition(":")[2]
        with socket.create_server(("127.0.0.1", 0)) as other:
            reached = []
            async with connect(own) as http:
                for port in (other.getsockname()[1], status.debug_port, own):
                    (app.workspace / "dial.sh").write_text(f": </dev/tcp/127.0.0.1/{port}")
                    result, step = await call(Runtime(app, http), "runBash", command="bash dial.sh")
                    reached.append(('"exitCode":0' in result, step["confined"]))
        assert reached == [(True, True), (False, True), (False, True)]


async def test_with_no_port_a_breakpoint_says_how_to_attach_and_none_can_be_added(tmp_path, llm):
    app = write_app(tmp_path / "app", {**CHAT, FILE: TOTAL})
    async with supervised(app) as running:
        async with connect((await running.next("ready")).url.rpartition(":")[2]) as http:
            result, step = await call(Runtime(app, http), "total", price=2)
        assert (result, "with --debug-port" in step["diagnostics"]["printed"]) == ("4", True)
        async with supervised(app, debug_port=0) as second:
            assert "leave out --debug-port" in (await second.next("failed")).detail


async def test_a_debug_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        app = write_app(tmp_path / "app", CHAT)
        async with supervised(app, debug_port=taken.getsockname()[1]) as running:
            assert "Give --debug-port another" in (await running.next("failed")).detail
