"""Where an agent's tools come from, a subagent's memory, and the files that are refused."""

import pytest

from b4tui.core.app.description import AppDescription
from b4tui.core.errors import AppError
from b4tui.core.memory.definitions import Definitions
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from tests.support.apps import write_app
from tests.support.runtime import CHAT, calls
from tests.support.subagents import OPS, agent, task, team

INDEX = "src/app/chat/index.py"
MEMORY = """
    from pydantic import BaseModel
    from b4tui.sdk import Memory
    class Host(BaseModel):
        name: str
        port: int
    memory = Memory("semantic", ["workspace", "route"], Host, identity=["name"])
"""


def returning(name, text):
    return f"def {name}(): return {{'result': {text!r}}}\n"


async def test_shared_tools_reach_routes_and_subagents_and_a_local_one_wins(serve, llm):
    files = {f"src/tools/{name}.py": returning(name, "shared") for name in "abc"}
    files |= team() | {"src/app/chat/tools/b.py": returning("b", "local"), "src/tools/_x.py": ""}
    files[INDEX] = returning("c", "given") + agent("", "tools=[c]")
    runtime = await serve(files)
    each = calls(*((name, {}) for name in "abc"))
    llm.queue(each, task("Go"), each)

    await runtime.send()

    parent, child = ([m["content"] for m in llm.requests[n]["messages"][-3:]] for n in (1, 3))
    assert (parent, child) == (["shared", "local", "given"], ["shared"] * 3)


async def test_a_subagent_has_its_own_memory_and_episodes(serve, llm):
    config = {"memory": {"episodes": {"enabled": True}}}
    runtime = await serve({**team(), f"{OPS}/memory.py": MEMORY}, config)
    for port in (1, 2):
        llm.queue(task("Note it"), calls(("remember", {"data": {"name": "db", "port": port}})))
        await runtime.send()
        (candidate,) = (await runtime.http.get("/memory/candidates")).json()["candidates"]
        approved = await runtime.http.post(f"/memory/candidates/{candidate['id']}/approve")
    assert len(approved.json()["superseded"]) == 1
    assert candidate["namespace"].endswith("route=/chat/subagents/ops")
    assert "remember" not in str(llm.requests[0]["tools"])

    llm.queue(task("Think back"), calls(("recall", {"kind": "episodic"})))
    await runtime.send()
    assert llm.requests[-2]["messages"][-1]["content"].count("Note it") == 2
    routes = AppDescription.from_json(describe(load_app(runtime.app)).to_json()).routes
    assert Definitions(routes).keys(candidate["namespace"]) == ("name",)


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("src/tools/helpers.py", "def slug(): pass", "rename it to _helpers.py"),
        ("src/tools/ship.ts", "", "Port it to ship.py"),
        ("src/app/chat/state.ts", "", "Port it to state.py"),
        ("src/app/chat/tools/a.py", "returnDirect = True\ndef a(): pass", "tool's returnDirect"),
        ("src/app/chat/reducers/a.py", "", "needs a state.py"),
        (INDEX, returning("deploy", "") + agent("", "tools=[deploy]"), "taken by another tool"),
        (INDEX, agent("", "tools=[lambda: 1]"), "name"),
        (INDEX, agent("", "tools=['deploy']"), "function"),
        (INDEX, agent("", "tools=print"), "must be a list"),
        (INDEX, agent("", "constrain={'Deploy': print}"), 'Did you mean "deploy"'),
        (INDEX, agent("", "constrain={'deploy': True}"), "to a function"),
        (INDEX, agent("", "approve_every_time=['ship']"), "which this agent lacks"),
        (INDEX, agent("", "mcp_servers=['a']"), "must be a dict"),
        (INDEX, agent("", "response_format=dict"), "pydantic model class"),
        (
            INDEX,
            "from pydantic import RootModel\n" + agent("", "response_format=RootModel[list[int]]"),
            "a model with fields",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(tmp_path, file, source, message):
    with pytest.raises(AppError, match=message) as caught:
        load_app(write_app(tmp_path, {**CHAT, file: source}))
    assert file.startswith(caught.value.file)


def test_a_workflow_keeps_its_helpers_and_is_told_of_tools_it_does_not_import(tmp_path, caplog):
    files = {
        "src/app/job/index.py": "from .tools import used\ndef workflow(given): pass",
        "src/app/job/state.py": "LIMIT = 3",
        "src/app/job/tools/used.py": "",
        "src/app/job/tools/idle.py": "",
    }
    load_app(write_app(tmp_path, files))
    assert [message.split(":")[0] for message in caplog.messages] == ["src/app/job/tools/idle.py"]
