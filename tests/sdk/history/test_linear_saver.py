"""The built-in savers, held to LangGraph's own for what they return, and to a bound on space."""

import asyncio
import operator
import random
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from b4tui.core.errors import StoreError
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.sdk import postgres
from b4tui.sdk.history import linear_saver
from b4tui.sdk.history.file_saver import FileSaver
from tests.support import long_run
from tests.support.apps import write_app
from tests.support.postgres import sql
from tests.support.runtime import Runtime

RELEASED = Path(__file__).parents[2] / "released/version_1"
THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


class Store:
    """A database of either kind, with any number of savers on it."""

    def __init__(self, stack, path, url):
        self.stack, self.path, self.url = stack, path, url

    def saver(self):
        if self.url is None:
            return self.stack.enter_context(closing(FileSaver(self.path)))
        pool = self.stack.enter_context(closing(postgres.create_pool(self.url)))
        return postgres.PostgresCheckpointer(pool)

    def langgraphs_saver(self):
        kind = PostgresSaver if self.url else SqliteSaver
        return kind.from_conn_string(self.url or str(self.path))

    def sql(self, statement):
        if self.url:
            return sql(self.url, statement)
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement).fetchall()

    def part_bytes(self):
        return self.sql("SELECT sum(length(body)) FROM b4tui_parts")[0][0]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with ExitStack() as stack:
        yield Store(stack, tmp_path / "history", url)


@pytest.fixture
def saver(tmp_path):
    with closing(FileSaver(tmp_path / "history")) as saver:
        yield saver


def put(saver, config=THREAD, **values):
    return saver.put(config, empty_checkpoint() | {"channel_values": values}, {}, {})


def latest(saver):
    return saver.get_tuple(THREAD).checkpoint["channel_values"]


def extend(held, batches):
    return [*held, *(item for batch in batches for item in batch)]


class State(TypedDict):
    said: Annotated[list, operator.add]
    log: Annotated[list, DeltaChannel(extend)]
    asked: Any


def branching_graph(saver):
    """Parallel sends, a subgraph that interrupts twice, and a channel kept as its writes."""
    inner = StateGraph(State).add_node("ask", lambda _: {"asked": [interrupt(1), interrupt(2)]})
    graph = StateGraph(State)
    graph.add_node("work", lambda job: {"said": [job["text"]], "log": [job["text"][:1]]})
    graph.add_node("inner", inner.add_edge(START, "ask").compile())
    graph.add_conditional_edges(START, lambda _: [Send("work", {"text": c * 900}) for c in "abc"])
    return graph.add_edge("work", "inner").compile(saver)


def test_a_graph_sees_the_same_history_as_on_langgraphs_saver(store):
    def story(saver):
        graph, thread = branching_graph(saver), {"configurable": {"thread_id": "t"}}
        outputs = [graph.invoke({"said": ["hi"]}, thread)["said"]]
        outputs += [graph.get_state(thread, subgraphs=True).tasks[0].state.next]
        outputs += [graph.invoke(Command(resume=word), thread).get("asked") for word in "xy"]
        steps = [*graph.get_state_history(thread)]
        graph.invoke(None, graph.update_state(steps[1].config, {"said": ["edit"]}, "work"))
        lists = ({}, {"limit": 2}, {"filter": {"source": "loop"}, "limit": 2})
        return outputs, [
            [(s.values, s.next, s.metadata["step"]) for s in graph.get_state_history(thread, **how)]
            for how in (*lists, {"before": steps[1].config})
        ]

    assert story(store.saver()) == story(InMemorySaver())


