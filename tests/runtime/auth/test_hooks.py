"""`src/auth.py`, `src/middleware.py` and `src/thread_access.py`, and where the principal goes."""

import asyncio
import json
import re
import sys
from pathlib import Path

import pytest

from b4tui.core.approvals.decision_log import DecisionLog
from b4tui.core.errors import AppError
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from tests.support.apps import write_app
from tests.support.runtime import CHAT, answers, calls, fault, say
from tests.support.users import auth, called_by, tool_result
from tests.support.waiting import eventually

WHOAMI = '''
from b4tui.sdk import current_run
def whoami() -> str:
    """Who."""
    run = current_run()
    return f"{run.principal.id} of {run.principal.org}, {dict(run.middleware)}"
'''
TEAMS = {
    "src/thread_access.py": """
        from b4tui.sdk import owned_threads
        fallback = owned_threads(owner=lambda p: p.org, admins_read=lambda p: p.id == "root")
    """
}
# Each hook notes its calls in `seen`, and waits where a test has left an event in `holds`.
SPIES = {
    "src/spy.py": "seen, holds = [], {}",
    "src/middleware.py": """
        from b4tui.sdk import allow, reject
        from spy import holds, seen
        async def handle(request):
            seen.append(f"M {request.assistant_id} {dict(request.params)}")
            if hold := holds.get(request.principal.id):
                await hold.wait()
            if request.route_id == "/closed/[tenant]" and request.params.get("tenant") == "other":
                return reject(402, {"pay": "first"})
            return allow({"url": request.url})
    """,
    "src/thread_access.py": """
        from b4tui.sdk import owned_threads
        from spy import holds, seen
        async def fallback(request):
            seen.append(f"P {request.action} {request.operation}" + " resuming" * request.resuming)
            if hold := holds.get(request.action):
                await hold.wait()
            return owned_threads()(request)
    """,
}
AGENT = "from b4tui.sdk import Agent\nagent = Agent('openai:test')"


def spy():
    return sys.modules["spy"]


async def test_the_hooks_are_called_at_b4s_points_in_b4s_order(serve, llm):
    runtime = called_by(await serve(auth() | SPIES), "ada")
    chat = "M /chat#agent {}"

    async def seen_by(request):
        spy().seen.clear()
        return await request, list(spy().seen)

    llm.queue(calls(("deploy", {"env": "prod"})))
    parked, seen = await seen_by(runtime.send())
    assert seen == [chat, "P create run.stream", "P update run.stream"]
    # The client's word for the route does not choose which middleware applies.
    resume = answers(parked.prompts, ["deny"]) | {"route": "/harmless#agent"}
    for method, path, body, expected in (
        ("GET", "/t/pending_interrupts", None, ["P read thread.pending_interrupts", chat]),
        ("GET", "/t/runs/stream", None, ["P read thread.attach", chat]),
        ("POST", "/t/resume", resume, ["P update run.resume resuming", chat]),
        ("POST", "/t/runs/wait", say("hi"), [chat, "P update run.wait"]),
        ("POST", "/t/runs/wait", say("hi", "/none#agent"), []),
        ("GET", "/t", None, ["P read thread.get"]),
        ("GET", "/none/state", None, ["P read thread.state"]),
        ("POST", "/t/cancel", None, ["P update thread.cancel"]),
        ("DELETE", "/t", None, ["P delete thread.delete"]),
        ("POST", "", {}, ["P create thread.create", "P update thread.create"]),
    ):
        _, seen = await seen_by(runtime.http.request(method, f"/threads{path}", json=body))
        assert seen == expected, (method, path)


async def test_middleware_judges_the_parameters_that_a_run_inherits(serve):
    routes = {f"src/app/{name}/[tenant]/index.py": AGENT for name in ("open", "closed")}
    runtime = called_by(await serve(auth() | SPIES | routes), "ada")
    await runtime.stream("runs/stream", say("hi", "/open/[tenant]#agent", tenant="other"))
    for params in ({"tenant": "other"}, {}):
        body = say("hi", "/closed/[tenant]#agent", **params)
        response = await runtime.http.post("/threads/t/runs/wait", json=body)
        assert (response.status_code, response.json()) == (402, {"pay": "first"})


