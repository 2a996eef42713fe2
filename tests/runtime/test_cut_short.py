"""A thread whose run was lost is marked as cut short, and one whose run goes on is not."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

from b4tui.console.session.target import Target
from b4tui.console.stores import Stores
from b4tui.console.threads.thread_list import ThreadDirectory
from b4tui.core.app.folder import App
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads import lost_runs
from b4tui.core.threads.thread_store import SqliteThreadStore, Thread
from b4tui.runtime.runs import run, thread_service
from tests.support.model_server import held
from tests.support.runtime import Runtime, connect, is_running, say
from tests.support.supervisor import supervised
from tests.support.terminal import run as b4
from tests.support.waiting import eventually


def listed(app):
    return [entry.state for entry in ThreadDirectory(app, Target(app).journal(Secrets())).entries()]


async def test_a_killed_runtimes_thread_is_cut_short_until_it_runs_again(chat_app, llm):
    llm.queue(held(release := threading.Event()))
    async with supervised(chat_app) as process:
        port = (await process.next("ready")).url.rpartition(":")[2]
        async with connect(port) as http:
            events, reading = Runtime(chat_app, http).in_background(body=say("go"))
            await eventually(lambda: events.text)
            async with Runtime.serving(chat_app) as other:
                thread = await other.get()
            assert (thread["status"], thread["metadata"]) == ("busy", {"route": "/chat#agent"})
            assert listed(chat_app) == ["running"]
            pid = SqliteThreadStore(chat_app).get_thread("t").metadata["b4tui:runner"]["pid"]
            os.kill(pid, signal.SIGKILL)
            await asyncio.gather(reading, return_exceptions=True)
            await eventually(lambda: not is_running(pid))
    release.set()
    await eventually(lambda: listed(chat_app) == ["cut short"])
    [row] = json.loads(b4("threads", "list", "--json", cwd=chat_app.root).stdout)
    async with Runtime.serving(chat_app) as runtime:
        for thread in (row, await runtime.get()):
            assert (thread["status"], thread["metadata"]["cut_short"]) == ("interrupted", True)
        await runtime.send()
    assert listed(chat_app) == ["idle"]


def test_a_run_on_another_machine_counts_as_alive_until_it_falls_silent():
    elsewhere = {"b4tui:runner": {"machine": "another", "pid": 2**22 + 1}}
    thread = replace(Thread.new("t", elsewhere), status="busy")
    silent = replace(thread, updated_at="2020-01-01T00:00:00.000Z")
    assert not lost_runs.has_lost_its_runner(thread)
    assert lost_runs.has_lost_its_runner(silent)
    assert lost_runs.has_lost_its_runner(replace(silent, metadata={}))
    assert not lost_runs.has_lost_its_runner(replace(silent, status="idle"))


async def test_a_long_run_keeps_its_row_fresh(serve, llm, monkeypatch):
    monkeypatch.setattr(run, "HEARTBEAT_S", 0.01)
    runtime = await serve()
    llm.queue(held(release := threading.Event()))
    events, reading = runtime.in_background(body=say("go"))
    await eventually(lambda: events.text)
    store = SqliteThreadStore(runtime.app)
    first = store.get_thread("t").updated_at
    await eventually(lambda: store.get_thread("t").updated_at > first)
    release.set()
    await reading


async def test_an_end_that_the_store_missed_is_written_later(serve, llm, monkeypatch):
    monkeypatch.setattr(thread_service, "RECORD_RETRY_S", 0.01)
    runtime = await serve()
    llm.queue(held(release := threading.Event()))
    events, reading = runtime.in_background(body=say("go"))
    await eventually(lambda: events.text)
    with closing(sqlite3.connect(runtime.app.state_dir / "threads.sqlite")) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE UPDATE ON threads BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
        release.set()
        await reading
        assert (await runtime.get())["status"] == "interrupted"
        database.execute("DROP TRIGGER full")
    await eventually(lambda: listed(runtime.app) == ["idle"])


def test_a_node_apps_run_is_cut_short_once_no_process_has_its_threads_open(tmp_path):
    app = App(tmp_path, "node")
    app.make_state_dirs()
    store, stores = SqliteThreadStore(app), Stores(app)
    stores.custom = lambda _: None  # Asking would take Node, to evaluate the config.
    store.update_status(store.create_thread().thread_id, "busy")
    hold = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(c.execute(sys.argv[2]))"
    command = [
        sys.executable,
        "-uc",
        f"{hold}; input()",
        store.database.path,
        "SELECT * FROM threads",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        assert [thread.status for thread in stores.threads().newest()] == ["busy"]
        server.kill()
    assert [thread.cut_short for thread in stores.threads().newest()] == [True]