def random_value(dice, depth=0):
    members = range(dice.choice([0, 1, 3, 40 if depth == 0 else 2]))
    return dice.choice(
        [
            lambda: dice.choice([None, True, 0, -1.5, b"\0" * dice.randrange(4000), {1: "a"}]),
            lambda: "é\0" * dice.randrange(2000),
            lambda: AIMessage("m" * dice.randrange(900), id=str(dice.random())),
            lambda: [random_value(dice, depth + 1) for _ in members],
            lambda: {f"k{n}": random_value(dice, depth + 1) for n in members},
            lambda: Send("node", random_value(dice, depth + 1)),
        ][: 6 if depth < 3 else 3]
    )()


def test_every_step_of_random_edits_reads_back_as_it_was_written(saver):
    dice, items, written, config = random.Random(17), [], [], THREAD
    for _ in range(60):
        start = dice.randrange(len(items) + 1)
        items[start : start + dice.choice([0, 0, 2])] = [random_value(dice), *"same" * 3]
        values = {"items": list(items), "other": random_value(dice)}
        written.append((config := put(saver, config, **values), values))
    for config, values in written:
        assert saver.get_tuple(config).checkpoint["channel_values"] == values


def test_a_value_that_is_changed_in_place_is_stored_again(saver):
    message, note = AIMessage("draft", id="1"), {"tags": ["a"]}
    put(saver, messages=[message], note=note)
    message.additional_kwargs["seen"] = True
    note["tags"].append("b")
    put(saver, messages=[message], note=note)
    assert latest(saver) == {"messages": [message], "note": {"tags": ["a", "b"]}}


def test_a_turn_serializes_only_its_own_messages(saver):
    class Counting(JsonPlusSerializer):
        texts = []  # noqa: RUF012

        def dumps_typed(self, value):
            self.texts += [value.text] if hasattr(value, "text") else []
            return super().dumps_typed(value)

    saver.serde = Counting()
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [AIMessage("ok")]})
    graph = builder.add_edge(START, "reply").compile(saver)
    for number in range(5):
        saver.serde.texts = []
        graph.invoke({"messages": [HumanMessage(f"m{number}")]}, THREAD, durability="sync")
        assert set(saver.serde.texts) == {f"m{number}", "ok"}
        assert len(saver.serde.texts) <= 4


class Growing(TypedDict):
    text: Annotated[str, operator.add]
    files: Annotated[dict, operator.or_]
    window: Annotated[list, lambda held, new: (held + new)[-60:]]


