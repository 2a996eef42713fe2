"""A runtime that is killed leaves no process, loses no file, and never half a seed."""

import asyncio
import json
import os
import random
import signal
import sqlite3
import uuid
from contextlib import asynccontextmanager, closing

import httpx
import psutil

from tests.support.apps import write_app
from tests.support.model_server import Reply
from tests.support.runtime import CHAT, Runtime, bash, connect
from tests.support.sandboxed_app import (
    SEEDED,
    needs_bubblewrap,
    sandboxed,
    stdout,
    stored_names,
)
from tests.support.terminal import PROGRAM
from tests.support.waiting import eventually

pytestmark = needs_bubblewrap

ROUNDS = int(os.environ.get("B4TUI_FAULT_ROUNDS", "1"))
SEED = [f"f{number}" for number in range(200)]


@asynccontextmanager
async def killable(app):
    process = await asyncio.create_subprocess_exec(
        *PROGRAM, "start", "--port", "0", cwd=app.root, stdout=asyncio.subprocess.PIPE
    )
    try:
        while not (url := json.loads(await process.stdout.readline()).get("url")):
            pass
        async with connect(httpx.URL(url).port) as http:
            yield process, Runtime(app, http)
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


def marked_processes(*marks):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if any(mark in " ".join(process.info["cmdline"] or ()) for mark in marks)
    ]


async def test_kills_at_random_moments(tmp_path, llm):
    definition = {"source": {"directory": "seed", "include": SEED}}
    files = {f"seed/{name}": "x" for name in SEED} | sandboxed(f"'workspace': {definition}")
    app = write_app(tmp_path / "app", CHAT | files)
    mark, chance = uuid.uuid4().hex, random.Random(19)
    begun, written, deleted = set(), set(), set()

    def respond(request):
        last = request["messages"][-1]
        return bash(last["content"]) if last["role"] == "user" else Reply("Done.")

    async def work(runtime, prefix):
        for number in range(100):
            begun.add(thread := f"{prefix}-{number}")
            if (await runtime.send("touch mine", thread=thread)).outcomes == ["completed"]:
                written.add(thread)
            if number % 3 == 1:
                deleted.add(thread)
                await runtime.http.delete(f"/threads/{thread}")

    llm.respond = respond
    for round_number in range(ROUNDS):
        async with killable(app) as (process, runtime):
            sleeper = f"setsid bash -c 'exec -a {mark} sleep 60' & exec -a {mark} sleep 60"
            tasks = [asyncio.create_task(runtime.send(sleeper, thread="long"))]
            await eventually(
                lambda: any(p.info["cmdline"][0] == mark for p in marked_processes(mark))
            )
            tasks += [asyncio.create_task(work(runtime, f"{round_number}{w}")) for w in "ab"]
            await asyncio.sleep(chance.uniform(0, 1))
            os.kill(process.pid, signal.SIGKILL)
            await process.wait()
            await asyncio.gather(*tasks, return_exceptions=True)
        await eventually(lambda: not marked_processes(mark, str(tmp_path / "storage")))

    async with Runtime.serving(app) as runtime:
        for thread in sorted(begun - deleted):
            # A call that the kill cut short gets its result first.
            result = (await runtime.send("ls", thread=thread)).of("tool_result")[-1]
            names = set(json.loads(result["output"]["kwargs"]["content"])["stdout"].split())
            assert names - {"mine"} == set(SEED), thread
            assert "mine" in names or thread not in written, thread
        for thread in (*begun, "long"):
            assert (await runtime.http.delete(f"/threads/{thread}")).is_success
    assert [name for name in stored_names(app) if name in (*SEED, "mine")] == []


async def test_the_next_runtime_finishes_a_deletion_and_clears_a_fork_with_no_thread(serve, llm):
    runtime = await serve(sandboxed(SEEDED))
    for thread in ("deleting", "copying", "ready"):
        await stdout(runtime, llm, f"touch {thread}", thread)
    runtime.server._service.threads.delete_thread("copying")
    with closing(sqlite3.connect(runtime.app.state_dir / "sandboxes.sqlite")) as records, records:
        records.execute("UPDATE sandboxes SET state = thread_id")

    runtime = await serve(sandboxed(SEEDED))

    assert {"deleting", "copying", "ready"} & set(stored_names(runtime.app)) == {"ready"}
    assert (await runtime.http.delete("/threads/deleting")).status_code == 204
