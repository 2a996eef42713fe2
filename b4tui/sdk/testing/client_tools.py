"""The contract of `server.agui.clientToolStore`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pytest

from b4tui.sdk.stores import AnswerOutcome, ClientResult, ClientToolCallStore, ToolCallRecord
from b4tui.sdk.testing.shared import AWKWARD, CALLERS, NOW, all_at_once, at


class ClientToolCallStoreContract:
    def test_a_record_comes_back_whole(self, store: ClientToolCallStore) -> None:
        record = _issue(store, "a", thread_id=AWKWARD, expires_at=at(9), parent_tool_call_id="p")
        assert store.get(AWKWARD, "a") == record
        assert (store.get(AWKWARD, "other"), store.get("other", "a")) == (None, None)

    def test_a_second_record_for_one_call_changes_nothing(self, store: ClientToolCallStore) -> None:
        first = _issue(store, "a")
        _issue(store, "a", run_id="another")
        assert list(store.list_for_thread("t")) == [first]

    def test_records_are_listed_oldest_first(self, store: ClientToolCallStore) -> None:
        later, earlier = _issue(store, "a", issued_at=at(2)), _issue(store, "b", expires_at=NOW)
        server = _issue(store, "c", issued_at=at(1), kind="server")
        _issue(store, "a", thread_id="t2")
        assert list(store.list_for_thread("t")) == [earlier, server, later]
        assert list(store.list_outstanding("t")) == [earlier, later]

    @pytest.mark.parametrize(
        "result", [AWKWARD, "", '{"a":1}', [{"type": "text", "text": AWKWARD}]]
    )
    def test_a_call_keeps_its_first_result(
        self, store: ClientToolCallStore, result: ClientResult
    ) -> None:
        answered = replace(_issue(store, "a"), answered_at=at(1), result=result)
        other = _issue(store, "a", thread_id="t2")
        first = store.answer(thread_id="t", tool_call_id="a", result=result, at=at(1))
        assert first == ("answered", answered)
        assert _answer(store, "a") == ("already_answered", answered)
        assert (list(store.list_outstanding("t")), store.get("t2", "a")) == ([], other)

    def test_of_parallel_results_one_wins(self, store: ClientToolCallStore) -> None:
        _issue(store, "a")
        outcomes = all_at_once(lambda _: _answer(store, "a")[0])
        assert sorted(outcomes) == ["already_answered"] * (CALLERS - 1) + ["answered"]

    def test_only_an_open_client_call_takes_a_result(self, store: ClientToolCallStore) -> None:
        voided, server = _issue(store, "voided"), _issue(store, "server", kind="server")
        store.void_outstanding(thread_id="t", at=at(1))
        assert _answer(store, "voided") == ("voided", replace(voided, voided_at=at(1)))
        assert _answer(store, "server") == _answer(store, "unknown") == ("missing", None)
        assert store.get("t", "server") == server

    def test_voiding_takes_the_named_open_calls_or_all(self, store: ClientToolCallStore) -> None:
        for name in "abc":
            _issue(store, name)
        other = _issue(store, "b", thread_id="t2")
        _answer(store, "a")
        assert store.void_outstanding(thread_id="t", tool_call_ids=[], at=at(1)) == 0
        assert store.void_outstanding(thread_id="t", tool_call_ids=["a", "b"], at=at(2)) == 1
        assert store.void_outstanding(thread_id="t", at=at(3)) == 1
        assert [record.voided_at for record in store.list_for_thread("t")] == [None, at(2), at(3)]
        assert store.get("t2", "b") == other

    def test_only_a_server_call_settles_and_only_once(self, store: ClientToolCallStore) -> None:
        server, client = _issue(store, "a", kind="server"), _issue(store, "b")
        outcomes = [
            store.settle(thread_id="t", tool_call_id=name, at=at(second))
            for second, name in enumerate("aabc")
        ]
        assert outcomes == ["settled", "already_settled", "missing", "missing"]
        assert list(store.list_for_thread("t")) == [replace(server, settled_at=NOW), client]

    def test_deleting_a_thread_takes_its_records_alone(self, store: ClientToolCallStore) -> None:
        store.delete_thread("t")
        _issue(store, "a")
        _issue(store, "b", kind="server")
        other = _issue(store, "a", thread_id="t2")
        store.delete_thread("t")
        assert (list(store.list_for_thread("t")), store.get("t2", "a")) == ([], other)

    def test_prune_takes_only_what_ended_before_the_time(self, store: ClientToolCallStore) -> None:
        for age, time in (("old", at(1)), ("recent", at(2))):
            _issue(store, f"{age} expired", expires_at=time)
            _issue(store, f"{age} answered", expires_at=NOW)
            store.answer(thread_id="t", tool_call_id=f"{age} answered", result="", at=time)
            _issue(store, f"{age} voided", expires_at=NOW)
            store.void_outstanding(thread_id="t", tool_call_ids=[f"{age} voided"], at=time)
            _issue(store, f"{age} settled", kind="server")
            store.settle(thread_id="t", tool_call_id=f"{age} settled", at=time)
        _issue(store, "open")
        _issue(store, "running", kind="server")
        assert store.prune(before=at(2)) == 4
        left = {record.tool_call_id.split()[0] for record in store.list_for_thread("t")}
        assert left == {"recent", "open", "running"}


def _issue(store: ClientToolCallStore, name: str, **changes: Any) -> ToolCallRecord:
    record = ToolCallRecord("t", name, f"client-{name}", "open", "run", "/chat#agent", NOW)
    store.issue(record := replace(record, **changes))
    return record


def _answer(store: ClientToolCallStore, name: str) -> tuple[AnswerOutcome, ToolCallRecord | None]:
    return store.answer(thread_id="t", tool_call_id=name, result="late", at=at(5))
