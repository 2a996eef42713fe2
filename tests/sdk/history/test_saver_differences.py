"""The same random calls on a built-in saver and on LangGraph's, which must read back the same."""

import random
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from b4tui.core.errors import StoreError
from b4tui.sdk.history.file_saver import FileSaver
from tests.sdk.history.test_linear_saver import RELEASED, latest, put, random_value, saver, store  # noqa: F401

CHANNELS = ("a", "b", "__error__", "__interrupt__", "__resume__")


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def edit_in_place(dice, state):
    note, messages = state["note"], state["messages"]
    key = dice.choice([*note])
    match dice.randrange(6):
        case 0:
            note[key] = note.pop(key)
        case 1:
            note[key] = dice.choice([1, True, 1.0])
        case 2:
            messages.append(AIMessage("m" * dice.randrange(900), id=str(dice.random())))
        case 3 if messages:
            dice.choice(messages).content += "!"
        case 4 if messages:
            del messages[dice.randrange(len(messages))]
        case _:
            state["other"] = random_value(dice, 1)


def test_random_calls_read_back_as_from_langgraphs_saver(store):  # noqa: F811
    dice, ours, places = random.Random(0), [store.saver(), store.saver()], {}
    state = {"note": {"x": 1, "y": 1}, "messages": []}
    with SqliteSaver.from_conn_string(":memory:") as theirs:
        for step in range(120):
            thread, namespace = dice.choice("tttu"), dice.choice(["", "", "", "inner"])
            root = {"configurable": {"thread_id": thread, "checkpoint_ns": namespace}}
            known = places.setdefault(thread, {}).setdefault(namespace, [root])
            config, both = dice.choice(known[-3:]), (ours[dice.random() < 0.1], theirs)
            edit_in_place(dice, state)
            if (roll := dice.random()) < 0.02:
                for each in both:
                    each.delete_thread(thread)
                del places[thread]
            elif roll < 0.3 and config is not root and len(known) > 3:
                writes, task = [(dice.choice(CHANNELS), state["note"])], dice.choice("pq")
                for each in both:
                    each.put_writes(config, writes, task)
            else:
                checkpoint = empty_checkpoint() | {"channel_values": state}
                stored = [each.put(config, checkpoint, {"step": step}, {}) for each in both]
                known.append(stored[0])
        for thread in "tu":
            whole = {"configurable": {"thread_id": thread}}
            # `==` would take 1 for True, and pass over the order of a dict's keys.
            read, wanted = ([*map(repr, each.list(whole))] for each in both)
            for got, expected in zip(read, wanted, strict=True):
                assert got.split(", ") == expected.split(", ")


def test_a_message_that_changes_as_it_is_stored_is_stored_again(saver):  # noqa: F811
    """`add_messages` gives a message its id while a worker stores the write that brought it."""
    message = AIMessage("hello")

    class Overtaken(JsonPlusSerializer):
        def dumps_typed(self, value):
            dumped = super().dumps_typed(value)
            if value is message:
                message.id = "given"
            return dumped

    saver.serde = Overtaken()
    saver.put_writes(put(saver), [("messages", [message])], "task")
    put(saver, messages=[message])
    assert latest(saver)["messages"][0].id == "given"


def test_a_released_file_opens_on_a_disk_with_no_room_to_compact_it(tmp_path):
    path = shutil.copy(RELEASED / "sqlite/checkpoints.py.sqlite", tmp_path / "history")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE other_threads AS SELECT zeroblob(3000000)")
    with full_disk():
        opened = FileSaver(path)
    with closing(opened):
        assert opened.get_tuple({"configurable": {"thread_id": "tool"}})


def test_a_write_that_a_full_disk_refused_leaves_the_thread_whole(saver):  # noqa: F811
    messages = [AIMessage("first", id="1")]
    config = put(saver, messages=messages)
    longer = [*messages, AIMessage("x" * 2_000_000, id="2")]
    with full_disk(), pytest.raises(StoreError, match="free disk space"):
        put(saver, config, messages=longer)
    assert latest(saver) == {"messages": messages}
    put(saver, config, messages=longer)
    assert latest(saver) == {"messages": longer}
