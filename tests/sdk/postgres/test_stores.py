"""What the Postgres stores promise beyond their contracts."""

import math
import random

import pytest

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.memory.changes import commit
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.review import approve
from b4tui.core.memory.settings import Recall, Settings, Vector
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Search
from b4tui.sdk import postgres
from b4tui.sdk.testing.memory import NAMESPACE, put, record
from b4tui.sdk.testing.shared import NOW
from tests.support.postgres import PASSWORD, sql
from tests.support.waiting import wait_until

WORDS = ["acme", "net", "30", "null", "Straße", "été", "СЧЁТ", "請求書", "送付", "a\0b", "x"]
ODD_VECTORS = [[0, 0, 0], [1, 2], [math.nan, 1, 1], [math.inf, 1, 1], [1, 1, 1], [1, 1, 1], []]


def pgvector_calls(url):
    """A session's counts are published when it ends."""
    calls = "SELECT sum(calls) FROM pg_stat_user_functions WHERE funcname = 'cosine_distance'"
    return sql(url, calls)[0][0]


@pytest.mark.parametrize("extension", ["created", "in another schema", "not allowed"])
def test_recall_has_the_scores_of_sqlite(pgvector, new_pool, url, tmp_path, extension):
    as_admin = url
    if extension == "in another schema":
        sql(url, 'CREATE SCHEMA "Odd %s"; CREATE EXTENSION vector SCHEMA "Odd %s"')
    if extension == "not allowed":
        sql(url, f"CREATE USER plain PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA public TO plain")
        url = url.replace("admin:", "plain:")
    else:
        url += "&options=-ctrack_functions%3Dall"
    settings = Settings(recall=Recall(candidate_pool=12), vector=Vector(vector_k=5))
    pool, dice = new_pool(url), random.Random(0)
    ours = postgres.PostgresMemoryStore(pool, settings)
    theirs = SqliteMemoryStore(App(tmp_path), settings)

    def text(words):
        return " ".join(dice.sample(WORDS, words))

    vectors = [*ODD_VECTORS, *([dice.uniform(-1, 1) for _ in range(3)] for _ in range(40))]
    for number, vector in enumerate(vectors):
        fields = {"data": {"a": text(1), "b": [{"c": text(1)}]}, "tags": (text(1),)}
        age_s, confidence = dice.randrange(5) * 1e5, dice.random()
        made = record(
            f"{'aB_'[number % 3]}{number}", text(2), age_s, confidence=confidence, **fields
        )
        for store in (ours, theirs):
            store.put(made, Embedding.of(vector, "model"))
    for vector in [None] * 10 + vectors[:20]:
        embedding = None if vector is None else Embedding.of(vector, "model")
        tags = tuple(dice.sample(WORDS[:7], dice.choice([0, 0, 3])))
        search = Search(NAMESPACE, text(2), tags=tags, limit=99, now=NOW, embedding=embedding)
        assert ours.explain(search) == theirs.explain(search) != [], search

    pool.close()
    if extension == "not allowed":
        assert sql(as_admin, "SELECT 1 FROM pg_extension WHERE extname = 'vector'") == []
    else:
        assert wait_until(lambda: pgvector_calls(as_admin))


def test_an_approval_that_fails_halfway_changes_nothing(pool, url):
    store = postgres.PostgresMemoryStore(pool)
    old, new = put(
        store,
        record("old", data={"subject": "acme", "terms": 30}),
        record("new", data={"subject": "acme", "terms": 60}, status="candidate"),
    )
    sql(url, "ALTER TABLE b4tui_memories ADD CHECK (status <> 'superseded')")
    with pytest.raises(StoreError, match="violates check constraint"):
        commit(store, lambda draft: approve(draft, ["new"], lambda _: ["subject"], NOW))
    assert (store.get("old"), store.get("new")) == (old, new)


def test_saved_rules_join_the_given_ones_in_interactive_mode_only(pool):
    given = {"allow": {"bash": ["ls"]}, "deny": {"bash": ["rm -rf"]}}
    postgres.PostgresPermissionStore(pool).add_allow("bash", "rm")
    for mode, decisions in {
        "interactive": ["allow", "deny"],
        "non-interactive": ["unknown", "deny"],
        "bypass": ["allow", "allow"],
    }.items():
        store = postgres.PostgresPermissionStore(pool, mode=mode, **given)
        assert [store.match("bash", line) for line in ("ls; rm x", "ls; rm -rf x")] == decisions
