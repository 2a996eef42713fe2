"""Every endpoint that the server has, against no caller, another user and the owner."""

import hashlib

import pytest
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.runtime.http.guarded_routes import guarded, require_guarded
from tests.support.memory import MEMORY_FILE, fact
from tests.support.runtime import answers, calls, say
from tests.support.sandboxed_app import sandboxed
from tests.support.sandboxes import require
from tests.support.users import auth, called_by

SECRET = "ada-private-words"
AGUI_RUN = {"runId": "r", "messages": [{"id": "m", "role": "user", "content": "hi"}]}
HAND_CALL = {"route": "/chat#agent", "name": "listDir"}
T = "/threads/{id}"
DIGEST = hashlib.sha256(b'["b4-workspace-source-v1",[["a","",false]]]').hexdigest()
FILE = {"path": "a", "base64": "", "executable": False}
BUNDLE = {"version": 1, "digest": DIGEST, "files": [FILE]}
RESOLVER = """
def seed(*_, **__):
    return {"source": {"directory": "workspace", "include": ["notes.txt"]}}
"""

# Each endpoint's query or body, and its status for no caller, for Bob and for Ada.
# The thread and the memory are Ada's, and the thread waits at a prompt.
TABLE = {
    "GET /healthz": (None, 200, 200, 200),
    "GET /readyz": (None, 200, 200, 200),
    "POST /threads": ({}, 401, 200, 200),
    "POST /readable_threads": ({"thread_ids": ["t"]}, 401, 200, 200),
    f"GET {T}": (None, 401, 404, 200),
    f"GET {T}/runs/stream": (None, 401, 404, 200),
    f"POST {T}/cancel": ({}, 401, 403, 409),
    f"GET {T}/state": (None, 401, 404, 200),
    f"GET {T}/pending_interrupts": (None, 401, 404, 200),
    f"GET {T}/caller": (None, 401, 404, 200),
    f"GET {T}/fork": ({"turn": 0}, 401, 404, 200),
    f"POST {T}/fork": ({"turn": 1}, 401, 404, 200),
    "GET /tools": ({"route": "/chat#agent"}, 401, 200, 200),
    "GET /memory/candidates": (None, 401, 403, 200),
    "POST /memory/candidates/{id}/approve": ({}, 401, 403, 200),
    "POST /memory/candidates/{id}/reject": ({}, 401, 403, 200),
    "POST /agui/{route:path}": (lambda id, _: AGUI_RUN | {"threadId": id}, 401, 403, 409),
    "GET /agui/{route:path}": (None, 401, 200, 200),
    f"POST {T}/workspace/inspect": ({}, 401, 404, 200),
    "PUT /workspace/sources/{digest}": (BUNDLE, 401, 201, 200),
    f"GET {T}/sandbox": (None, 401, 404, 200),
    f"GET {T}/sandbox/changes": (None, 401, 404, 200),
    f"GET {T}/sandbox/file": ({"path": "notes.txt"}, 401, 404, 200),
    f"POST {T}/sandbox/shell": ({}, 401, 403, 200),
    # These come last, since Ada's own request changes the thread.
    f"POST {T}/resume": (lambda _, prompts: answers(prompts, ["deny"]), 401, 403, 200),
    f"POST {T}/runs/stream": (say("hi"), 401, 403, 200),
    f"POST {T}/runs/wait": (say("hi"), 401, 403, 200),
    f"POST {T}/tools/call": (HAND_CALL, 401, 403, 200),
    f"DELETE {T}": (None, 401, 403, 204),
}


def endpoints(runtime):
    routes = runtime.server.asgi.routes
    return [f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}]


async def request(runtime, endpoint, id, prompts=()):
    method, path = endpoint.split()
    given = TABLE[endpoint][0]
    given = given(id, prompts) if callable(given) else given
    path = path.replace("{id}", id).replace("{route:path}", "%2Fchat%23agent")
    path = path.replace("{digest}", DIGEST)
    where = "params" if method == "GET" else "json"
    headers = {"accept": "text/event-stream"}
    return await runtime.http.request(method, path, headers=headers, **{where: given})


async def test_each_endpoint_has_a_row(serve):
    assert sorted(endpoints(await serve())) == sorted(TABLE)


async def test_each_endpoint_serves_the_owner_alone(serve, llm):
    reviewer = 'def can_review_memory(principal): return principal.id == "ada"'
    require("bwrap")
    keys = "'workspace': seed, 'workspaceRead': 'http', 'stagedWorkspaces': True"
    files = {"src/app/chat/memory.py": MEMORY_FILE, "workspace/notes.txt": SECRET}
    files |= auth(reviewer) | sandboxed(keys, mode="interactive", prelude=RESOLVER)
    runtime = await serve(files)

    llm.queue(calls(("deploy", {"env": SECRET})))
    prompts = (await called_by(runtime, "ada").send(SECRET)).prompts
    found, store = {}, SqliteMemoryStore(runtime.app)
    store.put(candidate := fact("ada", SECRET, id="t"))

    async def as_ada_has_it():
        paths = ("/threads/t", "/threads/t/state", "/memory/candidates")
        responses = [await called_by(runtime, "ada").http.get(path) for path in paths]
        return [response.text for response in responses], len(llm.requests)

    before = await as_ada_has_it()
    for user in (None, "bob"):
        for endpoint in TABLE:
            response = await request(called_by(runtime, user), endpoint, "t", prompts)
            assert SECRET not in response.text, endpoint
            found[endpoint] = (*found.get(endpoint, ()), response.status_code)
    assert await as_ada_has_it() == before
    for endpoint in TABLE:
        store.put(candidate)
        found[endpoint] += ((await request(runtime, endpoint, "t", prompts)).status_code,)
    assert found == {endpoint: row[1:] for endpoint, row in TABLE.items()}
    assert runtime.file("deployed") is None


async def test_a_read_cannot_tell_another_users_thread_from_none(serve):
    runtime = await serve(auth())
    await called_by(runtime, "ada").send()
    for endpoint in (each for each in TABLE if each.startswith(f"GET {T}")):
        taken, free = [await request(called_by(runtime, "bob"), endpoint, id) for id in "tu"]
        assert (taken.status_code, taken.text) == (404, free.text), endpoint


async def test_a_stranger_learns_no_paths(serve):
    runtime = await serve(auth())
    for user, status in ((None, 401), ("ada", 404)):
        http = called_by(runtime, user).http
        assert (await http.get("/nothing")).status_code == status
        assert (await http.put("/threads")).status_code == status


async def test_an_endpoint_that_checks_nothing_is_not_served(serve):
    async def careless(*_):
        return Response(SECRET)

    with pytest.raises(TypeError, match="/careless must be a GuardedRoute"):
        require_guarded([Route("/careless", careless)])

    runtime = await serve(auth())
    runtime.server.asgi.routes.extend(guarded(("GET", "/careless", careless)))
    response = await called_by(runtime, "ada").http.get("/careless")
    assert (response.status_code, SECRET in response.text) == (500, False)
