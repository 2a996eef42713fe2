"""The contract of `checkpointer`."""

from __future__ import annotations

import operator
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import START, StateGraph

from b4tui.sdk.testing.shared import AWKWARD, LONE_SURROGATE

Saver = BaseCheckpointSaver[Any]


class _State(TypedDict):
    text: str
    said: Annotated[list[str], operator.add]


class CheckpointerContract:
    def test_an_unknown_thread_has_no_history(self, store: Saver) -> None:
        store.delete_thread("t")
        assert store.get_tuple(_config("t")) is None

    def test_each_thread_goes_on_from_its_own_history(self, store: Saver) -> None:
        assert _say(store, "t", "one", "two") == ["one", "two"]
        assert _say(store, "t2", "other") == ["other"]
        assert _say(store, "t", "three") == ["one", "two", "three"]

    def test_any_text_is_kept(self, store: Saver) -> None:
        _say(store, AWKWARD, AWKWARD)
        values = _latest(store, AWKWARD).checkpoint["channel_values"]
        assert (values["text"], values["said"]) == (AWKWARD, [AWKWARD])

    def test_a_lone_surrogate_spoils_only_itself(self, store: Saver) -> None:
        first, _ = _say(store, "t", f"a{LONE_SURROGATE}z", "next")
        assert (first[0], first[-1]) == ("a", "z")

    def test_a_finished_calls_result_is_kept_ahead_of_its_step(self, store: Saver) -> None:
        _say(store, "t", "one")
        store.put_writes(_latest(store, "t").config, [("said", ["result"])], "task")
        assert _latest(store, "t").pending_writes == [("task", "said", ["result"])]

    def test_a_delete_takes_only_its_thread(self, store: Saver) -> None:
        _say(store, "t", "one")
        _say(store, "t2", "other")
        store.delete_thread("t")
        assert store.get_tuple(_config("t")) is None
        assert (_say(store, "t", "new"), _say(store, "t2", "more")) == (["new"], ["other", "more"])

    def test_prune_keeps_only_the_latest_checkpoint_and_its_writes(self, store: Saver) -> None:
        _say(store, "t", "one")
        _say(store, "t2", "other")
        older, spared = _latest(store, "t").config, _latest(store, "t2").parent_config
        _say(store, "t", "two")
        store.put_writes(_latest(store, "t").config, [("said", ["result"])], "task")
        before = _latest(store, "t")
        try:
            store.prune(["t"], strategy="keep_latest")
        except NotImplementedError:
            pytest.skip("Without prune, the saver keeps every checkpoint.")
        after = _latest(store, "t")
        assert after.checkpoint == before.checkpoint
        assert after.pending_writes == before.pending_writes
        assert store.get_tuple(older) is None
        assert spared is not None
        assert store.get_tuple(spared) is not None
        assert _say(store, "t", "three") == ["one", "two", "three"]


def _config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def _latest(store: Saver, thread_id: str) -> CheckpointTuple:
    latest = store.get_tuple(_config(thread_id))
    assert latest is not None
    return latest


def _say(store: Saver, thread_id: str, *texts: str) -> list[str]:
    """Run a graph once for each text. Returns all that has been said on the thread."""
    builder = StateGraph(_State).add_node("note", lambda state: {"said": [state["text"]]})
    graph = builder.add_edge(START, "note").compile(store)
    for text in texts:
        state = graph.invoke(_State(text=text, said=[]), _config(thread_id), durability="sync")
    return list(state["said"])
