"""An agent's `state.py`: what tools write, what they read, and what a thread keeps."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from tests.runtime.test_runs import SERVE
from tests.support.apps import write_app
from tests.support.runtime import CHAT, Runtime, calls, connect, say
from tests.support.subagents import DEPLOY, OPS, task, team

STATE = """
    import operator
    from datetime import date
    from typing import Annotated
    from pydantic import BaseModel, Field

    class State(BaseModel):
        topic: str = Field("none", alias="Topic")
        notes: list[str] = []
        count: Annotated[int, operator.add] = 0
        days: Annotated[set[date], operator.or_] = set()
        best: int = 0
"""
FIRST = {"topic": "none", "notes": [], "count": 0, "days": [], "best": 0}
FILES = {
    "src/app/chat/state.py": STATE,
    "src/app/chat/reducers/best.py": "def best(current, incoming): return max(current, incoming)",
    "src/tools/put.py": "def put(state): return {'result': 'Saved.', 'state': state}",
    "src/tools/peek.py": """
        from b4tui.sdk import current_run
        def peek():
            current_run().state["notes"].append("not a write")
            return current_run().state
    """,
    "src/tools/hang.py": "import asyncio\nasync def hang(): await asyncio.Event().wait()",
}
PEEK = ("peek", {})


def put(**state):
    return "put", {"state": state}


def fields(values):
    return {name: values[name] for name in FIRST}


async def stored(runtime):
    return fields((await runtime.get("/state"))["values"])


async def until_stored(runtime, text):
    while text not in (await runtime.http.get("/threads/t/state")).text:
        await asyncio.sleep(0.01)


async def test_parallel_writes_are_all_reduced_and_the_next_tool_reads_them(serve, llm):
    runtime = await serve(FILES)
    assert fields((await runtime.send()).output) == FIRST
    writes = [put(notes=[str(n)], count=n, best=n) for n in (3, 9, 1, 5, 7, 2)]
    llm.queue(calls(*writes, put(topic="cats", notes="one")), calls(PEEK))

    events = await runtime.send()

    *written, peeked = (result["content"] for result in events.results)
    assert set(written) == {"Saved."}
    state = await stored(runtime)
    assert state == fields(events.output) == json.loads(peeked)
    assert sorted(state.pop("notes")) == [*"123579", "one"]
    assert state == {"topic": "cats", "count": 27, "best": 9, "days": []}
    assert fields((await runtime.send(thread="other")).output) == FIRST


async def test_a_call_that_finishes_after_a_later_one_keeps_its_write(serve, llm):
    late = """
        import asyncio
        from b4tui.sdk import current_run
        async def late():
            while not current_run().state["notes"]:
                await asyncio.sleep(0.001)
            return {"result": "", "state": {"notes": ["late"]}}
    """
    runtime = await serve({**FILES, "src/tools/late.py": late})
    llm.queue(calls(("late", {}), put(notes=["early"])))
    assert (await runtime.send()).output["notes"] == ["early", "late"]


async def test_a_reducer_gets_the_fields_own_type(serve, llm):
    today = """
        from datetime import date
        def day(): return {"result": [1], "state": {"days": {date(2027, 1, 2)}}}
    """
    runtime = await serve({**FILES, "src/tools/day.py": today})
    llm.queue(calls(("day", {})), calls(("day", {})))
    events = await runtime.send()
    assert (events.output["days"], events.results[1]["content"]) == (["2027-01-02"], "[1]")


async def test_a_write_that_does_not_fit_changes_nothing(serve, llm):
    runtime = await serve(FILES)
    bad = [put(count=1, topic=[]), put(count=1, note="x"), put(count="x"), ("put", {"state": 1})]
    llm.queue(calls(*bad))
    events = await runtime.send()
    assert events.outcomes == ["failed"] * 4
    causes = ["valid string", 'Did you mean "notes"', "TypeError", "must be a dict"]
    for result, cause in zip(events.results, causes, strict=True):
        assert cause in result["content"]
    assert await stored(runtime) == FIRST


async def test_with_no_state_file_such_a_result_is_plain_data(serve, llm):
    runtime = await serve({"src/tools/put.py": FILES["src/tools/put.py"]})
    llm.queue(calls(put(a=1)))
    assert (await runtime.send()).results[0]["content"] == '{"result":"Saved.","state":{"a":1}}'


async def test_a_thread_keeps_its_state_through_a_cancel_another_route_and_an_edit(serve, llm):
    runtime = await serve({**FILES, "src/app/plain/index.py": team()["src/app/chat/index.py"]})
    llm.queue(calls(put(count=4, topic="cats"), ("hang", {})))
    _, reading = runtime.in_background(body=say("go"))
    await until_stored(runtime, "Saved.")
    await runtime.http.post("/threads/t/cancel")
    await reading
    await runtime.stream("runs/stream", say("go", "/plain#agent"))

    edited = STATE.replace('topic: str = Field("none", alias="Topic")', "mood: str = 'calm'")
    runtime = await serve({**FILES, "src/app/chat/state.py": edited})
    llm.queue(calls(put(count=1)))
    output = (await runtime.send()).output
    assert (output["count"], output["mood"], output["topic"]) == (5, "calm", "cats")


async def test_a_subagents_state_is_its_own_and_outlasts_its_prompt(serve, llm):
    files = {**FILES, **team(), f"{OPS}/state.py": STATE}
    runtime = await serve(files)
    llm.queue(task("Go"), calls(put(count=2)), DEPLOY, calls(put(count=3)), calls(PEEK))
    parked = await runtime.send()

    runtime = await serve(files)
    await runtime.answer(parked, "once")

    assert json.loads(llm.requests[-2]["messages"][-1]["content"])["count"] == 5
    assert await stored(runtime) == FIRST


async def test_a_kill_keeps_the_state_the_prompt_and_the_answer_format(serve, llm, tmp_path):
    index = """
        from pydantic import BaseModel
        from b4tui.sdk import Agent
        class Report(BaseModel):
            ok: bool
        ask = lambda args: {"approve": True}
        agent = Agent("openai:test", constrain={"deploy": ask}, response_format=Report)
    """
    files = {**FILES, "src/app/chat/index.py": index}
    app = write_app(tmp_path / "app", {**CHAT, **files})
    llm.queue(calls(put(count=1), ("deploy", {"env": "prod"})), calls(put(count=2), ("hang", {})))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", SERVE, app.root, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            async with connect(listener.getsockname()[1]) as http:
                doomed = Runtime(app, http)
                parked = await doomed.send()
                running = asyncio.create_task(doomed.send(thread="busy"))
                while "Saved." not in (await http.get("/threads/busy/state")).text:
                    await asyncio.sleep(0.01)
                process.kill()
                with suppress(httpx.HTTPError):
                    await running
        finally:
            process.kill()
            process.wait()

    runtime = await serve(files)
    (waiting,) = (await runtime.get("/pending_interrupts"))["interrupts"]
    assert waiting["value"] == parked.prompts[0]
    for finish, count in (
        (lambda: runtime.answer(parked, "once"), 11),
        (lambda: runtime.send(thread="busy"), 12),
    ):
        llm.queue(calls(put(count=10)), calls(("finalAnswer", {"ok": True})))
        output = (await finish()).output
        assert (output["count"], output["structured_response"]) == (count, {"ok": True})
    assert runtime.file("deployed") == "prod\n"


MODEL = "from typing import *\nfrom pydantic import *\nclass State(BaseModel):\n  "


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("state.py", "LIMIT = 3", "rename it to _state.py"),
        ("state.py", f"{MODEL}best: int", "give best a default"),
        ("state.py", f"{MODEL}best: int = 'x'", "valid integer"),
        ("state.py", f"{MODEL}best: Any = object()", "serialize"),
        ("state.py", f"{MODEL}best: int = Field(0, exclude=True)", "cannot be stored"),
        ("state.py", f"{MODEL}todos: list = []", "has a field todos"),
        ("state.py", f"{MODEL}best: Annotated[int, max] = 0", "Keep one"),
        ("state.py", f"{MODEL}best: int = 0\n  a: Annotated[int, abs] = 0", "current, incoming"),
        ("reducers/worst.py", "def worst(a, b): pass", "named after a field"),
    ],
)
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_schema_that_cannot_be_used_is_an_error(tmp_path, file, source, message):
    with pytest.raises(AppError, match=message) as caught:
        load_app(write_app(tmp_path, {**CHAT, **FILES, f"src/app/chat/{file}": source}))
    assert caught.value.file == f"src/app/chat/{file}"
