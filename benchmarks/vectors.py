"""Recall by meaning on pgvector, against an exact search of the same table.

Most of this group's time goes to building the index. B4TUI_VECTORS sets another size; below
20,000, no namespace is large enough to get an index.
"""

from __future__ import annotations

import os
import random
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import mean, median

from b4tui.core.clock import now_iso
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.store import Search
from b4tui.sdk.postgres import PostgresMemoryStore, create_pool
from benchmarks.table import Figure
from tests.support.postgres import Server, sql

SIZE = int(os.environ.get("B4TUI_VECTORS", 200_000))
DIMENSIONS = 64
TOPICS = 1_000
QUERIES = 15
# Of every 1,000 records, 700 are in `large`, 40 in `narrow`, 10 in `small` and 1 in `tiny`.
# Those of `narrow` are on a few topics of their own, so most queries are far from all of them.
# A record has 12 words. The first word of the vocabulary is in over half of the records.
_FILL = f"""
CREATE TEMP TABLE topics AS SELECT topic, ARRAY(
    SELECT random_normal() + 0 * topic FROM generate_series(1, {DIMENSIONS})
) AS centre FROM generate_series(0, {TOPICS - 1}) topic;
INSERT INTO b4tui_memories
SELECT 'm' || n, 'semantic', namespace, array_to_string(words, ' '), '{{}}',
    '{{"type":"tool","id":"remember"}}', 1, '[]',
    CASE WHEN n / 1000 % 10 = 0 THEN 'superseded' ELSE 'active' END, NULL, at, at, NULL, NULL,
    ARRAY(SELECT part + 0.7 * random_normal() FROM unnest(centre) part), 'topics',
    words, 'tool', '{{}}', '', true
FROM (
    SELECT n, namespace, floor(random() * CASE namespace WHEN 'narrow' THEN 40 ELSE {TOPICS} END)
        AS topic,
        to_char(date '2026-01-01' + n * interval '1 min', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"') AS at,
        ARRAY(
            SELECT DISTINCT 'w' || floor(power(20000, random() + 0 * n)) FROM generate_series(1, 12)
        ) AS words
    FROM generate_series(1, {SIZE}) n, LATERAL (SELECT CASE
        WHEN n % 1000 < 700 THEN 'large' WHEN n % 1000 < 740 THEN 'narrow'
        WHEN n % 1000 < 750 THEN 'small' WHEN n % 1000 < 751 THEN 'tiny'
        ELSE 'other' || n % 50 END AS namespace) placed
) made JOIN topics USING (topic) ORDER BY n
"""
_EXACT = """SELECT id FROM b4tui_memories WHERE namespace = %s AND status = %s
    ORDER BY embedding::vector <=> %s::real[]::vector LIMIT 10"""
_BUILT = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(%s) AND indisvalid"
CASES = {
    "70% of them": ("large", "active", "w500 w2000 w9000"),
    "its superseded ones": ("large", "superseded", "w500 w2000 w9000"),
    "4%, far from the query": ("narrow", "active", "w500 w2000 w9000"),
    "1%": ("small", "active", "w500 w2000 w9000"),
    "0.1%": ("tiny", "active", "w500 w2000 w9000"),
    "70%, with a word that half of them have": ("large", "active", "w1 w2000 w9000"),
}


def figures() -> Iterator[Figure]:
    if not shutil.which("initdb"):
        return
    with Server.running() as server:
        url = server.new_database()
        with closing(create_pool(url)) as pool:
            yield from _measure(url, PostgresMemoryStore(pool))


def _measure(url: str, store: PostgresMemoryStore) -> Iterator[Figure]:
    store.stats()
    sql(url, f"SELECT setseed(0); {_FILL}")
    sql(url, "VACUUM ANALYZE b4tui_memories")
    chance = random.Random(0)
    known = sql(url, "SELECT embedding FROM b4tui_memories ORDER BY md5(id) LIMIT %s", QUERIES)
    queries = [[part + chance.gauss(0, 0.7) for part in vector] for (vector,) in known]

    def recall(case: tuple[str, str, str], vector: list[float]) -> tuple[float, set[str]]:
        """A whole recall's time, and the ten that it takes for the nearest."""
        namespace, status, words = case
        embedding, began = Embedding.of(vector, "topics"), time.perf_counter()
        search = Search(
            namespace, words, status=status, limit=1000, now=now_iso(), embedding=embedding
        )
        found = store.explain(search)
        took = (time.perf_counter() - began) * 1000
        return took, {s.record.id for s in found if s.vector_rank and s.vector_rank <= 10}

    began = time.perf_counter()
    unindexed, _ = recall(CASES["70% of them"], queries[0])
    yield Figure(
        f"{SIZE:,} memories of {DIMENSIONS} dimensions, with no index yet", unindexed, "ms"
    )
    while not sql(url, _BUILT, f"b4tui_memories_hnsw_{DIMENSIONS}"):
        if time.perf_counter() - began > 900:
            raise TimeoutError("The index was not built.")
        time.sleep(0.5)
    yield Figure("Building the indexes, in the background", time.perf_counter() - began, "s")
    shares = []
    for name, case in CASES.items():
        times, found = zip(*(recall(case, vector) for vector in queries), strict=True)
        yield Figure(f"Recall by meaning in {name}", median(times), "ms", most=50)
        exact = ({id for (id,) in sql(url, _EXACT, *case[:2], vector)} for vector in queries)
        shares.append(mean(len(a & b) / len(b) for a, b in zip(found, exact, strict=True)))
    yield Figure(
        "Found of the exact top ten, in the worst of those", 100 * min(shares), "%", least=95
    )
