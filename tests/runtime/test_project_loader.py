"""A folder with a `langgraph.json`, loaded as an app."""

import os
import sys

import pytest

from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App, find_app
from b4tui.core.app.routes import GraphEdge
from b4tui.core.env.env_file import secrets_in
from b4tui.core.errors import AppError
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from b4tui.runtime.loading.graph_factory import open_graph
from b4tui.supervisor.python.app_venv import import_advice
from tests.support.apps import write_app, write_files
from tests.support.projects import ECHO, write_project

KEY = "sk-proj-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"

FACTORIES = """
from __future__ import annotations
from contextlib import asynccontextmanager, contextmanager
from echo import builder, graph

seen = []

def plain():
    return graph

async def later(config):
    seen.append(config["configurable"].get("user"))
    return builder

@contextmanager
def held(config):
    yield graph
    seen.append("closed")

@asynccontextmanager
async def held_later(runtime: ServerRuntime, config):
    seen.append(runtime.execution_runtime and runtime.execution_runtime.context)
    yield graph
    seen.append("closed")

def needy(config):
    return config["configurable"]["graph"]
"""

SHAPES = """
import os, sqlite3, typing
from dataclasses import dataclass, field
from langgraph.graph import END, START, StateGraph
from langgraph.managed import IsLastStep
from pydantic import BaseModel

class Inner(typing.TypedDict):
    n: int

class State(typing.TypedDict):
    topic: typing.Required[str]
    connection: sqlite3.Connection
    inner: Inner
    last: IsLastStep

@dataclass
class Context:
    user: str
    model: str = field(default="small", metadata={"description": "Which one."})
    service: str = os.environ["SERVICE_API_KEY"]
    tags: list[str] = field(default_factory=list)

class Chat(BaseModel):
    messages: list[typing.Any]
    tone: str = "dry"

builder = StateGraph(State, context_schema=Context)
builder.add_node("draft", lambda state: {}).add_edge(START, "draft")
builder.add_conditional_edges("draft", lambda state: "good", {"good": END, "draft": "draft"})
graph = builder.compile()
chat = StateGraph(Chat).add_node("say", lambda state: {}).add_edge(START, "say")
"""


def fault_of(app):
    with pytest.raises(AppError) as raised:
        load_app(app)
    return str(raised.value)


def test_a_project_is_found_from_below_and_above_and_a_b4_config_beats_it(tmp_path):
    app = write_project(tmp_path / "bot", {"src/x.py": ""})
    assert app == find_app(app.root / "src") == App(app.root, "langgraph")
    with pytest.raises(Exception, match="has 1 app below it"):
        find_app(tmp_path)
    write_app(app.root, {})
    assert find_app(app.root).kind == "python"


def test_each_way_to_name_a_graph_gives_its_route_and_each_file_runs_once(tmp_path):
    write_files(tmp_path, {"shared/outer.py": ECHO})
    files = {
        "src/bot/__init__.py": "from bot.graph import graph",
        "src/bot/graph.py": f"from bot import runs\nruns.count += 1\n{ECHO}",
        "src/bot/runs.py": "count = 0",
        "libs/one/src/inner.py": ECHO,
        "my-graphs/first.py": "from .second import graph",
        "my-graphs/second.py": ECHO,
        "json.py": ECHO,
    }
    graphs = {
        "path": "./src/bot/graph.py:graph",
        "module": "bot.graph:graph",
        "object": {"path": "echo.py:builder", "description": "Echoes."},
        "dependency": "inner:graph",
        "outside": "../shared/outer.py:graph",
        "no package": "./my-graphs/first.py:graph",
        "shadowed": "./json.py:graph",
    }
    dependencies = [".", "./libs/one", "../shared"]
    app = write_project(tmp_path / "app", files, graphs=graphs, dependencies=dependencies)
    routes = {each.route.key: each for each in load_app(app).routes}
    assert set(routes) == {f"/{name}#graph" for name in graphs}
    for each in routes.values():
        assert each.target.invoke({"messages": "hi"})["messages"][-1].content == "Heard hi"
    assert routes["/object#graph"].route.description == "Echoes."
    assert routes["/path#graph"].target is routes["/module#graph"].target
    assert sys.modules["bot.runs"].count == 1
    assert not list(app.root.rglob("*.pyc"))


