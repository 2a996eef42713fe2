"""Approving, editing and undoing."""

import shutil
import sqlite3
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.console.memory.memory_service import OutdatedError
from b4tui.console.memory.record_form import fields_of, outdated_values, read_form
from b4tui.console.memory.record_sources import CustomOrigin
from b4tui.console.memory.views.review_queue import in_review_order
from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.agent_tools.remember import remember
from b4tui.core.memory.changes import Lookup
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.reflection_progress import watermark
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Browse, MemoryStore, Search
from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import MASK
from tests.support.memory import (
    KEYS,
    NOW,
    STOCK,
    SUPPORT,
    active,
    dump,
    fact,
    insight,
    put,
    record,
    service_of,
    sql,
)
from tests.support.recordings import ROOT, needs_recordings


def undo(memory_service):
    plan = memory_service.plan_undo()
    assert not plan.warnings
    memory_service.undo(plan)


def edited(old, **fields):
    return read_form(old, fields_of(old) | fields, now_iso())


class OnlyB4sMethods:
    def __init__(self, store):
        for name in (name for name in vars(MemoryStore) if not name.startswith("_")):
            setattr(self, name, getattr(store, name))


_SEEDS = st.lists(
    st.tuples(
        st.sampled_from(["a", "b", None]),
        st.sampled_from(["1", "2", "日本"]),
        st.sampled_from(["candidate", "candidate", "active", "superseded"]),
        st.sampled_from(["semantic", "semantic", "semantic", "reflection", "episodic"]),
        st.sampled_from([None, None, NOW]),
    ),
    min_size=3,
    max_size=9,
)
_ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["approve", "approve", "reject", "forget", "edit", "add", "prune"]),
        st.lists(st.integers(0, 8), min_size=1, max_size=3),
    ),
    min_size=2,
    max_size=6,
)


def act(memory_service, verb, picks):
    store = memory_service.origin.store
    pool = (
        memory_service.candidates()
        if verb in ("approve", "reject")
        else store.browse(Browse()).records
    )
    chosen = list({r.id: r for r in (pool[n % len(pool)] for n in picks if pool)}.values())
    ids = [each.id for each in chosen]
    if verb == "approve" and ids:
        approve_as_foretold(memory_service, chosen)
    elif verb in ("reject", "forget") and ids:
        getattr(memory_service, verb)(ids)
    elif verb == "edit" and ids:
        data = fact("ab"[picks[0] % 2], str(picks[-1] % 3)).data
        memory_service.edit(
            chosen[0], replace(chosen[0], data=data, content="edited", updated_at=now_iso())
        )
    elif verb == "add":
        memory_service.add(fact("a", str(picks[0] % 3), updated_at=now_iso()))
    elif verb == "prune":
        memory_service.prune(memory_service.due(cap=picks[0] % 2))


def approve_as_foretold(memory_service, chosen):
    """The prediction is compared with what happened to the store, not with what was reported."""
    store, ids = memory_service.origin.store, [each.id for each in chosen]
    foretold = {a.candidate.id: a.effect for a in memory_service.preview(ids)}
    if len(ids) == 1:
        assert foretold == memory_service.effects(chosen)
    statuses = {r.id: r.status for r in store.browse(Browse()).records}
    for id, (action, other) in foretold.items():
        statuses |= {id: "active"} | ({other.id: "superseded"} if action == "superseded" else {})
        if action == "deduped":
            del statuses[id]
    memory_service.approve(ids, {each.id: (each, foretold[each.id]) for each in chosen})
    assert {r.id: r.status for r in store.browse(Browse()).records} == statuses
    for id, (action, other) in foretold.items():
        assert action != "superseded" or other.id in store.get(id).supersedes


