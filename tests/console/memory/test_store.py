import threading
from dataclasses import replace

import pytest

from b4tui.core.memory.agent_tools.remember import Question, refusal, remember
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.changes import ConflictError, Draft
from b4tui.core.memory.lifecycle.episodes import record_episode
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.store import Browse, NotFoundError, Search
from tests.support.memory import KEYS, NOW, SUPPORT, active, dump, fact, put, record, sql


def found(store, query, **options):
    return [r.content for r in store.search(Search(SUPPORT, query, **options))]


def test_reading_creates_nothing(app, store):
    assert (store.get("x"), store.list_candidates(), store.stats()["total"]) == (None, [], 0)
    assert found(store, "anything") == []
    assert not app.state_dir.exists()


def test_b4s_methods(app, store):
    old, new, other = put(
        store, fact("a", "1", "active"), fact("a", "2"), fact("b", "3", namespace="Workspace=x")
    )
    store.put(new, Embedding.of([1, 2], "m"))
    assert store.list_candidates() == [other, new]
    assert store.list_candidates("workspace=") == [new]
    store.update(new.id, {"content": "zebra", "status": "active"})
    store.supersede(old.id, new.id)
    store.supersede(old.id, new.id)
    assert store.get(new.id) == replace(new, content="zebra", status="active", supersedes=(old.id,))
    assert store.rows([new.id])[new.id].embedded.vector == (1, 2)
    assert found(store, "zebra") == ["zebra"]
    assert store.stats(SUPPORT)["byStatus"] == {"active": 1, "superseded": 1}
    assert store.browse(Browse(limit=1, offset=1)) == ([store.get(new.id)], 3)
    store.delete(new.id)
    assert sql(app, "SELECT 1 FROM memory_tokens WHERE memory_id = ?", new.id) == []
    with pytest.raises(NotFoundError):
        store.update(new.id, {})


@pytest.mark.parametrize(
    "meanwhile",
    [
        "UPDATE memories SET confidence = 0.5",
        "DELETE FROM memories",
        "INSERT INTO memory_tokens SELECT id, 'late' FROM memories",
    ],
)
def test_a_change_is_refused_whole_if_a_row_moved_under_it(app, store, meanwhile):
    [old] = put(store, fact("a", "1", "active"))
    draft = Draft(store)
    draft.put(new := fact("a", "2", "active"))
    draft.supersede(old.id, new.id)
    sql(app, meanwhile)
    before = dump(app)
    with pytest.raises(ConflictError):
        store.apply(draft.change)
    assert dump(app) == before


def test_b4s_keyword_score(store):
    week_ago = times.shift(NOW, -7 * times.DAY_MS)
    put(store, fact("rare", "x", "active", confidence=0.8, updated_at=week_ago))
    put(store, *(fact(f"n{n}", "common" if n < 5 else "y", "active") for n in range(9)))
    scores = store.explain(Search(SUPPORT, "rare common", now=NOW))
    assert (scores[0].score, scores[0].matched) == (pytest.approx(0.737272108585616), ("rare",))
    assert len(scores) == 6


def test_hybrid_scores(store):
    for name, vector, model in [
        ("apple", [0, 1], "m"),
        ("pear", [1, 0], "m"),
        ("fig", [1, 0], "x"),
    ]:
        store.put(fact(name, "x", "active", updated_at=NOW), Embedding.of(vector, model))
    apple, pear = store.explain(Search(SUPPORT, "apple", embedding=Embedding.of([2, 0], "m")))
    assert (apple.keyword_rank, apple.vector_rank, pear.keyword_rank, pear.similarity) == (
        1,
        2,
        None,
        1,
    )
    assert apple.score == pytest.approx((1 / 61 + 1 / 62) * 1.4)
    assert pear.score == pytest.approx(1.4 / 61)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("請求書は月末に送付", "請求書の送付"),
        ("Счёт отправлен", "СЧЁТ"),
        ("فاتورة شهرية", "فاتورة"),
        ("ชำระเงินแล้ว", "ชำระ"),
        ("été", "ÉTÉ"),
    ],
)
def test_any_script_is_found(store, text, query):
    wanted, _ = put(store, fact("a", text, "active"), fact("b", "другое", "active"))
    assert found(store, query) == [wanted.content]


def test_recall_sees_only_live_records_and_applies_tags_before_its_limit(store):
    tagged, *_ = put(
        store,
        fact("a", "x", "active", tags=("vip",)),
        fact("b", "x", "active"),
        fact("c", "x", tags=("vip",)),
        fact("d", "x", "active", tags=("vip",), expires_at=NOW),
        fact("e", "x", "active", tags=("vip",), namespace=f"{SUPPORT}2"),
    )
    for query in ("", "terms"):
        assert found(store, query, tags=("vip",), limit=1, now=NOW) == [tagged.content]


def test_repeating_a_fact_neither_demotes_it_nor_overwrites_its_history(store):
    first, second = fact("a", "1"), fact("a", "2")
    assert remember(store, first, KEYS, "auto") == f"Stored memory {first.id}."
    assert remember(store, second, KEYS, "auto") == f"Superseded {first.id} with {second.id}."
    assert "already approved" in remember(store, fact("a", "2"), KEYS, "candidate")
    for _ in range(2):
        assert remember(store, fact("a", "1"), KEYS, "candidate").endswith("(pending approval).")
    assert store.stats()["byStatus"] == {"active": 1, "candidate": 1, "superseded": 1}
    assert store.get(first.id).status == "superseded"
    assert (
        remember(store, fact("a", "2", content="two"), KEYS, "auto")
        == f"Updated memory {second.id}."
    )
    assert active(store) == ["two"]


def test_ask_writes_nothing_until_that_very_fact_may_be_replaced(app, store):
    [old] = put(store, fact("a", "1", "active"))
    before, new = dump(app), fact("a", "2")
    question = remember(store, new, KEYS, "ask", may_replace="another")
    assert isinstance(question, Question)
    assert (question.detail["identity"], question.detail["oldId"]) == ("a / terms", old.id)
    assert refusal(question.detail).startswith(f'Kept existing memory {old.id} ("a terms: 1");')
    assert dump(app) == before
    remember(store, new, KEYS, "ask", may_replace=old.id)
    assert active(store) == [new.content]


@pytest.mark.parametrize("shared", [{}, {"subject": "a"}, {"subject": "a", "predicate": None}])
def test_a_fact_without_its_identity_keys_supersedes_nothing(store, shared):
    for note in "xyx":
        remember(store, record(shared | {"note": note}, content=note), KEYS, "auto")
    assert active(store) == ["x", "y"]


def test_parallel_writes_leave_one_fact_active(store):
    writers = [
        threading.Thread(target=remember, args=(store, fact("a", str(n)), KEYS, "auto"))
        for n in range(8)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert store.stats()["byStatus"] == {"active": 1, "superseded": 7}


def test_the_cap_spares_other_namespaces_candidates_and_summaries(store):
    def run(name, **fields):
        return record(
            {"derivedFrom": fields.pop("of", [])},
            "episodic",
            content=name,
            **{"status": "active"} | fields,
        )

    put(store, run("sibling", namespace=f"{SUPPORT}2"), run("waiting", status="candidate"))
    put(store, run("summary", of=["x"]), run("oldest"), run("expired", expires_at=NOW), run("kept"))
    record_episode(store, run("newest"), cap=2)
    assert active(store) == ["kept", "newest", "sibling", "summary"]
    assert len(store.list_candidates()) == 1
    assert store.prune(NOW, f"{SUPPORT}2", cap=0) == (0, 1)