async def test_factories_are_described_at_load_and_held_open_for_a_run(tmp_path):
    names = ("plain", "later", "held", "held_later", "needy")
    graphs = {name: f"./make.py:{name}" for name in names}
    loaded = load_app(write_project(tmp_path, {"make.py": FACTORIES}, graphs=graphs))
    description = describe(loaded)
    assert [route.id for route in description.routes if not route.graph] == ["/needy"]
    assert ["KeyError('graph')" in str(finding) for finding in description.findings] == [True]

    seen, targets = sys.modules["make"].seen, {e.route.id: e.target for e in loaded.routes}
    expected = {"/plain": [], "/later": ["ann"], "/held": [], "/held_later": [{"a": 1}]}
    for route, during in expected.items():
        seen.clear()
        config = {"configurable": {"user": "ann"}}
        async with open_graph(targets[route], config, loaded.store, {"a": 1}) as graph:
            assert (await graph.ainvoke({"messages": "hi"}))["messages"][-1].content == "Heard hi"
            assert seen == during
        assert seen == during + ["closed"] * ("held" in route)
    with pytest.raises(Exception, match="gave int, not a LangGraph graph"):
        async with open_graph(targets["/needy"], {"configurable": {"graph": 1}}, None):
            pass
    assert not loaded.app.state_dir.exists()


def test_a_graph_is_described_whatever_types_its_state_holds(tmp_path):
    graphs = {"form": "./shapes.py:graph", "chat": "./shapes.py:chat", "echo": "echo:graph"}
    app = write_project(
        tmp_path, {"shapes.py": SHAPES}, graphs=graphs, env={"SERVICE_API_KEY": KEY}
    )
    description = describe(load_app(app))
    assert AppDescription.from_json(description.to_json()) == description
    assert KEY not in str(description.to_json())
    chat, echo, form = (route.graph for route in description.routes)

    assert (chat.chat, echo.chat, form.chat) == (True, True, False)
    assert list(chat.input_schema["properties"]) == ["messages", "tone"]
    assert echo.context_schema is None
    assert list(form.input_schema["properties"]) == ["topic", "connection", "inner"]
    assert form.input_schema["properties"]["topic"]["type"] == "string"
    assert "required" not in form.input_schema
    model = form.context_schema["properties"]["model"]
    assert (model["default"], model["description"]) == ("small", "Which one.")
    assert form.context_schema["required"] == ["user"]
    assert form.nodes == ("__start__", "draft", "__end__")
    assert set(form.edges) == {
        GraphEdge("__start__", "draft"),
        GraphEdge("draft", "draft", conditional=True),
        GraphEdge("draft", "__end__", conditional=True, label="good"),
    }


def test_a_b4_apps_graphs_and_chains_are_described_too(tmp_path):
    chain = """
        from langchain_core.prompts import ChatPromptTemplate
        chain = ChatPromptTemplate([("user", "Write of {topic}")]) | (lambda prompt: prompt)
    """
    app = write_app(tmp_path, {"src/app/echo/index.py": ECHO, "src/app/write/index.py": chain})
    echo, write = describe(load_app(app)).routes
    assert (echo.graph.chat, echo.graph.nodes) == (True, ("__start__", "echo", "__end__"))
    assert (write.kind, write.graph.chat, write.graph.nodes) == ("chain", False, ())
    assert write.graph.input_schema["required"] == ["topic"]


def test_the_env_file_expands_variables_as_langgraph_does_and_the_environment_wins(tmp_path):
    os.environ["COLOUR"] = "red"
    files = {"conf/dev.env": "\ufeffHOST=db\r\nURL=${HOST}:5432\r\nCOLOUR=blue\r\n"}
    load_app(write_project(tmp_path, files, env="./conf/dev.env"))
    assert (os.environ["URL"], os.environ["COLOUR"]) == ("db:5432", "red")


def test_variables_in_the_file_itself_are_set_masked_and_protected(tmp_path):
    app = write_project(tmp_path, {".env": "STRAY=1"}, env={"SERVICE_API_KEY": KEY})
    loaded = load_app(app)
    assert (os.environ["SERVICE_API_KEY"], os.environ.get("STRAY")) == (KEY, None)
    assert KEY in secrets_in(app, loaded.env_file)
    assert ProtectedPaths(app, loaded.env_file).find(app.config_file, writing=False)