@settings(max_examples=50)
@given(_SEEDS, _ACTIONS, st.sampled_from([False, False, True]))
def test_effects_are_as_foretold_and_as_many_undos_restore_the_store(seeds, actions, custom):
    with tempfile.TemporaryDirectory() as folder:
        app = App(Path(folder))
        file = SqliteMemoryStore(app)
        for n, (subject, value, status, kind, expiry) in enumerate(seeds):
            seed = fact(subject, value, status, id=f"m{n}", kind=kind, expires_at=expiry)
            seed = replace(
                seed,
                data=seed.data | {"coveredUntil": value} if kind == "reflection" else seed.data,
            )
            file.put(seed, None if custom else Embedding.of([n, 0.1], "model"))
        memory_service = service_of(app, CustomOrigin(OnlyB4sMethods(file)) if custom else None)
        states = [dump(app)]
        for verb, picks in actions:
            act(memory_service, verb, picks)
            if dump(app) != states[-1]:
                states.append(dump(app))
        for state in reversed(states[:-1]):
            undo(service_of(app, memory_service.origin))
            assert dump(app) == state
        assert memory_service.change_log.entries() == []


def test_new_duplicate_and_replacement_by_the_routes_own_keys(memory_service, store):
    def stock(sku, count, **fields):
        return record(
            {"sku": sku, "count": count}, namespace=STOCK, content=f"{sku} {count}", **fields
        )

    old, same, _ = put(
        store,
        stock(1, 5, status="active"),
        stock(2, 5, status="active", id="seeded"),
        stock(4, 5, status="active", id="stale", expires_at=NOW),
    )
    waiting = put(store, stock(1, 6), stock(2, 5), stock(3, 5), stock(4, 5))
    assert [effect.outline for effect in memory_service.effects(waiting).values()] == [
        ("superseded", old.id),
        ("deduped", same.id),
        ("activated", None),
        ("superseded", "stale"),
    ]


def test_rivals_stand_together_and_the_newest_wins_a_batch(memory_service, store):
    first, other, last = put(store, fact("a", "1"), fact("b", "1"), fact("a", "2"))
    queue = in_review_order(memory_service.candidates(), memory_service.definitions.keys)
    assert [(w.record, w.rivals) for w in queue] == [(first, [last]), (last, [first]), (other, [])]
    memory_service.approve([last.id, first.id])
    assert active(store) == [last.content]


def test_nothing_is_done_to_what_has_changed_since_it_was_shown(app, memory_service, store):
    [candidate] = put(store, fact("a", "2"))
    shown = {candidate.id: (candidate, memory_service.effects([candidate])[candidate.id])}
    put(store, fact("a", "1", "active"))
    with pytest.raises(OutdatedError):
        memory_service.approve([candidate.id], shown)
    store.update(candidate.id, {"content": "something else"})
    before = dump(app)
    with pytest.raises(OutdatedError):
        memory_service.reject([candidate.id], shown)
    with pytest.raises(B4Error, match="while you were editing"):
        memory_service.edit(candidate, edited(candidate, content="mine"))
    assert (dump(app), memory_service.change_log.entries()) == (before, [])


def test_an_undo_names_the_later_change_that_it_would_overwrite(memory_service, store):
    [first] = put(store, fact("a", "1"))
    memory_service.approve([first.id])
    remember(store, fact("a", "2"), KEYS, "auto")
    assert f"{first.id} has been changed since" in memory_service.plan_undo().warning


def test_an_undo_names_the_later_fact_that_it_would_contradict(memory_service, store):
    [first] = put(store, fact("a", "1", "active"))
    memory_service.forget([first.id])
    put(store, fact("a", "2", "active", updated_at="2999-01-01T00:00:00.000Z"))
    assert "which came later: a terms: 2" in memory_service.plan_undo().warning


def test_rejecting_the_last_insight_keeps_the_watermark(app, memory_service, store):
    one, two = put(store, insight("one"), insight("two"))
    memory_service.reject([one.id])
    assert store.stats()["total"] == 1
    before = dump(app)
    memory_service.reject([two.id])
    [marker] = store.find(Lookup(SUPPORT, "reflection"))
    assert (watermark([marker]), marker.status) == (NOW, "superseded")
    undo(memory_service)
    assert dump(app) == before


