"""Recall by meaning through pgvector's index, which a large table gets in the background."""

import random

import psycopg
import pytest

from b4tui.core.memory.records import Embedding
from b4tui.core.memory.settings import Settings
from b4tui.core.memory.store import Search
from b4tui.sdk.postgres import PostgresMemoryStore, memory
from b4tui.sdk.postgres.memory_indexes import Pgvector
from tests.support.memory import fact
from tests.support.postgres import sql
from tests.support.waiting import wait_until

SETTINGS = Settings.from_json({"vector": {"vectorK": 10}})
INDEX = "b4tui_memories_hnsw_8"
VALID = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND indisvalid"
COPY = """INSERT INTO b4tui_memories SELECT 'm' || n, kind,
    CASE WHEN n %% 200 = 0 THEN 'small' WHEN n %% 10 = 1 THEN 'narrow' ELSE 'large' END,
    content, data, source, confidence, tags, CASE WHEN n %% 7 = 0 THEN 'superseded' ELSE status END,
    supersedes, created_at, updated_at, effective_at, expires_at,
    ARRAY(SELECT (random() - 0.5) * 1e6 + 0 * n FROM generate_series(1, 8)), 'e',
    tokens, source_type, tag_list, folded_text, true
FROM b4tui_memories, generate_series(1, %s) n"""


@pytest.fixture
def store(pgvector, url, pool, monkeypatch):
    """1,200 records, with a vector of another length and one of zeros among them."""
    monkeypatch.setattr(memory, "MAX_COMPARED", 50)
    store = PostgresMemoryStore(pool, SETTINGS)
    store.put(fact("a", "1", "active", namespace="large"), Embedding.of([1, 2], "e"))
    sql(url, "SELECT setseed(0);" + COPY % 1200)
    store.put(fact("b", "1", "active", namespace="large"), Embedding.of([0] * 8, "e"))
    return store


def nearest(store, namespace, status="active", seed=0):
    chance = random.Random(seed)
    query = Embedding.of([chance.random() - 0.5 for _ in range(8)], "e")
    found = store.explain(Search(namespace, "absent", status=status, limit=10, embedding=query))
    return [(scored.record.id, scored.similarity) for scored in found]


def test_the_index_finds_what_comparing_every_record_does(store, url, monkeypatch):
    scopes = [("large", "active"), ("large", "superseded"), ("narrow", "active")]
    searches = [(*scope, seed) for scope in scopes for seed in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(memory, "MAX_COMPARED", 5000)
        exact, small = [nearest(store, *search) for search in searches], nearest(store, "small")
    assert not sql(url, VALID, INDEX)
    assert nearest(store, "large") == exact[0]
    wait_until(lambda: sql(url, VALID, INDEX))
    assert (nearest(store, "small"), len(small)) == (small, 6)
    monkeypatch.delattr(Pgvector, "nearest")
    assert [nearest(store, *search) for search in searches] == exact
    for vector in ([1e9] * 8, [0] * 8, [1, 2, 3]):
        store.put(fact(str(vector), "2", "active", namespace="large"), Embedding.of(vector, "e"))


def test_only_a_large_search_by_meaning_estimates_and_only_a_common_word(store, url, monkeypatch):
    monkeypatch.setattr(memory, "MIN_SAMPLED", 20)
    tokens = "CASE WHEN id < 'm12' THEN '{rare}' WHEN id < 'm8' THEN '{common}' ELSE '{}' END"
    sql(url, f"UPDATE b4tui_memories SET tokens = ({tokens})::text[]")
    counted, counts = [], memory.PostgresCorpus.counts

    def noting(corpus, terms):
        counted.append(counts(corpus, terms))
        return counted[-1]

    def count(embedding):
        store.search(Search("large", "rare common", embedding=embedding))
        return counted.pop()[1]

    monkeypatch.setattr(memory.PostgresCorpus, "counts", noting)
    exact, meaning = count(None), Embedding.of([1] * 8, "e")
    assert count(meaning) == exact  # There is no sample yet.
    wait_until(lambda: sql(url, VALID, INDEX))
    estimate = count(meaning)
    assert (count(None), estimate["rare"]) == (exact, exact["rare"])
    assert 0 < abs(estimate["common"] / exact["common"] - 1) < 0.3


def test_a_build_that_was_cut_short_is_done_again(store, url):
    with pytest.raises(psycopg.errors.UniqueViolation):
        sql(url, f"CREATE UNIQUE INDEX CONCURRENTLY {INDEX} ON b4tui_memories (kind)")
    nearest(store, "large")
    wait_until(lambda: sql(url, VALID, INDEX))


def test_a_user_who_may_not_index_still_finds_the_nearest(store, server, url, new_pool, caplog):
    sql(url, "CREATE EXTENSION vector; CREATE ROLE recaller LOGIN PASSWORD 'p'")
    sql(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO recaller")
    [(database,)] = sql(url, "SELECT current_database()")
    limited = PostgresMemoryStore(new_pool(server.url(database, "recaller", "p")), SETTINGS)
    assert len(nearest(limited, "large")) == 10
    wait_until(lambda: "Cannot index b4tui_memories" in caplog.text)