def test_a_file_with_a_bom_and_crlf_loads_and_names_the_same_lines(tmp_path):
    app = write_project(tmp_path, http={"app": "./web.py:app"})
    clean = describe(load_app(app))
    app.config_file.write_bytes(
        b"\xef\xbb\xbf" + app.config_file.read_bytes().replace(b"\n", b"\r\n")
    )
    assert describe(load_app(app)) == clean


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b'{\n"graphs": {},\n// note\n}', "langgraph.json:3: This is not JSON"),
        ('{"graphs": {}}'.encode("utf-16"), "langgraph.json: This file is not UTF-8"),
        (b"[]", "langgraph.json:1: This file must hold an object"),
        (b"[" * 100_000, "too deep"),
        (b" " * 2_000_000, "larger than 1 MiB"),
        (b"{}", "graphs: is required"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, fault):
    app = write_project(tmp_path)
    app.config_file.write_bytes(content)
    assert fault in fault_of(app)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"auth": {"path": "./auth.py:auth"}}, ":5: auth: b4tui does not serve authentication"),
        ({"encryption": {"path": "./e.py:e"}}, ":5: encryption: b4tui does not serve"),
        ({"graphs": {}}, ":2: graphs: is empty"),
        ({"graphs": {"a#b": "echo:graph"}}, ":3: graphs.a#b: a graph's name"),
        ({"graphs": {"a": 3}}, ":3: graphs.a: must be a"),
        ({"graphs": {"a": {"description": ""}}}, ":3: graphs.a.path: is required"),
        ({"graphs": {"a": "./echo.py"}}, ":3: graphs.a: must be FILE:VARIABLE"),
        ({"graphs": {"a": "./gone.py:graph"}}, ":3: graphs.a: there is no file ./gone.py"),
        ({"graphs": {"a": "gone:graph"}}, ":3: ModuleNotFoundError"),
        ({"graphs": {"a": "./echo.py:grap"}}, 'has no `grap`. Did you mean "graph"?'),
        ({"graphs": {"a": "./echo.py:START"}}, "makes one, not str"),
        ({"graphs": {"a": "./agent.ts:graph"}}, "only Python graphs"),
        ({"graphs": {"a": "./two.py:make"}}, ":3: graphs.a: a graph's factory takes"),
        ({"graphs": {"a": "./bad.py:graph"}}, "bad.py:2: ZeroDivisionError"),
        ({"graphs": {"a": "../outer.py:graph"}}, "Add its folder to dependencies"),
        ({"env": {"PORT": 80}}, ":6: env.PORT: must be a string"),
        ({"env": {"A=B": "c"}}, ":6: env.A=B: no process can"),
        ({"store": {"index": {"embed": "x"}}}, ":6: store.index.dims: is required"),
    ],
)
def test_a_bad_key_names_its_line(tmp_path, keys, fault):
    files = {"two.py": "def make(a, b): ...", "bad.py": "\n1 / 0", "../outer.py": ECHO}
    assert fault in fault_of(write_project(tmp_path / "app", files, **keys))


def test_what_is_not_served_or_not_installed_is_named(tmp_path):
    app = write_project(
        tmp_path,
        {"requirements.txt": "", "lib/pyproject.toml": ""},
        **{"$schema": "x", "dockerfile_lines": [], "python_version": "3.11", "stor": {"a": 1}},
        store={"ttl": {"default": 1}},
        dependencies=[".", "./lib", "langchain_openai", "absent-thing>=2", "./gone"],
    )
    assert [str(finding) for finding in describe(load_app(app)).findings] == [
        "langgraph.json:7: python_version is not served. "
        "It is for `langgraph build`, and `b4tui build` ignores it too.",
        'langgraph.json:8: stor is an unknown key. Did you mean "store"?',
        'langgraph.json:13: store.ttl.default is an unknown key. Did you mean "default_ttl"?',
        "dependencies: absent-thing is not installed. In the app's folder, run: "
        "python3 -m venv .venv && .venv/bin/python -m pip install 'absent-thing>=2'",
        "dependencies: there is no ./gone. Check the path.",
    ]
    advice = import_advice(app, "No module named 'absent'")
    assert "install -r requirements.txt -e ./lib langchain_openai 'absent-thing>=2'" in advice


def test_a_package_that_an_installed_one_hides_is_named(tmp_path):
    files = {"src/pydantic/__init__.py": "", "src/own/__init__.py": ""}
    (finding,) = describe(load_app(write_project(tmp_path, files))).findings
    assert (finding.path, "saves here have no effect" in finding.message) == ("src/pydantic", True)
