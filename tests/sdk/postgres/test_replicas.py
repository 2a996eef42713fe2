"""Two runtimes on one database: one run for a thread, whichever of them is asked."""

import asyncio
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from unittest import mock

import psycopg
import pytest

from b4tui.core.errors import StoreError
from b4tui.core.memory.agent_tools.remember import proposal, remember
from b4tui.core.memory.store import Browse
from b4tui.sdk import postgres
from b4tui.sdk.postgres.claims import ClaimTable, Replica
from tests.support import agui
from tests.support.apps import write_app
from tests.support.model_server import Reply, held
from tests.support.postgres import GUIDE_FILES, sql
from tests.support.runtime import CHAT, Runtime, answers, calls, fault, say
from tests.support.users import auth, called_by
from tests.support.waiting import eventually, wait_until

CONFIG = GUIDE_FILES["b4.config.py"]
LANGGRAPHS_SAVER = CONFIG.replace("postgres.PostgresCheckpointer(pool)", "saver").replace(
    "config = {",
    """import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
saver = PostgresSaver(psycopg.connect(os.environ["DATABASE_URL"], autocommit=True))
saver.setup()
config = {""",
)
END_SESSION = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_locks JOIN b4tui_claims
    ON lock_key = (classid::bigint << 32 | objid::bigint) AND mode = 'ExclusiveLock'
