"""Which threads an identity sees, asked of the runtime at once or one by one."""

from contextlib import nullcontext

import pytest

from b4tui.core.threads.ownership import MAX_ASKED_THREADS, OWNER_KEY
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.runtime.debugging.switch import debugger_off
from tests.support.console import attached, open_model
from tests.support.runtime import fault
from tests.support.users import auth, called_by
from tests.support.waiting import eventually

POLICY = """
from pathlib import Path
from b4tui.sdk import deny, permit

def fallback(request):
    with (Path(__file__).parents[1] / "asked").open("a") as log:
        log.write(f"{request.operation} {request.method}\\n")
    if request.thread_id == "breaks":
        raise ValueError
    if request.thread is None or request.thread.owner == request.principal.id:
        return permit()
    return deny(403) if request.thread_id == "of-eve" else deny()
"""


@pytest.fixture
async def runtime(serve):
    runtime = await serve(auth() | {"src/thread_access.py": POLICY})
    for name in ("ada", "bob", "eve"):
        SqliteThreadStore(runtime.app).create_thread(f"of-{name}", {OWNER_KEY: name})
    return runtime


async def test_the_runtime_names_only_threads_that_the_caller_can_get(runtime):
    def ask(ids):
        return called_by(runtime, "ada").http.post("/readable_threads", json={"thread_ids": ids})

    answer = await ask(["of-bob", "of-ada", "absent", "of-eve"])
    assert answer.json() == {"thread_ids": ["of-ada"]}
    assert (await ask([])).json() == {"thread_ids": []}
    assert fault(await ask(["of-ada", "breaks"])) == (500, "hook_failed")
    for wrong in (None, "of-ada", [1], ["of-ada"] * (MAX_ASKED_THREADS + 1)):
        assert fault(await ask(wrong)) == (400, "invalid_request")
    with debugger_off():
        assert fault(await ask(["of-ada"])) == (403, "debugger_off")


@pytest.mark.parametrize(("server", "method"), [(nullcontext, "POST"), (debugger_off, "GET")])
async def test_the_list_asks_at_once_where_it_can(runtime, server, method):
    with server():
        async with open_model(attached(runtime.http.base_url, runtime.app)) as model:
            model.connection.headers.save_identity("ada", "X-User", "ada", "")
            await model.threads.call_as("ada")
            threads = model.threads
            await eventually(lambda: [e.thread.thread_id for e in threads.entries] == ["of-ada"])
    asked = (runtime.app.root / "asked").read_text().splitlines()
    assert {line for line in asked if line.startswith("thread.get")} == {f"thread.get {method}"}