async def test_tools_and_subagents_get_the_caller_of_their_own_run(serve, llm):
    files = {
        "src/app/chat/index.py": AGENT.replace("test'", "test', approve=['whoami']"),
        "src/app/chat/tools/whoami.py": WHOAMI,
        "src/app/chat/subagents/helper/index.py": AGENT.replace("test'", "test', description='H'"),
        "src/app/chat/subagents/helper/tools/whoami.py": WHOAMI,
    }
    runtime = await serve(auth() | SPIES | TEAMS | files)
    runtime.http.headers["x-org"] = "acme"
    llm.queue(calls(("whoami", {})))
    parked = await called_by(runtime, "ada").send()
    resumed = await called_by(runtime, "bob").answer(parked, "once")
    assert "bob of acme, {'url': '/threads/t/resume'}" in resumed.results[0]["content"]
    [decision] = DecisionLog(JournalFile.of_app(runtime.app, Secrets())).search("bob")
    assert decision.to_json()["decidedBy"] == "bob"

    llm.queue(calls(("task", {"subagent": "helper", "input": "go"})), calls(("whoami", {})))
    await called_by(runtime, "ada").send()
    assert "ada of acme, {'url'" in llm.requests[-2]["messages"][-1]["content"]


async def test_a_graph_gets_the_caller_and_a_client_cannot_name_another(serve):
    graph = """
        from typing import TypedDict
        from langgraph.graph import StateGraph
        from b4tui.sdk import current_run
        class State(TypedDict):
            who: list
        def look(state, config, runtime):
            user = config["configurable"]["langgraph_auth_user"]
            return {"who": [current_run().principal.id, runtime.server_info.user.identity, user["org"]]}
        graph = StateGraph(State).add_node(look).set_entry_point("look").compile()
    """  # noqa: E501
    runtime = called_by(await serve(auth() | {"src/app/g/index.py": graph}), "ada")
    runtime.http.headers["x-org"] = "a-claim-kept-nowhere"
    body = {"route": "/g#graph", "input": {"who": []}}
    response = await runtime.http.post("/threads/t/runs/wait", json=body)
    assert response.json() == {"who": ["ada", "ada", "a-claim-kept-nowhere"]}
    body["context"] = {"langgraph_auth_user": {"identity": "bob"}}
    assert (await runtime.http.post("/threads/t/runs/wait", json=body)).status_code == 400


async def test_metadata_and_forks_cannot_give_a_thread_to_someone_else(serve):
    runtime = await serve(auth())
    forged = {"b4:owner": "ada", "b4:access": {"ownerId": "ada"}, "route": "/x#agent", "mine": 1}
    made = await called_by(runtime, "bob").http.post("/threads", json={"metadata": forged})
    marks = {"b4:owner": "bob", "b4:access": {"ownerId": "bob"}}
    assert made.json()["metadata"] == {"mine": 1, **marks}

    await runtime.send()
    fork = (await runtime.http.post("/threads/t/fork", json={"turn": 1})).json()
    path = f"/threads/{fork['thread_id']}"
    statuses = [(await called_by(runtime, u).http.get(path)).status_code for u in ("bob", "ada")]
    assert statuses == [200, 404]


async def test_the_stamp_is_stripped_in_an_app_with_no_hooks_too(serve):
    runtime = await serve()
    made = await runtime.http.post("/threads", json={"metadata": {"b4:owner": 1, "b4:access": 2}})
    assert made.json()["metadata"] == {}


async def test_a_thread_with_no_owner_or_no_row_is_nobodys(serve):
    await (await serve()).send("from before there were users")
    runtime = called_by(await serve(auth()), "ada")
    for _ in ("with its row", "without"):
        assert (await runtime.http.get("/threads/t/state")).status_code == 404
        response = await runtime.http.post("/threads/t/runs/wait", json=say("mine"))
        assert fault(response) == (403, "thread_access_denied")
        SqliteThreadStore(runtime.app).delete_thread("t")


async def test_of_two_users_who_create_one_thread_only_one_gets_in(serve, llm):
    runtime = await serve(auth() | SPIES)
    hold = spy().holds["create"] = asyncio.Event()
    users = ("ada", "bob")
    runs = asyncio.gather(
        *(
            runtime.http.post("/threads/t/runs/wait", json=say(user), headers={"x-user": user})
            for user in users
        )
    )
    await eventually(lambda: spy().seen.count("P create run.wait") == 2)
    hold.set()
    by_status = dict(zip((response.status_code for response in await runs), users, strict=True))
    assert sorted(by_status) == [200, 403]
    assert (await called_by(runtime, by_status[200]).get())["metadata"]["b4:owner"] == by_status[
        200
    ]
    assert [request["messages"][-1]["content"] for request in llm.requests] == [by_status[200]]


