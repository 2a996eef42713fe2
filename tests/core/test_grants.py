from concurrent.futures import ThreadPoolExecutor

import pytest

from b4tui.core.app.folder import App
from b4tui.core.approvals.grants import Grant, SqliteGrantStore, hash_token, new_token
from b4tui.core.errors import StoreError

EARLY, NOON, LATE = (f"2026-01-02T{hour}:00:00.000Z" for hour in ("06", "12", "18"))


@pytest.fixture
def store(tmp_path):
    App(tmp_path).make_state_dirs()
    return SqliteGrantStore(App(tmp_path))


def issue(store, name, thread="t", **fields):
    store.issue(Grant(thread, name, "", hash_token(name), EARLY, **fields))


def consume(store, name):
    return store.consume(thread_id="t", interrupt_id=name, decision="once", at=NOON)[0]


def test_tokens_and_hashes_have_b4s_form():
    assert (new_token()[:5], len(new_token())) == ("b4ag_", 48)
    assert hash_token("b4ag_" + "A" * 43) == (
        "2c78871467daef3507bd7572c20ec92d64a65b8539c6297255bcc600a1fbb86b"
    )


def test_an_unused_ledger_has_no_file(store, tmp_path):
    assert store.void_outstanding(thread_id="t", keep_interrupt_ids=[], at=NOON) == 0
    assert (store.prune(before=LATE), store.count(), store.list_recent()) == (0, 0, [])
    assert list(tmp_path.rglob("*.sqlite")) == []


def test_a_grant_is_issued_once_and_consumed_once(store):
    issue(store, "a")
    with pytest.raises(StoreError):
        issue(store, "a")
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: consume(store, "a"), range(8)))
    assert sorted(outcomes) == ["already_consumed"] * 7 + ["consumed"]
    assert consume(store, "b") == "missing"


def test_only_grants_that_a_thread_has_passed_are_voided_and_pruned(store):
    for name in ("answered", "superseded", "consumed", "outstanding"):
        issue(store, name)
    issue(store, "expired", thread="other", expires_at=NOON)
    consume(store, "answered")
    consume(store, "consumed")

    keep = ["consumed", "outstanding"]
    assert store.void_outstanding(thread_id="t", keep_interrupt_ids=keep, at=NOON) == 2

    assert [g.state(NOON) for g in store.list_recent()] == [
        g.interrupt_id for g in store.list_recent()
    ]
    assert consume(store, "superseded") == "voided"
    assert (store.prune(before=NOON), store.count_prunable(before=LATE)) == (0, 2)
    assert (store.prune(before=LATE), store.count()) == (2, 3)
    assert [grant.interrupt_id for grant in store.list_for_thread("t")] == keep
