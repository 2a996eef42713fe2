"""The contract of `approvals.grantStore`."""

from __future__ import annotations

from dataclasses import replace

import pytest

from b4tui.core.approvals.grants import ConsumeOutcome, Grant, hash_token
from b4tui.sdk.stores import GrantStore
from b4tui.sdk.testing.shared import AWKWARD, CALLERS, NOW, all_at_once, at


class GrantStoreContract:
    def test_a_grant_comes_back_whole(self, store: GrantStore) -> None:
        grant = Grant(AWKWARD, "i", "tools:1", hash_token("x"), NOW, at(60))
        store.issue(grant)
        assert store.get(AWKWARD, "i") == grant
        assert (store.get(AWKWARD, "other"), store.get("other", "i")) == (None, None)

    def test_a_second_grant_for_one_prompt_is_refused(self, store: GrantStore) -> None:
        grant = _issue(store, "i")
        with pytest.raises(Exception):  # noqa: B017, PT011
            store.issue(replace(grant, token_hash=hash_token("another")))
        assert store.get("t", "i") == grant

    def test_a_threads_grants_are_listed_oldest_first(self, store: GrantStore) -> None:
        later, earlier = _issue(store, "a", issued_at=at(1)), _issue(store, "b")
        _issue(store, "a", thread_id="t2")
        assert list(store.list_for_thread("t")) == [earlier, later]

    def test_a_grant_keeps_its_first_answer(self, store: GrantStore) -> None:
        grant, other = _issue(store, "i"), _issue(store, "i", thread_id="t2")
        spent = replace(grant, consumed_at=at(1), consumed_decision="deny", consumed_by="ann")
        first = store.consume(thread_id="t", interrupt_id="i", decision="deny", at=at(1), by="ann")
        assert first == ("consumed", spent)
        assert _consume(store, "i") == ("already_consumed", spent)
        assert (store.get("t", "i"), store.get("t2", "i")) == (spent, other)

    def test_of_parallel_answers_one_wins(self, store: GrantStore) -> None:
        _issue(store, "i")
        outcomes = all_at_once(lambda _: _consume(store, "i")[0])
        assert sorted(outcomes) == ["already_consumed"] * (CALLERS - 1) + ["consumed"]

    def test_a_voided_or_missing_grant_takes_no_answer(self, store: GrantStore) -> None:
        grant = _issue(store, "i")
        store.void_outstanding(thread_id="t", keep_interrupt_ids=(), at=at(1))
        assert _consume(store, "i") == ("voided", replace(grant, voided_at=at(1)))
        assert _consume(store, "other") == ("missing", None)

    def test_voiding_spares_what_waits_and_other_threads(self, store: GrantStore) -> None:
        for number, name in enumerate(("waiting", "passed", "spent")):
            _issue(store, name, issued_at=at(number))
        other = _issue(store, "passed", thread_id="t2")
        _consume(store, "spent")
        assert store.void_outstanding(thread_id="t", keep_interrupt_ids={"waiting"}, at=at(5)) == 2
        assert store.void_outstanding(thread_id="t", keep_interrupt_ids={"waiting"}, at=at(6)) == 0
        assert [grant.voided_at for grant in store.list_for_thread("t")] == [None, at(5), at(5)]
        assert store.get("t2", "passed") == other

    def test_prune_takes_only_what_was_voided_before_the_time(self, store: GrantStore) -> None:
        for name, time in (("old", at(1)), ("recent", at(2))):
            _issue(store, name)
            store.void_outstanding(thread_id="t", keep_interrupt_ids=(), at=time)
        store.issue(Grant("t", "expired", "", hash_token("x"), NOW, NOW))
        _issue(store, "spent")
        _consume(store, "spent")
        assert store.prune(before=at(2)) == 1
        left = {grant.interrupt_id for grant in store.list_for_thread("t")}
        assert left == {"recent", "expired", "spent"}


def _issue(store: GrantStore, name: str, thread_id: str = "t", issued_at: str = NOW) -> Grant:
    grant = Grant(thread_id, name, "", hash_token(name), issued_at)
    store.issue(grant)
    return grant


def _consume(store: GrantStore, name: str) -> tuple[ConsumeOutcome, Grant | None]:
    return store.consume(thread_id="t", interrupt_id=name, decision="once", at=NOW)