@pytest.mark.parametrize("path", ["resume", "pending_interrupts"])
async def test_a_request_that_waited_does_not_reach_the_next_owner_of_its_id(serve, llm, path):
    runtime = await serve(auth() | SPIES)
    await called_by(runtime, "bob").send()
    hold = spy().holds["bob"] = asyncio.Event()
    spy().seen.clear()
    # Bob could not know the prompt's id, so his answer shows only whether it got that far.
    body = answers([{"interruptId": "any"}], ["once"]) if path == "resume" else None
    late = asyncio.create_task(
        runtime.http.request("POST" if body else "GET", f"/threads/t/{path}", json=body)
    )
    await eventually(lambda: len(spy().seen) == 2)
    assert (await runtime.http.delete("/threads/t")).status_code == 204
    llm.queue(calls(("deploy", {"env": "prod"})))
    await called_by(runtime, "ada").send()
    hold.set()
    assert fault(await late) == (404, "thread_not_found")


async def test_a_policy_can_share_threads_with_a_team_and_show_them_to_admins(serve):
    runtime = await serve(auth() | TEAMS)

    async def can(user, org):
        headers = {"x-user": user, **({"x-org": org} if org else {})}
        write = await runtime.http.post("/threads/t/runs/wait", json=say("hi"), headers=headers)
        return write.is_success, (await runtime.http.get("/threads/t", headers=headers)).is_success

    assert await can("ada", "acme") == await can("bob", "acme") == (True, True)
    assert await can("eve", "zeta") == await can("acme", None) == (False, False)
    assert await can("root", "zeta") == (False, True)


async def test_a_hook_that_fails_or_returns_nonsense_denies(serve, llm, caplog):
    hook = """
        from b4tui.sdk import *
        def NAME(request):
            return eval(request.headers.get("x-NAME", "USUAL"))
    """
    usual = {
        "auth": ("authenticate", "Principal('ada')"),
        "middleware": ("handle", "allow()"),
        "thread_access": ("fallback", "permit()"),
    }
    runtime = await serve(
        {
            f"src/{file}.py": hook.replace("NAME", name).replace("USUAL", value)
            for file, (name, value) in usual.items()
        }
    )
    for name, value, status in (
        ("authenticate", "None", 401),
        ("authenticate", "reject(429)", 429),
        ("authenticate", "reject(200)", 500),
        ("authenticate", "{'id': 'ada'}", 500),
        ("authenticate", "Principal(' ')", 500),
        ("authenticate", "Principal(None)", 500),
        ("authenticate", "int('hunter2')", 500),
        ("handle", "None", 500),
        ("handle", "True", 500),
        ("handle", "permit()", 500),
        ("handle", "exit()", 500),
        ("fallback", "None", 403),
        ("fallback", "True", 403),
        ("fallback", "allow()", 403),
        ("fallback", "permit({'at': object()})", 403),
        ("fallback", "deny(404, {'gone': 1})", 404),
        ("fallback", "deny(200)", 500),
    ):
        headers = {f"x-{name}": value}
        response = await runtime.http.post("/threads/t/runs/wait", json=say("hi"), headers=headers)
        assert (response.status_code, "hunter2" in response.text) == (status, False), value
    assert (llm.requests, SqliteThreadStore(runtime.app).list_threads()) == ([], [])
    assert "src/middleware.py: handle() returned None. Return allow() or reject()." in caplog.text
    assert (await runtime.http.post("/threads/t/runs/wait", json=say("hi"))).status_code == 200


async def test_setup_runs_once_is_tried_again_and_is_followed_by_dispose(serve):
    lifecycle = """
        import asyncio
        from spy import seen
        async def setup(app_root):
            seen.append("setup")
            await asyncio.sleep(0)
            assert len(seen) > 1 and (app_root / "src").is_dir()
        def dispose():
            seen.append("dispose")
    """
    runtime = called_by(await serve(auth(lifecycle) | {"src/spy.py": "seen = []"}), "ada")
    seen = spy().seen
    assert ((await runtime.http.get("/healthz")).status_code, seen) == (200, [])
    assert (await runtime.http.post("/threads")).status_code == 500
    responses = await asyncio.gather(*(runtime.http.post("/threads") for _ in range(5)))
    assert {response.status_code for response in responses} == {200}
    await serve()
    assert seen == ["setup", "setup", "dispose"]