"""


@pytest.fixture
async def serve(url, tmp_path):
    async def serve(folder, config=CONFIG, **files):
        app = write_app(tmp_path / folder, {**CHAT, "b4.config.py": config, **files})
        return await stack.enter_async_context(Runtime.serving(app))

    with mock.patch.dict(os.environ, DATABASE_URL=url):
        async with AsyncExitStack() as stack:
            yield serve


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


async def start_held_run(runtime, llm, release, text="go"):
    llm.queue(held(release))
    events, reading = runtime.in_background(body=say(text))
    await eventually(lambda: events.text)
    return events, reading


async def texts(runtime):
    return [
        each["kwargs"]["content"] for each in (await runtime.get("/state"))["values"]["messages"]
    ]


async def test_a_run_is_guarded_rejoined_and_cancelled_from_another_replica(serve, llm, release):
    first, second = await serve("1"), await serve("2")
    long = "é\0 " * 20_000  # Its state takes many notifications, some of them alike.
    events, reading = await start_held_run(first, llm, release, long)

    for refused in (
        await second.http.post("/threads/t/runs/stream", json=say("rival")),
        await second.http.delete("/threads/t"),
    ):
        assert fault(refused) == (409, "run_in_flight")
    assert (await second.get())["status"] == "busy"

    near, far = (runtime.in_background() for runtime in (first, second))
    await eventually(lambda: near[0] and far[0])
    release.set()
    await asyncio.gather(reading, near[1], far[1])
    assert far[0] == near[0]
    assert far[0].of("state")[0]["input"]["messages"][0]["content"] == long
    assert far[0].of("state")[0]["turn"] == [{"type": "chunk", "data": "So far"}]
    assert far[0].output == events.output

    release.clear()
    events, reading = await start_held_run(second, llm, release)
    assert (await first.http.post("/threads/t/cancel")).status_code == 200
    await reading
    assert events.output == {"cancelled": True}
    assert fault(await first.http.post("/threads/t/cancel")) == (409, "no_run_in_flight")
    assert (await first.stream("runs/stream")).of("state")[0]["live"] is False
    assert (await first.http.delete("/threads/t")).status_code == 204
    assert (await second.http.get("/threads/t/state")).status_code == 404


async def test_a_viewer_that_leaves_frees_its_place(serve, llm, release):
    first, second = await serve("1"), await serve("2")
    await start_held_run(first, llm, release)
    events, watching = second.in_background()
    await eventually(lambda: events)
    with mock.patch("b4tui.runtime.runs.live_events.MAX_VIEWERS", 1):
        assert (await second.stream("runs/stream")) == [("detached", {"reason": "capacity"})]
        watching.cancel()
        async with asyncio.timeout(10):
            while True:
                async with second.http.stream("GET", "/threads/t/runs/stream") as response:
                    if await anext(response.aiter_lines()) == "event: state":
                        break


async def test_a_run_stops_when_its_session_ends_and_the_thread_is_free(serve, url, llm, release):
    first, second = await serve("1"), await serve("2")
    events, reading = await start_held_run(first, llm, release)
    seen, watching = second.in_background()
    await eventually(lambda: seen)
    assert await asyncio.to_thread(sql, url, END_SESSION) == [(True,)]
    async with asyncio.timeout(20):  # The model is held for longer.
        await asyncio.gather(reading, watching)
    assert "lost its claim" in events.output["error"]
    thread = await second.get()
    assert (thread["status"], thread["metadata"]["cut_short"]) == ("interrupted", True)
    assert (await first.send()).text == "OK."


@pytest.mark.parametrize("config", [CONFIG, LANGGRAPHS_SAVER], ids=["ours", "langgraphs"])
async def test_a_run_that_is_unaware_of_its_loss_writes_nothing(serve, url, llm, release, config):
    first, second = await serve("1", config), await serve("2", config)
    events, reading = await start_held_run(first, llm, release)
    sql(url, "DELETE FROM b4tui_claims")
    llm.queue(Reply("The later reply."))
    await second.send("later")
    before = await second.get(), await second.get("/state")

    release.set()
    await reading
    assert "lost its claim" in events.output["error"]
    assert (await first.get(), await first.get("/state")) == before
    assert await texts(first) == ["go", "later", "The later reply."]


async def test_a_graphs_approved_node_runs_once_and_its_writes_are_fenced(serve, url, tmp_path):
    began, may_end = tmp_path / "began", tmp_path / "may_end"
    source = f"""
        import pathlib, time
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.types import interrupt

        def pay(state):
            interrupt("Pay?")
            with open({str(began)!r}, "a") as log:
                log.write("x")
            while not pathlib.Path({str(may_end)!r}).exists():
                time.sleep(0.01)
            return {{"messages": [("ai", "paid")]}}

        graph = StateGraph(MessagesState).add_node(pay).set_entry_point("pay").compile()
    """
    first, second = [await serve(each, **{"src/app/pay/index.py": source}) for each in "12"]
    [prompt] = (await second.stream("runs/stream", say("go", "/pay#graph"))).of("interrupt")
    entry = {"interruptId": prompt["interruptId"], "grant": prompt["grant"], "status": "resolved"}
    answer = {"route": "/pay#graph", "resume": [entry | {"payload": {"value": True}}]}
    events, reading = first.in_background("resume", answer)
    tables = "SELECT (SELECT count(*) FROM b4tui_checkpoints), count(*) FROM b4tui_writes"
    try:
        await eventually(lambda: began.exists() or reading.done())
        sql(url, "DELETE FROM b4tui_claims")
        before = sql(url, tables)
        assert fault(await second.http.post("/threads/t/resume", json=answer))[0] == 409
    finally:
        may_end.touch()
    await reading
    assert "lost its claim" in events.output["error"]
    assert (began.read_text(), sql(url, tables)) == ("x", before)


@pytest.mark.parametrize("same_pool", [True, False])
def test_a_claim_waits_for_the_write_in_progress_and_bars_the_next(url, pool, new_pool, same_pool):
    table, old, new = ClaimTable(pool), Replica(), Replica()
    threads = postgres.PostgresThreadStore(pool if same_pool else new_pool(url))
    threads.create_thread("t")

    def write(patch):
        with table.new_fence("t", "old").applied():
            threads.update_metadata("t", patch)

    def waiting():
        return sql(url, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'")[0][
            0
        ]

    with ThreadPoolExecutor() as workers, psycopg.connect(url) as blocker:
        with psycopg.connect(url, autocommit=True) as session:
            session.execute("SELECT pg_advisory_lock(%s)", (old.lock_key,))
            assert table.take("t", "old", old)
            assert not table.take("t", "new", new)
            blocker.execute("SELECT FROM b4tui_threads FOR UPDATE")
            writing = workers.submit(write, {"early": True})
            wait_until(lambda: waiting() == 1)
        wait_until(lambda: table.holder("t") is None)
        with pytest.raises(StoreError, match="lost its claim"):
            write({"unclaimed": True})
        taking = workers.submit(table.take, "t", "new", new)
        wait_until(lambda: waiting() == 2 or taking.done())
        assert not taking.done()
        blocker.commit()
        writing.result()
        assert taking.result()
    with pytest.raises(StoreError, match="lost its claim"):
        write({"late": True})
    assert threads.get_thread("t").metadata == {"early": True}


async def test_a_replica_that_cannot_see_anothers_files_takes_no_run(serve, llm):
    config = CONFIG.replace(', "grantStore": postgres.PostgresGrantStore(pool)', "")
    assert config != CONFIG
    await (await serve("1", config)).send()
    await (await serve("1", config)).send()
    refused = await (await serve("2", config)).http.post("/threads/t/runs/wait", json=say("go"))
    assert "Put these in Postgres too: approvals.grantStore." in fault(refused)[1]


async def test_the_langgraph_store_is_refused_once_a_second_folder_serves(serve, llm):
    source = '''
        from langgraph.prebuilt import ToolRuntime
        def note(runtime: ToolRuntime) -> str:
            """Keep a note."""
            runtime.store.put(("notes",), "a", {})
            return "kept"
    '''
    first = await serve("1", **{"src/app/chat/tools/note.py": source})
    llm.queue(calls(("note", {})))
    assert (await first.send()).outcomes == ["completed"]
    await (await serve("2")).send()
    llm.queue(calls(("note", {})))
    assert "other replicas cannot see" in (await first.send()).results[0]["content"]


async def test_a_file_is_written_only_where_every_replica_finds_it(serve, llm):
    first, second = await serve("1"), await serve("2")
    await second.send()
    write = calls(("writeFile", {"path": "new.txt", "content": "x"}))
    llm.queue(write)
    assert "cannot see this workspace/" in (await first.send()).results[0]["content"]
    assert first.file("new.txt") is None

    shutil.rmtree(second.app.workspace)
    second.app.workspace.symlink_to(first.app.workspace)
    llm.queue(write)
    assert (await first.send()).outcomes == ["completed"]
    assert {path.name for path in second.app.workspace.iterdir()} == {"new.txt", "notes.txt"}


async def test_an_output_is_not_offloaded_where_a_replica_would_miss_it(serve, llm):
    source = "def dump():\n    'Much text.'\n    return 'word ' * 20_000"
    first = await serve("1", **{"src/app/chat/tools/dump.py": source})
    llm.queue(calls(("dump", {})))
    assert "Full output saved to" in (await first.send()).results[0]["content"]
    await (await serve("2")).send()
    llm.queue(calls(("dump", {})))
    told = (await first.send()).results[0]["content"]
    assert ("cannot see this workspace/" in told, "Full output saved to" in told) == (True, False)


async def test_no_rule_is_saved_or_used_that_another_replica_lacks(serve, llm):
    lines = (line for line in CONFIG.splitlines() if not re.search("permissions|approvals", line))
    config = "\n".join(lines)
    first = await serve("1", config)
    await (await serve("2", config)).send()
    llm.queue(calls(("deploy", {"env": "prod"})))
    parked = await first.send()
    refused = await first.http.post("/threads/t/resume", json=answers(parked.prompts, ["always"]))
    assert "set permissions.store" in fault(refused)[1]
    assert (await first.answer(parked, "once")).outcomes == ["completed"]
    assert first.saved_rules == {}

    rules = {".b4/permissions.json": '{"version": 1, "allow": {}, "deny": {"bash": ["rm"]}}'}
    ready = await (await serve("3", config, **rules)).http.get("/readyz")
    assert ready.status_code == 503
    assert "in Postgres too: permissions.store." in ready.json()["checks"]["replica"]["error"]


async def test_a_replica_that_gets_no_notifications_takes_no_run(serve, url, llm):
    with (
        mock.patch.object(ClaimTable, "notify"),  # As behind a pooler in transaction mode.
        mock.patch("b4tui.sdk.postgres.replica_session.ECHO_LIMIT_S", 0.05),
    ):
        runtime = await serve("1")
        refused = await runtime.http.post("/threads/t/runs/wait", json=say("go"))
        assert "pooler in transaction mode" in fault(refused)[1]
        assert (await runtime.http.get("/readyz")).status_code == 503


async def test_a_replica_that_does_not_answer_is_named(serve, url, pool, llm):
    runtime, hung = await serve("1"), Replica()
    await runtime.send()
    with (
        psycopg.connect(url, autocommit=True) as session,
        mock.patch("b4tui.runtime.runs.postgres_registry.ANSWER_LIMIT_S", 0.05),
    ):
        session.execute("SELECT pg_advisory_lock(%s)", (hung.lock_key,))
        assert ClaimTable(pool).take("t", "token", hung)
        for refused in (
            await runtime.http.post("/threads/t/cancel"),
            await runtime.http.get("/threads/t/runs/stream"),
        ):
            assert fault(refused) == (503, "replica_unresponsive")


async def test_users_client_tools_and_forks_work_across_replicas(serve, url, llm):
    agui_keys = {"clientTools": ["/chat"]}
    config = CONFIG + (
        f"config['server'] = {{'agui': {agui_keys!r} | "
        "{'clientToolStore': postgres.PostgresClientToolCallStore(pool)}}"
    )
    first, second = [called_by(await serve(each, config, **auth()), "ada") for each in "12"]
    llm.queue(calls(agui.PANEL_CALL, ("deploy", {"env": "prod"})), Reply("Both done."))
    parked = await agui.run(first, tools=[agui.OPEN_PANEL])
    [interrupt] = parked.outcome["interrupts"]
    assert interrupt["responseSchema"]["enum"] == ["once", "deny"]
    [call] = (c for c in parked.of("TOOL_CALL_START") if c["toolCallName"] == "openPanel")
    result, resume = agui.result(call["toolCallId"]), [agui.resolved(interrupt)]

    stranger = await agui.post(second, result, resume=resume, headers={"x-user": "bob"})
    assert fault(stranger) == (403, "thread_access_denied")
    assert (await agui.run(second, result, resume=resume)).text == "Both done."
    assert (await agui.post(first, result, resume=resume)).status_code == 409
    assert (first.file("deployed"), second.file("deployed")) == (None, "prod\n")
    assert sql(url, "SELECT consumed_by FROM b4tui_grants") == [("ada",)]

    fork = (await first.http.post("/threads/t/fork", json={"turn": 1})).json()["thread_id"]
    for user, status in (("bob", 404), ("ada", 200)):
        state = await called_by(second, user).http.get(f"/threads/{fork}/state")
        assert state.status_code == status
    assert (await second.http.delete("/threads/t")).status_code == 204
    assert sql(url, "SELECT * FROM b4tui_client_tool_calls") == []


def test_of_rival_facts_from_many_processes_one_stays_active(pool):
    rivals, now = 8, "2026-01-01T00:00:00.000Z"
    have_looked, looked = threading.Barrier(rivals), threading.local()

    class Store(postgres.PostgresMemoryStore):
        def find(self, lookup):
            found = super().find(lookup)
            if not hasattr(looked, "once"):
                looked.once = have_looked.wait(30)
            return found

    def learn(number):
        data = {"subject": "acme", "predicate": "terms", "value": number}
        remember(store, proposal("semantic", "n", data, now), ("subject", "predicate"), "auto")

    store = Store(pool)
    # Processes do not share this lock.
    with (
        mock.patch("b4tui.core.memory.agent_tools.remember._ONE_AT_A_TIME", mock.MagicMock()),
        ThreadPoolExecutor(rivals) as workers,
    ):
        list(workers.map(learn, range(rivals)))
    statuses = sorted(record.status for record in store.browse(Browse()).records)
    assert statuses == ["active", *["superseded"] * (rivals - 1)]
