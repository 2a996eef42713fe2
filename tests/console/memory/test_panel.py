"""The panel, by its keys."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from b4tui.console.memory.candidate_count import CandidateCount
from b4tui.console.stores import Stores
from b4tui.core.memory.lifecycle.episodes import episode
from b4tui.core.memory.rows import Row
from b4tui.core.memory.sqlite.tables import insert_rows
from b4tui.ui.widgets.key_guard import QUIET_S
from tests.support.console import attached, open_screen
from tests.support.memory import NOW, SUPPORT, active, description_of, dump, fact, put, sql
from tests.support.recordings import exchange, replaying


@pytest.fixture
def panel(app):
    """Opens the panel on the app's files. Its runtime serves nothing."""

    @asynccontextmanager
    async def opened(*keys, **options):
        with replaying([]) as server:
            async with open_screen(attached(server.url, app), "/echo", **options) as screen:
                screen.model.services.stores.adopt(description_of(app))
                await screen.press("f5", *keys)
                yield screen

    with Stores(app) as stores:
        stores.adopt(description_of(app))
    return opened


async def test_a_review_from_top_to_bottom_and_back(app, store, panel):
    put(store, fact("acme", "net-30", "active"), fact("zeta", "cash", "active", id="seeded"))
    put(store, fact("acme", "net-60"), fact("zeta", "cash"), fact("kilo", "[b]x\x1b sk-12345678"))
    before = dump(app)
    async with panel(secrets=["sk-12345678"]) as screen:
        await screen.see("1 of 3 candidates", "- net-30", "+ net-60", "duplicate", "[b]x␛ ••••••")
        await screen.decide("y")
        await screen.see('replacing "acme terms: net-30"', "Duplicate of seeded")
        await screen.press("s")
        await screen.see("It replaces nothing")
        put(store, fact("zeta", "card"))
        await screen.see("3 of 3 candidates", "╰zeta terms: card", "It replaces nothing")
        await screen.decide("n")
        await screen.see('Rejected "kilo', "1 rival about the same thing")
        assert "sk-12345678" not in screen.text
        assert active(store) == ["acme terms: net-60", "zeta terms: cash"]
        await screen.decide("u")
        await screen.see("Undone: rejected")
        await screen.press("ctrl+underscore")
        await screen.see("Undone: approved", "+ net-60")
    store.delete(fact("zeta", "card").id)
    assert dump(app) == before


async def test_typing_meant_for_elsewhere_decides_nothing(app, store, panel):
    put(store, fact("a", "1"))
    before = dump(app)
    async with panel() as screen:
        await screen.see("It replaces nothing")
        await asyncio.sleep(QUIET_S)
        for key in "xynu":
            screen.app.simulate_key(key)
        await screen.see("press again")
    assert dump(app) == before


async def test_many_at_once_show_their_combined_effect_first(store, panel):
    put(store, fact("a", "1", "active"), fact("a", "2"), fact("b", "1"), fact("a", "3"))
    async with panel(size=(80, 24)) as screen:
        await screen.see("1 of 3 candidates")
        await screen.press("ctrl+a", "y")
        await screen.see("1 new, 2 replacements.", "1 rival among them", "+ a terms: 3")
        assert active(store) == ["a terms: 1"]
        await screen.decide("y")
        await screen.see("Nothing to review.")
    assert active(store) == ["a terms: 3", "b terms: 1"]


async def test_an_edit_is_checked_and_kept_until_it_is_right(store, panel):
    put(store, fact("a", "1"))
    async with panel() as screen:
        await screen.see("It replaces nothing")
        await screen.press("e")
        await screen.see("Edit the record")
        data = screen.app.screen.query("TextArea").last()
        data.text = '{"subject": "a", "predicate": "terms", "value": 2}'
        await screen.press("ctrl+s")
        await screen.see('still says "1"')
        await screen.press("backspace", "2", "ctrl+s")
        await screen.see("value: 2 is not of type 'string'")
        data.text = data.text.replace("2", '"2"')
        await screen.press("escape")
        await screen.see("Esc again discards")
        await screen.press("ctrl+s")
        await screen.see('Edited "a terms: 2"')
    assert [(r.id, r.data["value"]) for r in store.list_candidates()] == [(fact("a", "2").id, "2")]


