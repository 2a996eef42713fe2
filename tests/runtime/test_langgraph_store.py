"""The LangGraph store of an app, and the console's reading of its file."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from b4tui.core.errors import StoreError
from b4tui.core.memory.store_items import MAX_VALUE_CHARACTERS, StoreItems, store_file
from b4tui.runtime.loading.app_loader import load_app
from tests.support.projects import write_project

EMBED = """
def embed(texts):
    return [[float("tea" in text), float("bike" in text), 0.1] for text in texts]

async def embed_later(texts):
    return embed(texts)
"""


async def test_the_store_is_made_at_first_use_takes_any_caller_and_lasts(tmp_path):
    app = write_project(tmp_path)
    store, items = load_app(app).store, StoreItems(app)
    assert (items.search("", 10), items.namespaces(), app.state_dir.exists()) == ([], {}, False)

    await asyncio.gather(*(store.aput(("users", "ann"), f"k{n}", {"n": n}) for n in range(20)))
    store.put(("notes",), "long", {"text": "Thé 100%" + "x" * MAX_VALUE_CHARACTERS})
    assert (app.state_dir / ".gitignore").read_text() == "*\n"
    assert store_file(app).stat().st_mode & 0o077 == 0

    again = load_app(app).store
    assert [item.key for item in await again.asearch(("users",), filter={"n": 7})] == ["k7"]
    assert items.namespaces() == {"notes": 1, "users.ann": 20}
    assert [item.value for item in items.search("ANN k19", 10)] == ['{"n":19}']
    assert [item.cut for item in items.search("thé %", 10)] == [True]
    assert len(items.search("", 5, "users.ann")) == 5
    assert items.search("k1", 5, "notes") == items.search("' OR 1 --", 5) == []


@pytest.mark.parametrize("function", ["embed", "embed_later"])
async def test_an_index_finds_by_the_meaning_of_its_fields_as_they_are_now(tmp_path, function):
    index = {"embed": f"./embed.py:{function}", "dims": 3, "fields": ["text"]}
    store = load_app(write_project(tmp_path, {"embed.py": EMBED}, store={"index": index})).store
    store.put(("a",), "drink", {"text": "green tea", "aside": "bike"})
    await store.aput(("a",), "ride", {"text": "a bike"})
    ride, drink = await store.asearch(("a",), query="bike")
    assert (ride.key, ride.score, drink.score) == (
        "ride",
        pytest.approx(1),
        pytest.approx(0.01 / 1.01),
    )

    store.put(("a",), "ride", {"sold": True})
    assert [item.key for item in store.search(("a",), query="bike")] == ["drink"]


def test_reading_renews_an_item_and_an_expired_one_is_swept(tmp_path):
    app = write_project(tmp_path, store={"ttl": {"default_ttl": 60, "sweep_interval_minutes": 5}})
    store = load_app(app).store
    for key in ("read", "unread"):
        store.put(("a",), key, {})
    with closing(sqlite3.connect(store_file(app))) as connection, connection:
        connection.execute("UPDATE store SET expires_at = '2001-01-01 00:00:00'")
    store.get(("a",), "read")
    assert [item.key for item in load_app(app).store.search(("a",))] == ["read"]
    assert StoreItems(app).search("", 5)[0].expires_at > "2002"


def test_a_damaged_file_is_named(tmp_path):
    app = write_project(tmp_path)
    app.make_state_dirs()
    store_file(app).write_text("not a database" * 100)
    for use in (lambda: load_app(app).store.get(("a",), "b"), StoreItems(app).namespaces):
        with pytest.raises(StoreError, match=r"langgraph-store\.sqlite.*Restore it"):
            use()
