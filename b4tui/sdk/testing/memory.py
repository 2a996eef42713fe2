"""The contracts of `memory.store`: of any store, and of a transactional one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

import pytest

from b4tui.core.memory.changes import (
    Change,
    ConflictError,
    Draft,
    Lookup,
    TransactionalStore,
    commit,
)
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.review import approve
from b4tui.core.memory.rows import Row
from b4tui.core.memory.store import Browse, MemoryStore, Search
from b4tui.sdk.testing.shared import AWKWARD, CALLERS, LONE_SURROGATE, NOW, all_at_once, at

NAMESPACE = "workspace=app|route=/a_b"
DAY_S = 86_400


def record(id: str, content: str = "", age_s: float = 0, **fields: Any) -> Record:
    """An active fact, unless `fields` say otherwise."""
    time, source = at(-age_s), Source("tool", "remember")
    made = Record(id, "semantic", NAMESPACE, content, {}, source, 1, (), "active", time, time)
    return replace(made, **fields)


def put(store: MemoryStore, *records: Record) -> tuple[Record, ...]:
    for each in records:
        store.put(each)
    return records


class MemoryStoreContract:
    def test_a_record_comes_back_whole_until_it_is_deleted(self, store: MemoryStore) -> None:
        data = {"z": [1.5, None, {"deep": AWKWARD}], "a": LONE_SURROGATE}
        full = record("m", AWKWARD, data=data, tags=(AWKWARD,), confidence=0.1, supersedes=("x",))
        [full] = put(store, replace(full, effective_at=at(1), expires_at=at(2)))
        found = store.get("m")
        assert found == full
        assert list(found.data) == ["z", "a"], "the order of keys decides what is a duplicate"
        store.delete("m")
        store.delete("m")
        assert store.get("m") is None

    def test_awkward_text_is_stored_and_searched(self, store: MemoryStore) -> None:
        text = f"{AWKWARD} {LONE_SURROGATE} needle {''.join(str(n**2) for n in range(2000))}"
        put(store, record("m", text, namespace=AWKWARD))
        assert [found.id for found in store.search(Search(AWKWARD, text))] == ["m"]

    def test_put_replaces_a_record_and_what_it_is_found_by(self, store: MemoryStore) -> None:
        store.put(record("m", "apple", tags=("red",)), Embedding.of([1, 0], "model"))
        [new] = put(store, record("m", "pear"))
        assert (store.get("m"), _found(store, "pear")) == (new, ["m"])
        assert _found(store, "apple red", embedding=Embedding.of([1, 0], "model")) == []

    def test_update_changes_only_what_it_is_given(self, store: MemoryStore) -> None:
        store.put(old := record("m", "apple", 5), Embedding.of([1, 0], "model"))
        store.update("m", {"content": "pear"})
        assert store.get("m") == replace(old, content="pear")
        assert (_found(store, "apple"), _found(store, "pear")) == ([], ["m"])
        assert _found(store, "fig", embedding=Embedding.of([1, 0], "model")) == ["m"]
        with pytest.raises(Exception):  # noqa: B017, PT011
            store.update("unknown", {"content": "fig"})

    def test_supersede_links_the_new_record_once(self, store: MemoryStore) -> None:
        old, new = put(store, record("old"), record("new"))
        store.supersede("old", "new")
        store.supersede("old", "new")
        assert store.get("old") == replace(old, status="superseded")
        assert store.get("new") == replace(new, supersedes=("old",))

    def test_parallel_puts_all_count(self, store: MemoryStore) -> None:
        all_at_once(lambda number: store.put(record(f"m{number}")))
        assert store.stats()["total"] == CALLERS

    def test_candidates_come_newest_first_by_an_exact_prefix(self, store: MemoryStore) -> None:
        older, newer, *_ = put(
            store,
            record("a", age_s=1, status="candidate"),
            record("b", status="candidate", namespace=f"{NAMESPACE}c"),
            record("active"),
            record("wildcard", status="candidate", namespace=NAMESPACE.replace("_", "-")),
            record("case", status="candidate", namespace=NAMESPACE.upper()),
        )
        assert store.list_candidates(NAMESPACE) == [newer, older]
        assert len(store.list_candidates()) == 4

    def test_browse_filters_and_pages(self, store: MemoryStore) -> None:
        put(
            store,
            record("a", age_s=1, namespace="other", expires_at=NOW),
            record("B", age_s=1, status="candidate", source=Source("human", "ann")),
            record("c", kind="episodic", effective_at=at(-9)),
        )
        for query, ids, total in [
            (Browse(), "cBa", 3),
            (Browse(limit=1, offset=1), "B", 3),
            (Browse(offset=3), "", 3),
            (Browse(NAMESPACE), "cB", 2),
            (Browse(status="candidate"), "B", 1),
            (Browse(kind="episodic"), "c", 1),
            (Browse(source_type="human"), "B", 1),
            (Browse(since=at(-1)), "Ba", 2),
            (Browse(until=at(-1)), "c", 1),
            (Browse(now=NOW), "cB", 2),
        ]:
            page = store.browse(query)
            assert ("".join(r.id for r in page.records), page.total) == (ids, total), query

    def test_stats_count_under_a_prefix(self, store: MemoryStore) -> None:
        put(store, record("a"), record("b", status="candidate"), record("c", namespace="other"))
        assert store.stats(NAMESPACE) == {
            "total": 2,
            "byStatus": {"active": 1, "candidate": 1},
            "byKind": {"semantic": 2},
            "byNamespace": {NAMESPACE: 2},
            "bySourceType": {"tool": 2},
        }

    @pytest.mark.parametrize("query", ["", "apple"])
    def test_search_sees_one_namespaces_live_records(self, store: MemoryStore, query: str) -> None:
        put(
            store,
            record("newer", "apple"),
            record("older", "apple", 9, tags=("vip",), kind="episodic"),
            record("waiting", "apple", status="candidate"),
            record("expired", "apple", expires_at=NOW),
            record("sibling", "apple", namespace=f"{NAMESPACE}c"),
        )
        assert _found(store, query) == ["newer", "older"]
        assert _found(store, query, limit=1) == _found(store, query, since=at(-8)) == ["newer"]
        assert _found(store, query, kind="episodic") == _found(store, query, until=NOW) == ["older"]
        assert _found(store, query, tags=("other", "vip"), limit=1) == ["older"]
        assert _found(store, query, status="candidate") == ["waiting"]

    def test_a_rare_word_outranks_a_common_one_and_recency(self, store: MemoryStore) -> None:
        put(store, record("rare", age_s=7 * DAY_S, data={"name": "Zebra"}), record("none", "x"))
        put(store, *(record(f"common{n}", age_s=n, tags=("horse",)) for n in range(4)))
        assert _found(store, "ZEBRA horse") == ["rare", *(f"common{n}" for n in range(4))]

    @pytest.mark.parametrize(
        ("text", "query"),
        [
            ("請求書は月末に送付", "請求書の送付"),
            ("Счёт отправлен", "СЧЁТ"),
            ("فاتورة شهرية", "فاتورة"),
            ("ชำระเงินแล้ว", "ชำระ"),
            ("e\u0301te\u0301", "ÉTÉ"),
        ],
    )
    def test_any_script_is_found(self, store: MemoryStore, text: str, query: str) -> None:
        put(store, record("a", text), record("b", tags=(text,)), record("c", data={"note": text}))
        put(store, record("other", "другое"))
        assert _found(store, query) == ["a", "b", "c"]

    def test_hybrid_search_adds_the_same_embedders_neighbours(self, store: MemoryStore) -> None:
        store.put(record("word", "apple"), Embedding.of([0, 1], "model"))
        store.put(record("near", "pear"), Embedding.of([1, 0.1], "model"))
        store.put(record("far", "brick"), Embedding.of([-1, 0], "model"))
        store.put(record("foreign", "fig"), Embedding.of([1, 0], "other"))
        found = _found(store, "apple", embedding=Embedding.of([2, 0], "model"))
        assert (found, _found(store, "apple")) == (["word", "near", "far"], ["word"])

    def test_prune_takes_the_expired_and_the_oldest_episodes(self, store: MemoryStore) -> None:
        put(store, *(record(f"run{n}", age_s=n, kind="episodic") for n in range(3)))
        put(store, record("fact", age_s=9), record("expired", expires_at=NOW))
        put(store, record("elsewhere", namespace="other", expires_at=NOW))
        assert store.prune(NOW, NAMESPACE, cap=1) == (1, 2)
        assert {r.id for r in store.browse(Browse()).records} == {"run0", "fact", "elsewhere"}
        assert store.prune(NOW) == (1, 0)

    @pytest.mark.parametrize("subject", ["acme", 'café "50%"\\'])
    def test_an_approval_replaces_the_rival_fact(self, store: MemoryStore, subject: str) -> None:
        put(store, record("old", data={"subject": subject, "terms": 30}))
        put(store, record("other", data={"subject": "zenith", "terms": 30}))
        put(store, record("new", data={"subject": subject, "terms": 60}, status="candidate"))
        commit(
            transactional(store), lambda draft: approve(draft, ["new"], lambda _: ["subject"], NOW)
        )
        assert _found(store, "") == ["new", "other"]
        assert _found(store, "", status="superseded") == ["old"]


def _found(store: MemoryStore, query: str, **options: Any) -> list[str]:
    return [found.id for found in store.search(Search(NAMESPACE, query, now=NOW, **options))]


class _Store(MemoryStore, TransactionalStore, Protocol): ...


class LedgerContract(MemoryStoreContract):
    """The contract of a store that is also a `TransactionalStore`."""

    def test_a_change_turned_round_restores_every_byte(self, store: _Store) -> None:
        fact, embedding = record("old", AWKWARD), Embedding.of([0.1, -1e-40, 3e38], "model")
        store.put(fact, embedding)
        draft = Draft(store)
        draft.delete("old")
        draft.put(record("new"))
        store.apply(draft.change)
        assert list(store.rows(["old", "new"])) == ["new"]
        store.apply(Change(draft.change.after, draft.change.before))
        assert store.rows(["old", "new"]) == {"old": Row.of(fact, embedding)}

    @pytest.mark.parametrize("meanwhile", ["old", "new", "relied on"])
    def test_a_change_is_refused_whole_if_a_row_moved(self, store: _Store, meanwhile: str) -> None:
        _, witness = put(store, record("old"), record("relied on"))
        draft = Draft(store)
        draft.rely_on(witness)
        draft.put(record("new"))
        draft.supersede("old", "new")
        store.put(record(meanwhile, "another writer's"))
        before = store.rows(draft.change.before)
        with pytest.raises(ConflictError):
            store.apply(draft.change)
        assert store.rows(draft.change.before) == before

    def test_of_parallel_changes_to_one_row_one_is_made(self, store: _Store) -> None:
        def made(number: int) -> bool:
            try:
                store.apply(Change({"m": None}, {"m": Row.of(record("m", str(number)))}))
            except ConflictError:
                return False
            return True

        outcomes = all_at_once(made)
        assert outcomes.count(True) == 1
        assert store.get("m") == record("m", str(outcomes.index(True)))

    def test_find_keeps_to_one_namespace_kind_and_status(self, store: _Store) -> None:
        wanted, *_ = put(
            store,
            record("wanted"),
            record("sibling", namespace=f"{NAMESPACE}c"),
            record("episode", kind="episodic"),
            record("waiting", status="candidate"),
        )
        assert store.find(Lookup(NAMESPACE, "semantic", "active")) == [wanted]
