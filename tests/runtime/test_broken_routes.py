"""A route that does not load is refused, and the rest of the app goes on."""

import json
import time
from dataclasses import replace

import pytest

from b4tui.console.stores import Stores
from b4tui.core.errors import AppError
from b4tui.core.text.secrets import Secrets
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from tests.support.apps import write_app
from tests.support.memory import MEMORY_FILE
from tests.support.projects import write_project
from tests.support.runtime import CHAT, Runtime, answers, calls, fault, say
from tests.support.terminal import run

SUM = {"src/app/sum/index.py": "def workflow(given): return given['a'] + 1"}
AGENT = "from b4tui.sdk import Agent\nagent = Agent('openai:test')"
HELPED = "from b4tui.sdk import Agent as make\ngraph = 'sales'\nagent = make('openai:test')"
HALF_A_TOOL = 'def half():\n    """Half."""\n1 / 0'
ASKING = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

def ask(state):
    return {"messages": [("ai", "Heard " + interrupt("Which?"))]}

graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
"""


@pytest.mark.parametrize(
    ("file", "text", "place", "keys"),
    [
        ("src/app/chat/tools/half.py", HALF_A_TOOL, ":3: Zero", ["/chat#agent"]),
        ("src/tools/half.py", HALF_A_TOOL, ":3: Zero", ["/chat#agent", "/other#agent"]),
        ("src/app/chat/subagents/aide/index.py", "(", ":1: Syntax", ["/chat#agent"]),
        ("src/app/chat/__init__.py", "exit(2)", ":1: SystemExit", ["/chat#agent"]),
        ("src/app/chat/memory.py", "", ": This file must", ["/chat#agent"]),
        ("src/app/sum/index.py", "def workflow(:", ":1: Syntax", ["/sum#workflow"]),
    ],
)
def test_a_fault_takes_out_the_routes_that_need_the_file(tmp_path, file, text, place, keys):
    app = write_app(tmp_path, {**CHAT, **SUM, "src/app/other/index.py": AGENT, file: text})
    loaded = load_app(app, keep_broken=True)
    description = describe(loaded)

    assert [route.key for route in description.broken_routes] == keys
    assert all(route.fault.startswith(file + place) for route in description.broken_routes)
    assert (len(description.routes), len(loaded.routes)) == (3, 3 - len(keys))
    with pytest.raises(AppError, match=file):
        load_app(app)


@pytest.mark.parametrize(
    "file",
    [
        "b4.config.py",
        "src/auth.py",
        "src/middleware.py",
        "src/thread_access.py",
        "src/app/(twin)/chat/index.py",
    ],
)
def test_a_fault_of_the_whole_app_still_stops_it(tmp_path, file):
    with pytest.raises(AppError):
        load_app(write_app(tmp_path, {**CHAT, file: "1 / 0"}), keep_broken=True)


async def test_its_thread_and_prompt_outlast_the_fault(tmp_path, llm, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-very-secret-value")
    app = write_app(tmp_path, {**CHAT, **SUM, "src/app/chat/memory.py": MEMORY_FILE})
    llm.queue(calls(("deploy", {"env": "a"})))
    async with Runtime.serving(app) as runtime:
        parked = await runtime.send("ship it")
    tool = tmp_path / "src/app/chat/tools/half.py"
    tool.write_text("import os\nraise ValueError(os.environ['SHOP_API_KEY'])")

    async with Runtime.serving(app, keep_broken=True) as runtime:
        for path, body in (
            ("/threads/t/runs/stream", say("again")),
            ("/threads/t/resume", answers(parked.prompts, ["always"])),
            ("/threads/t/tools/call", {"route": "/chat#agent", "name": "deploy"}),
            ("/memory/candidates/any/approve", {}),
        ):
            refused = await runtime.http.post(path, json=body)
            assert fault(refused) == (409, "route_not_loaded")
            assert "src/app/chat/tools/half.py:2: ValueError" in refused.text
            assert "very-secret" not in refused.text
        assert "ship it" in json.dumps(await runtime.get("/state"))
        assert len((await runtime.get("/pending_interrupts"))["interrupts"]) == 1
        body = {"route": "/sum#workflow", "input": {"a": 1}}
        assert (await runtime.stream("runs/stream", body, thread="u")).output == 2
        assert (runtime.file("deployed"), runtime.saved_rules) == (None, {})

    tool.unlink()
    async with Runtime.serving(app) as runtime:
        await runtime.answer(parked, "once")
        assert runtime.file("deployed") == "a\n"


async def test_one_graph_of_a_project(tmp_path):
    graphs = {"echo": "./echo.py:graph", "ask": "./ask.py:graph"}
    app = write_project(tmp_path, {"ask.py": ASKING}, graphs=graphs)
    async with Runtime.serving(app) as runtime:
        [prompt] = (await runtime.stream("runs/stream", say("hi", "/ask#graph"))).of("interrupt")
    answer = {"route": "/ask#graph", "resume": answers([prompt], ["this"])["resume"]}
    (tmp_path / "ask.py").write_text("import nothing_of_the_kind")

    async with Runtime.serving(app, keep_broken=True) as runtime:
        refused = await runtime.http.post("/threads/t/resume", json=answer)
        assert "/ask does not load. ask.py:1: ModuleNotFoundError" in refused.text
        assert len((await runtime.get("/pending_interrupts"))["interrupts"]) == 1
        echoed = await runtime.stream("runs/stream", say("hi", "/echo#graph"), thread="u")
        assert "Heard hi" in json.dumps(echoed.output)

    (tmp_path / "ask.py").write_text(ASKING)
    async with Runtime.serving(app) as runtime:
        assert "Heard this" in json.dumps((await runtime.stream("resume", answer)).output)


def test_the_console_keeps_its_memory_definition(tmp_path):
    app = write_app(tmp_path, {**CHAT, "src/app/chat/memory.py": MEMORY_FILE})
    whole = describe(load_app(app))
    (tmp_path / "src/app/chat/tools/half.py").write_text(HALF_A_TOOL)
    broken = describe(load_app(app, keep_broken=True))

    def summary_after(*descriptions):
        with Stores(app, Secrets()) as stores:
            for description in descriptions:
                stores.adopt(replace(description, read_at_ns=time.time_ns()))
            return stores.summary()

    assert summary_after(broken).notice.startswith("/chat does not load")
    summary = summary_after(whole, broken)
    assert (summary.routes[0].memory, summary.notice) == (whole.routes[0].memory, "")


@pytest.mark.parametrize(
    ("files", "key", "hides_memory"),
    [
        # The file that makes the agent looks like a graph's.
        ({"index.py": HELPED, "tools/half.py": HALF_A_TOOL}, "/shop#agent", False),
        ({"index.py": f"{HELPED}\n(", "memory.py": MEMORY_FILE}, "/shop#agent", True),
        ({"index.py": "graph = (", "subagents/aide/memory.py": MEMORY_FILE}, "/shop#agent", True),
        ({"index.py": "graph = ("}, "/shop#graph", False),
        # The memory is that of another route, which loads.
        (
            {"index.py": "(", "cart/index.py": AGENT, "cart/memory.py": MEMORY_FILE},
            "/shop#agent",
            False,
        ),
    ],
)
def test_its_kind_and_whether_it_hides_a_memory(tmp_path, files, key, hides_memory):
    app = write_app(tmp_path, {f"src/app/shop/{name}": text for name, text in files.items()})
    [route] = describe(load_app(app, keep_broken=True)).broken_routes

    assert (route.key, route.has_unread_memory()) == (key, hides_memory)


def test_the_commands(tmp_path):
    more = {"src/app/chat/tools/half.py": HALF_A_TOOL, "src/app/other/index.py": "("}
    write_app(tmp_path, {**CHAT, **SUM, **more})
    place = "src/app/chat/tools/half.py:3"

    assert run("run", "/sum", '{"a": 1}', cwd=tmp_path).returncode == 0
    said = {}
    for command in (["run", "/chat", "hi"], ["routes"], ["check"], ["build"]):
        ran = run(*command, cwd=tmp_path)
        said[command[0]] = ran.stdout + ran.stderr
        assert (ran.returncode, place in said[command[0]]) == (1, True), said
    assert "/sum" in said["routes"]
    assert "src/app/other/index.py:1" in said["check"]
