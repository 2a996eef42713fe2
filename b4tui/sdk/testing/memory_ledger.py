"""The further contract of a memory store that makes each change in one transaction."""

from __future__ import annotations

from typing import Protocol

import pytest

from b4tui.core.memory.changes import Change, ConflictError, Draft, Lookup, TransactionalStore
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.rows import Row
from b4tui.core.memory.store import MemoryStore
from b4tui.sdk.testing.memory import NAMESPACE, MemoryStoreContract, put, record
from b4tui.sdk.testing.shared import AWKWARD, all_at_once


class _Store(MemoryStore, TransactionalStore, Protocol): ...


class LedgerContract(MemoryStoreContract):
    """For a store that also has `rows`, `find` and `apply`."""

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
