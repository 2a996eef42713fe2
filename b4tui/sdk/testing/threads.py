"""The contract of `threadsStore`."""

from __future__ import annotations

import re

import pytest

from b4tui.core.threads.thread_store import Thread
from b4tui.sdk.stores import ThreadsStore
from b4tui.sdk.testing.shared import AWKWARD, CALLERS, LONE_SURROGATE, all_at_once


class ThreadsStoreContract:
    def test_a_new_thread_is_idle_and_has_an_id_of_its_own(self, store: ThreadsStore) -> None:
        first, second = store.create_thread(), store.create_thread()
        assert first.thread_id != second.thread_id
        assert (first.status, first.metadata, first.updated_at) == ("idle", {}, first.created_at)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", first.created_at)
        assert store.get_thread(first.thread_id) == first

    def test_any_id_and_metadata_come_back(self, store: ThreadsStore) -> None:
        metadata = {AWKWARD: [LONE_SURROGATE, {"n": 1.5, "none": None}]}
        thread = store.create_thread(AWKWARD, metadata)
        assert (thread.thread_id, thread.metadata) == (AWKWARD, metadata)
        assert store.get_thread(AWKWARD) == thread

    def test_a_taken_id_is_refused(self, store: ThreadsStore) -> None:
        thread = store.create_thread("t", {"owner": "first"})
        with pytest.raises(Exception):  # noqa: B017, PT011
            store.create_thread("t", {"owner": "second"})
        assert store.get_thread("t") == thread

    def test_an_unknown_id_is_no_error_and_makes_no_thread(self, store: ThreadsStore) -> None:
        store.update_status("t", "busy")
        store.update_metadata("t", {"a": 1})
        store.delete_thread("t")
        assert (store.get_thread("t"), list(store.list_threads())) == (None, [])

    def test_metadata_merges_one_level_deep(self, store: ThreadsStore) -> None:
        store.create_thread("t", {"kept": 1, "nested": {"a": 1}, "cleared": "x"})
        store.update_metadata("t", {"nested": {"b": 2}, "cleared": None})
        assert _stored(store, "t").metadata == {"kept": 1, "nested": {"b": 2}, "cleared": None}

    def test_parallel_patches_all_count(self, store: ThreadsStore) -> None:
        store.create_thread("t")
        all_at_once(lambda number: store.update_metadata("t", {str(number): number}))
        assert _stored(store, "t").metadata == {str(n): n for n in range(CALLERS)}

    @pytest.mark.parametrize("change", ["status", "metadata"])
    def test_an_update_moves_a_thread_to_the_top(self, store: ThreadsStore, change: str) -> None:
        older, newer = store.create_thread("a"), store.create_thread("b")
        # Many updates can fall within the millisecond in which the other was made.
        for _ in range(10_000):
            if change == "status":
                store.update_status("a", "busy")
            else:
                store.update_metadata("a", {"n": 1})
            if (updated := _stored(store, "a")).updated_at > newer.updated_at:
                break
        expected = ("busy", {}) if change == "status" else ("idle", {"n": 1})
        assert (updated.status, updated.metadata) == expected
        assert updated.created_at == older.created_at
        assert updated.updated_at > newer.updated_at
        assert list(store.list_threads()) == [updated, newer]

    def test_a_delete_takes_only_its_thread(self, store: ThreadsStore) -> None:
        store.create_thread("t")
        other = store.create_thread("t2")
        store.delete_thread("t")
        assert list(store.list_threads()) == [other]


def _stored(store: ThreadsStore, thread_id: str) -> Thread:
    thread = store.get_thread(thread_id)
    assert thread is not None
    return thread