def test_an_edited_fact_survives_the_agents_repeating_the_old_one(memory_service, store):
    old = fact("a", "net-30", "active")
    store.put(old, Embedding.of([1], "m"))
    new = edited(old, data='{"subject": "a", "predicate": "terms", "value": "net-60"}')
    assert outdated_values(old, new) == ["net-30"]
    saved = memory_service.edit(old, replace(new, content="sixty days"))
    assert (saved.supersedes, store.get(old.id).status) == ((old.id,), "superseded")
    assert store.rows([saved.id])[saved.id].embedding is None
    store.put(fact("a", "net-30"))
    assert store.search(Search(SUPPORT, "sixty")) == [saved]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"data": '{"subject": "a", "predicate": "b", "value": 5}'}, "value: 5 is not of type"),
        ({"data": '{"subject": "a"}'}, "'predicate' is a required property"),
        ({"data": '{\n"subject": }'}, r"data: not JSON: .*line 2"),
        ({"data": "[]"}, "data must be a JSON object"),
        ({"confidence": "nan"}, "confidence must be a number from 0 to 1"),
        ({"expires": "soon"}, "expires: give an ISO time"),
        ({"content": " "}, "content is empty"),
    ],
)
def test_a_bad_edit_names_its_fault(memory_service, store, fields, complaint):
    [old] = put(store, fact("a", "1"))
    with pytest.raises(B4Error, match=complaint):
        memory_service.edit(old, edited(old, **fields))


def test_a_mask_is_never_saved_in_place_of_a_secret():
    SECRETS.add(["hunter2hunter2"])
    old = fact("a", "hunter2hunter2")
    shown = fields_of(old)
    assert "hunter2" not in str(shown)
    assert read_form(old, shown | {"tags": "x"}, NOW).content == old.content
    with pytest.raises(B4Error, match="hides a secret"):
        read_form(old, shown | {"content": f"b {MASK}"}, NOW)


def test_a_damaged_record_is_listed_and_can_be_forgotten(app, memory_service, store):
    good, bad = put(store, fact("a", "1"), fact("b", "1"))
    sql(app, "UPDATE memories SET data = '{', tags = 'x' WHERE id = ?", bad.id)
    before = dump(app)
    assert [*memory_service.effects(memory_service.candidates())] == [good.id, bad.id]
    memory_service.forget([bad.id])
    undo(memory_service)
    assert dump(app) == before


def test_reviewing_beside_a_writing_runtime_locks_neither_out(app, memory_service, store):
    waiting, failures = put(store, *(fact(f"s{n}", "1") for n in range(20))), []

    def run():
        try:
            for n in range(60):
                remember(SqliteMemoryStore(app), fact(f"s{n % 20}", f"v{n}"), KEYS, "auto")
        except B4Error as error:
            failures.append(error)

    runtime = threading.Thread(target=run)
    runtime.start()
    for candidate in waiting:
        memory_service.approve([candidate.id])
    runtime.join()
    assert (failures, store.stats()["total"], store.list_candidates()) == ([], 80, [])


def test_no_lock_is_held_while_a_change_is_worked_out(app, memory_service, store):
    """B4 waits for no lock, and neither does this writer."""
    [candidate] = put(store, fact("a", "1"))
    written = []

    def keys(_):
        with sqlite3.connect(store.database.path, timeout=0) as b4:
            written.append(b4.execute("UPDATE schema_version SET version = version").rowcount)
        return KEYS

    memory_service.definitions.keys = keys
    memory_service.approve([candidate.id])
    assert written
    assert active(store) == [candidate.content]


@needs_recordings
def test_a_review_of_b4s_own_file_keeps_its_schema_and_undoes_exactly(app, memory_service, store):
    app.make_state_dirs()
    shutil.copyfile(ROOT / "state/memory.sqlite", store.database.path)
    before = dump(app)
    for row in store.rows([r.id for r in store.browse(Browse()).records]).values():
        assert type(row).of(row.record) == row
    approvals = memory_service.approve([candidate.id for candidate in memory_service.candidates()])
    assert [approval.effect.action for approval in approvals] == ["activated", "superseded"]
    assert store.search(Search(approvals[1].record.namespace, "小松菜")) == [approvals[1].record]
    assert all(dump(app)[table] == before[table] for table in ("schema_version", "sqlite_master"))
    undo(memory_service)
    assert dump(app) == before