async def test_browsing_a_long_list(store, panel):
    with store.database.transaction() as connection:
        insert_rows(connection, [Row.of(fact(f"n{n:03}", "x", "active")) for n in range(500)])
    [old] = put(store, fact("acme", "net-30", "superseded", tags=("vip",)))
    put(store, fact("acme", "net-60", "active", supersedes=(old.id,)))
    async with panel("2") as screen:
        await screen.see("502 records", "replaces    acme terms: net-30")
        await screen.press("enter")
        await screen.see("Superseded: history", "replaced by acme terms: net-60")
        await screen.press("escape")
        await screen.see("502 records")
        await screen.press("end")
        await screen.see("● n000 terms", "subject     n000")
        put(store, fact("late", "x", "active"))
        await screen.see("503 records", "subject     n000")
        await screen.press("f")
        await screen.see("Add or remove a filter")
        await screen.submit("vip")
        await screen.see("1 record  /tag:vip")
        await screen.press("escape", "slash")
        await screen.type("n49 status:x")
        await screen.see("status: takes candidate")
        await screen.press("backspace", "a", "enter")
        await screen.see("10 records")
        await screen.press("ctrl+a")
        await screen.see("10 ticked")
        await screen.press("d")
        await screen.see("Forget 10 records?")
        await screen.decide("y")
        await screen.see("Nothing matches.")
    assert store.stats()["total"] == 493


async def test_adding_a_record_then_asking_why_it_is_recalled(store, panel):
    put(store, fact("acme", "net-30", "active"))
    async with panel("2", "a") as screen:
        await screen.see("Add a record to")
        await screen.press("enter")
        await screen.see('"predicate": ""')
        await screen.type("zebra")
        await screen.press("ctrl+s")
        await screen.see('Added "zebra"')
        await screen.press("4")
        await screen.see("Line 1 of 2 in the prompt's index")
        await screen.type("acme gnu")
        await screen.see("Recalled in place 1", "has         acme", "lacks       gnu", "× 0.6")


async def test_an_episode_leads_to_its_thread(store, panel):
    times = {"started_at": NOW, "finished_at": NOW, "ttl_ms": 10**14}
    put(store, episode(SUPPORT, thread_id="t-1", message="hello", failed=True, tools=[], **times))
    async with panel("3") as screen:
        await screen.see("2026-01-02 03:04 ✗ hello")
        await screen.press("enter")
        await screen.see_no("Timeline")
        assert screen.model.threads.current.thread_id == "t-1"


async def test_a_broken_file_is_reported_and_the_count_follows_the_store(app, store, panel):
    put(store, fact("a", "1"))
    async with panel() as screen:
        counter = CandidateCount(screen.model.services)
        screen.model.services.spawn(counter.run())
        await screen.until(lambda: counter.count == 1)
        put(store, fact("b", "1"))
        await screen.until(lambda: counter.count == 2)
        sql(app, "INSERT INTO schema_version VALUES (99)")
        await screen.see("has format 99")


async def test_on_a_bare_server_a_reject_is_confirmed():
    waiting = fact("a", "1")
    listing = exchange("GET", "/memory/candidates", {"candidates": [waiting.to_json()]})
    rejection = exchange("POST", f"/memory/candidates/{waiting.id}/reject", {"ok": True})
    with replaying([*[listing] * 100, rejection]) as server:
        async with open_screen(attached(server.url)) as screen:
            await screen.press("f5")
            await screen.see("The server decides")
            assert "Browse" not in screen.text
            await screen.decide("n")
            await screen.see("It cannot be undone.")
            assert rejection in server.script
            await screen.decide("y")
            await screen.see('Rejected "a terms: 1"')
        assert rejection not in server.script


async def test_records_from_before_a_rename_can_be_moved(app, store, panel):
    put(store, fact("acme", "net-30", "active", namespace="workspace=old|route=/support"))
    async with panel() as screen:
        await screen.see('under the name "old"', "Press M")
        await screen.press("M")
        await screen.see('Move the records of "old"')
        await screen.decide("y")
        await screen.see('Moved 1 record from "old" to "app"')
        await screen.see_no("Press M")
    assert sql(app, "SELECT namespace FROM memories") == [(SUPPORT,)]