def test_text_dicts_windows_and_sent_states_grow_by_what_a_step_adds(saver, tmp_path):
    dice, steps, size = random.Random(1), 120, 2000

    def add(state):
        page = partial(dice.randbytes, size // 2)
        name = str(len(state["files"]))
        return {"text": page().hex(), "files": {name: page().hex()}, "window": [page().hex()]}

    graph = StateGraph(Growing).add_node(add).add_edge(START, "add")
    graph.add_conditional_edges("add", lambda s: Send("add", s) if len(s["files"]) < steps else END)
    graph.compile(saver).invoke({"files": {}}, THREAD | {"recursion_limit": 999}, durability="sync")
    assert Store(None, tmp_path / "history", None).part_bytes() < 2.5 * (3 * size * steps)


async def test_a_long_run_takes_a_few_times_its_size_and_a_delete_gives_it_back(store, tmp_path):
    files = long_run.FILES | (long_run.on_postgres(store.url) if store.url else {})
    app = write_app(tmp_path / "app", files)
    stored = (
        partial(long_run.table_bytes, store.url) if store.url else partial(long_run.file_bytes, app)
    )
    sizes = await long_run.read_often(app, 60, stored, 0.2)
    assert sizes.peak - sizes.empty < 5 * sizes.thread
    assert sizes.peak + sizes.records < 10 * sizes.thread
    assert sizes.deleted - sizes.empty < sizes.thread / (1 if store.url else 10)


async def test_an_agent_keeps_the_end_of_each_run(store, tmp_path):
    files = long_run.FILES | (long_run.on_postgres(store.url) if store.url else {})
    app = write_app(tmp_path / "app", files)
    store.path = app.state_dir / "checkpoints.py.sqlite"
    async with Runtime.serving(app) as runtime:
        for _ in range(3):
            await runtime.send("1")
    saver = store.saver()
    kept = [len(found.checkpoint["channel_values"]["messages"]) for found in saver.list(THREAD)]
    assert (kept, store.sql("SELECT count(*) FROM b4tui_writes")) == ([8, 6, 4], [(0,)])


def test_a_thread_that_another_process_deleted_is_stored_whole_again(store):
    ours, theirs, messages = store.saver(), store.saver(), [AIMessage("a" * 999, id="1")]
    put(ours, messages=messages)
    theirs.delete_thread("t")
    put(ours, messages=messages)
    assert latest(theirs) == {"messages": messages}


def test_a_missing_part_is_an_error_and_not_a_shorter_history(store):
    put(saver := store.saver(), messages=[AIMessage("a" * 999)])
    store.sql("DELETE FROM b4tui_parts")
    with pytest.raises(StoreError, match="delete the thread"):
        latest(saver)


def test_a_released_thread_moves_whole_or_not_at_all(store, monkeypatch):
    if store.url:
        store.sql((RELEASED / "postgres.sql").read_text())
    else:
        shutil.copy(RELEASED / "sqlite/checkpoints.py.sqlite", store.path)
    tool = {"configurable": {"thread_id": "tool", "checkpoint_ns": ""}}
    with store.langgraphs_saver() as old:
        for task in "ba":  # As a run that was killed leaves them.
            old.put_writes(
                old.get_tuple(tool).config, [("x", task), ("y", 1)], task, str(-ord(task))
            )
        before = old.get_tuple(tool)
    saver = store.saver()

    with monkeypatch.context() as broken:
        broken.setattr(linear_saver, "_store_writes", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            saver.get_tuple(tool)
    assert store.sql("SELECT count(*) FROM b4tui_checkpoints") == [(0,)]

    assert saver.get_tuple(tool) == before
    saver.delete_thread("subagent")
    assert store.sql("SELECT thread_id FROM checkpoints WHERE thread_id NOT LIKE 't-%'") == []


def test_a_released_file_gives_back_its_free_pages_and_a_newer_one_is_refused(tmp_path):
    store = Store(
        None, shutil.copy(RELEASED / "sqlite/checkpoints.py.sqlite", tmp_path / "h"), None
    )
    store.sql("CREATE TABLE junk AS SELECT zeroblob(5000000)")
    store.sql("DROP TABLE junk")
    FileSaver(store.path).close()
    assert store.path.stat().st_size < 200_000
    store.sql("INSERT INTO schema_version VALUES (2)")
    with pytest.raises(StoreError, match="Upgrade b4tui"):
        FileSaver(store.path)


async def test_a_slow_write_holds_up_only_its_own_thread_and_outlives_a_cancel(saver):
    entered, release = threading.Event(), threading.Event()

    class Slow(JsonPlusSerializer):
        def dumps_typed(self, value):
            if value == "slow":
                entered.set()
                assert release.wait(10)
            return super().dumps_typed(value)

    def step(config, text):
        checkpoint = empty_checkpoint() | {"channel_values": {"text": text}}
        return asyncio.create_task(checkpoints.aput(config, checkpoint, {}, {}))

    saver.serde = Slow()
    with ThreadPoolExecutor(4) as pool:
        checkpoints = Checkpoints(saver, pool)
        writes = [step(THREAD, "slow"), step(THREAD, "queued")]
        await asyncio.to_thread(entered.wait)
        for write in writes:
            write.cancel()
        read = asyncio.create_task(checkpoints.aget_tuple(THREAD))
        await step({"configurable": {"thread_id": "other"}}, "quick")
        assert not read.done()
        release.set()
        assert (await read).checkpoint["channel_values"] == {"text": "queued"}
    assert len([*saver.list(THREAD)]) == 2
