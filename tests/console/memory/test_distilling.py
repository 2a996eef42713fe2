"""`memory consolidate` and `reflect`, with a real bridge and a scripted model."""

import json

import pytest

from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.lifecycle.distill import consolidations
from b4tui.core.memory.settings import Consolidate
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Browse
from tests.support.memory import dump, put, record
from tests.support.model_server import Reply
from tests.support.terminal import run

MONDAY = "2025-01-06T08:00:00.000Z"


def episodes(count, week=0):
    start = times.shift(MONDAY, week * 7 * times.DAY_MS)
    return [
        record(
            {"n": n},
            "episodic",
            content=f"week {week} run {n}",
            status="active",
            effective_at=times.shift(start, n),
        )
        for n in range(count)
    ]


@pytest.fixture
def store(chat_app):
    return SqliteMemoryStore(chat_app)


def test_batches_are_whole_weeks_cut_to_size_oldest_first():
    records = [*episodes(7, week=1), *episodes(4, week=2), *episodes(5)]
    batches = consolidations(records, Consolidate(max_batch_size=5), "2026-01-01T00:00:00.000Z")
    assert [(b.records[0].content, len(b.records)) for b in batches] == [
        ("week 0 run 0", 5),
        ("week 1 run 0", 5),
        ("week 1 run 5", 2),
    ]


def test_a_failed_batch_stops_no_other_and_the_rest_can_be_undone(chat_app, store, llm):
    put(store, *episodes(5), *episodes(5, week=1))
    before = dump(chat_app)
    dry = run("memory", "consolidate", "--dry-run", cwd=chat_app.root)
    assert ("2 due" in dry.stdout, llm.requests) == (True, [])

    llm.queue(Reply('{"summary": "..."}'), Reply('Here:\n```json\n{"summary": "A calm week"}\n```'))
    done = run("memory", "consolidate", cwd=chat_app.root)
    assert (done.returncode, "1 done, 1 failed" in done.stdout) == (1, True)
    assert "week 1 run 4" in llm.requests[1]["messages"][1]["content"]
    summary, *spared = store.browse(Browse(status="active")).records
    assert (summary.content, len(summary.supersedes), len(spared)) == ("A calm week", 5, 5)
    assert all(store.get(id).expires_at for id in summary.derived_from)

    run("memory", "undo", cwd=chat_app.root, check=True)
    assert dump(chat_app) == before


def test_reflection_proposes_once_even_if_its_insight_is_rejected(chat_app, store, llm):
    put(store, *episodes(10))
    llm.queue(Reply(json.dumps({"insights": [{"insight": "Runs are brief", "confidence": 7}]})))
    run(
        "memory",
        "reflect",
        "--model",
        "small:8b",
        "--provider",
        "openai",
        cwd=chat_app.root,
        check=True,
    )
    [insight] = store.list_candidates()
    assert (insight.confidence, llm.requests[0]["model"]) == (0.5, "small:8b")
    run("memory", "reject", insight.id, cwd=chat_app.root, check=True)
    assert "0 done" in run("memory", "reflect", cwd=chat_app.root).stdout