async def test_authenticate_gets_the_request_as_b4_gives_it(serve):
    echo = """
        from b4tui.sdk import reject
        def authenticate(request):
            return reject(418, [request.method, request.url, request.headers["x-twice"]])
    """
    runtime = await serve({"src/auth.py": echo})
    headers = [("X-Twice", "a"), ("x-twice", "b")]
    response = await runtime.http.get("/threads/a%20b?q=1", headers=headers)
    assert json.loads(response.text) == ["GET", "/threads/a%20b?q=1", "a, b"]


async def test_the_examples_in_the_docs_work_together(serve, llm, monkeypatch):
    jwt = pytest.importorskip("jwt")
    monkeypatch.setenv("JWT_SECRET", secret := "s" * 32)
    page = (Path(__file__).parents[3] / "docs/auth.md").read_text()
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    runtime = await serve(files | {"src/app/admin/index.py": AGENT})
    assert len(files) == 4

    def sign_in(key, **claims):
        runtime.http.headers["authorization"] = f"Bearer {jwt.encode(claims, key)}"

    sign_in("x" * 32, sub="ada", org="acme")
    assert (await runtime.http.post("/threads")).status_code == 401
    sign_in(secret, sub="ada", org="acme")
    assert "Orders of ada" in await tool_result(runtime, llm, "ada", "my_orders")
    refused = await runtime.http.post("/threads/t/runs/wait", json=say("hi", "/admin#agent"))
    assert refused.json() == {"error": "This route is for admins"}
    sign_in(secret, sub="sam", role="support")
    assert (await runtime.http.get("/threads/of-ada/state")).status_code == 200


@pytest.mark.parametrize(
    ("text", "is_hook"),
    [
        ("import not_installed\nclass Timing:\n    def handle(self, request): ...", False),
        ("def log(request, handler): ...\nmiddleware = [log]", False),
        ("async def middleware(request, call_next): ...", False),
        ("def handle(request): ...", True),
        ("from b4tui.sdk import reject\ndef handler(request): ...", True),
        ("from b4tui import sdk\nhandler = lambda request: sdk.allow()", True),
        ("from json import loads as handle", True),
    ],
)
def test_the_roots_middleware_file_may_be_something_else(tmp_path, text, is_hook):
    app = write_app(tmp_path, {**CHAT, "middleware.py": text})
    if "handler" in text and is_hook:
        with pytest.raises(AppError, match="If it is no hook, rename it"):
            load_app(app)
    else:
        assert bool(load_app(app).hooks.middleware) == is_hook


@pytest.mark.parametrize(("shared", "warnings"), [([], 1), (["workspace"], 0)])
def test_check_says_that_users_make_the_workspace_read_only(tmp_path, shared, warnings):
    app = write_app(tmp_path, {**CHAT, **auth(f"shared = {shared}")})
    found = [each.message for each in describe(load_app(app)).findings]
    assert sum("read-only, so writeFile, editFile, runBash" in each for each in found) == warnings


async def test_middleware_alone_needs_no_auth_file(serve, llm):
    files = {
        "middleware.py": "from b4tui.sdk import allow\nmiddleware = lambda r: allow({'a': r.body})",
        "src/app/chat/tools/body.py": '''
            from b4tui.sdk import current_run
            def body() -> str:
                """The request."""
                return f"{current_run().principal} {current_run().middleware['a']['route']}"
        ''',
    }
    assert await tool_result(await serve(files), llm, None, "body") == "None /chat#agent"


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("src/auth.py", "def authenticate(): pass", "takes one argument"),
        ("src/auth.py", "authenticate = len\nshared = 'memory'", "must be a list of any of"),
        ("src/auth.py", "import nothing_here", "ModuleNotFoundError"),
        ("src/middleware.py", "def handler(request): pass", "must define `handle(request)`"),
        ("src/thread_access.py", "def read(request): pass", "must define `fallback(request)`"),
        ("thread_access.py", "fallback = len\nread = True", "`read` must be a function"),
        ("src/auth.ts", "", "Write src/auth.py"),
        ("src/thread-access.py", "", "Write src/thread_access.py"),
    ],
)
def test_a_hook_that_cannot_be_used_stops_the_app(tmp_path, file, text, message):
    with pytest.raises(AppError) as caught:
        load_app(write_app(tmp_path, CHAT | {file: text}))
    assert (caught.value.file, message in caught.value.message) == (file, True)
