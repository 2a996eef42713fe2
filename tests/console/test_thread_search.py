"""Searching every thread: the index spares reading histories, and never changes what is found."""

import asyncio
import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from b4tui.client.client import AgentClient
from b4tui.console.journal.text_index import ThreadText
from b4tui.console.session.target import Target
from b4tui.console.threads.indexed_search import IndexedSearch, hits_in
from b4tui.core.text.secrets import Secrets
from b4tui.core.threads.ownership import OWNER_KEY
from b4tui.core.threads.thread_store import SqliteThreadStore
from tests.support.apps import write_files
from tests.support.b4_server import THREAD, Run
from tests.support.console import attached, open_model, turn
from tests.support.runtime import Runtime, calls
from tests.support.terminal import run
from tests.support.thread_search import found_by
from tests.support.users import auth
from tests.support.waiting import eventually

SECRET = "sk-indexed-0123456789abcdef"
# No other term starts with its first byte, so FTS5 stores it whole.
TRIGRAM = "ж枇🍐"


@pytest.fixture
def histories_read(monkeypatch):
    read, state = [], AgentClient.state

    def noting(self, thread_id):
        read.append(thread_id)
        return state(self, thread_id)

    monkeypatch.setattr(AgentClient, "state", noting)
    return read


def other_client(target, **headers):
    url = target.address.url
    return httpx.AsyncClient(base_url=url, headers=headers, timeout=30, trust_env=False)


def left_in_index(app):
    """The bytes of the index's files, and the trigrams that it still knows."""
    files = b"".join(file.read_bytes() for file in app.console_dir.glob("search.sqlite*"))
    with closing(sqlite3.connect(app.console_dir / "search.sqlite")) as connection:
        connection.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, trigrams, row)")
        return files.decode(errors="ignore") + str(
            connection.execute("SELECT * FROM terms").fetchall()
        )


async def command_finds(app, text, *options):
    done = await asyncio.to_thread(
        run, "threads", "search", text, "--json", "--cwd", app.root, *options
    )
    return [row["thread_id"] for row in json.loads(done.stdout)]


async def test_it_follows_what_another_client_adds_changes_and_deletes(served, llm, histories_read):
    async with open_model(served, secrets=[SECRET]) as model, other_client(served) as http:
        other = Runtime(None, http)
        llm.queue(calls(("readFile", {"path": SECRET})))
        await other.send(f"Quinces, and {SECRET}", thread="a")
        await other.send(f"Medlars {TRIGRAM}", thread="b")
        assert [*await found_by(model, "quince")] == ["a"]
        assert "quinces" in left_in_index(served.app).lower()
        assert "0123456789" not in left_in_index(served.app)

        histories_read.clear()
        assert await found_by(model, "sloes") == {}
        assert histories_read == []
        await other.send("Sloes", thread="b")
        assert await found_by(model, "sloes") == {"b": ["Sloes"]}
        assert histories_read == ["b"]

        await http.delete("/threads/b")
        assert await found_by(model, "medlars") == {}
        assert not any(text in left_in_index(served.app) for text in ("edlars", TRIGRAM))
        model.services.forget("a")
        await model.services.on_disk(lambda: None)
        assert "uinces" not in left_in_index(served.app)


async def test_a_bare_servers_threads_are_checked_with_it(served):
    async with open_model(attached(served.address)) as model, other_client(served) as http:
        thread_id = (await turn(model, "Quinces")).thread_id
        assert [*await found_by(model, "quince")] == [thread_id]
        await Runtime(None, http).send("Sloes", thread=thread_id)
        assert [*await found_by(model, "sloes")] == [thread_id]
        await http.delete(f"/threads/{thread_id}")
        assert await found_by(model, "sloes") == {}
        assert model.services.journal.text_index.versions() == {}


async def test_the_command_needs_a_runtime_only_for_what_has_changed(chat_app, serve_app):
    async with serve_app() as target, open_model(target) as model, other_client(target) as http:
        for thread in "ab":
            await Runtime(None, http).send("Quinces", thread=thread)
        await found_by(model, "anything")
        await Runtime(None, http).send("Sloes", thread="a")
    assert await command_finds(chat_app, "sloes") == ["a"]
    write_files(chat_app.root, {"src/app/chat/index.py": "raise SystemExit('No runtime starts')"})
    assert await command_finds(chat_app, "QUINCE") == ["a", "b"]


async def test_one_users_text_is_not_found_by_another(chat_app, serve_app):
    async with serve_app() as target, open_model(target) as model:
        await turn(model, "Plans from before there were users")
        assert await found_by(model, "plans")
    write_files(chat_app.root, auth())
    async with serve_app() as target:
        for user in ("ada", "bob"):
            async with other_client(target, **{"x-user": user}) as http:
                await Runtime(None, http).send(f"Plans of {user}", thread=user)
        for user in ("ada", "bob", "ada"):
            async with open_model(attached(target.address, chat_app, [f"x-user: {user}"])) as model:
                assert await found_by(model, "plans") == {user: [f"Plans of {user}"]}
    assert await command_finds(chat_app, "plans", "--header", "x-user: bob") == ["bob"]


async def test_rows_come_before_all_threads_are_listed_and_refusals_come_together(
    chat_app, serve_app, monkeypatch
):
    write_files(chat_app.root, auth())
    steps, get_thread, list_all = [], AgentClient.get_thread, IndexedSearch._threads
    monkeypatch.setattr(AgentClient, "get_thread", lambda c, t: steps.append(t) or get_thread(c, t))
    monkeypatch.setattr(IndexedSearch, "_threads", lambda s: steps.append("list") or list_all(s))
    async with serve_app() as target, other_client(target, **{"x-user": "ada"}) as http:
        await Runtime(None, http).send("Plans", thread="old")
        with SqliteThreadStore(chat_app).database.transaction() as connection:
            connection.execute("UPDATE threads SET created_at = '2001', updated_at = '2001'")
            rows = [(f"bob-{n}", "2002", "2002", json.dumps({OWNER_KEY: "bob"})) for n in range(40)]
            connection.executemany("INSERT INTO threads VALUES (?, ?, ?, ?, 'idle')", rows)
        await Runtime(None, http).send("Plans", thread="new")
        async with open_model(attached(target.address, chat_app, ["x-user: ada"])) as model:
            await eventually(lambda: model.connection.status.phase == "ready")
            for order in ("new bob list bob old", "new old list bob"):  # Then with the index.
                steps.clear()
                assert [*await found_by(model, "plans")] == ["new", "old"]
                assert [step.partition("-")[0] for step in steps] == order.split()


def test_each_of_many_threads_is_found_once_and_a_changed_one_is_asked_for(chat_app):
    target, store = Target(chat_app), SqliteThreadStore(chat_app)
    chat_app.make_state_dirs()
    journal, threads = target.journal(Secrets()), [store.create_thread() for _ in range(40)]
    with target.stores(Secrets()) as stores:
        search = IndexedSearch(target, journal, stores, "quince")
        copies = [ThreadText(t.thread_id, search.version_of(t), True, ["Quince"]) for t in threads]
        copies[3] = copies[3]._replace(anonymous=False)
        journal.text_index.store(copies)
        store.update_status(threads[1].thread_id, "idle")
        store.update_status(threads[38].thread_id, "busy")
        journal.note_plain_run(threads[5].thread_id, "{}", "more")
        store.delete_thread(threads[39].thread_id)
        found = [entry.thread.thread_id for batch in search.from_index() for entry, _ in batch]
    asked = {threads[number].thread_id for number in (1, 3, 5, 38)}
    assert set(search.unsettled) == asked
    assert sorted(found) == sorted({thread.thread_id for thread in threads[:39]} - asked)


async def test_runs_that_only_the_journal_has_are_found(b4_server, b4_target):
    async with open_model(b4_target, "/echo#workflow") as model:
        for word in ("quince", "medlar"):
            b4_server.queue(Run(output=word))
            await turn(model, "{}")
            assert [*await found_by(model, word)] == [THREAD]


def test_a_hit_is_placed_right_after_letters_that_grow_when_lowered():
    [hit] = hits_in(["İ" * 194 + "Quince"], "quince")
    assert (hit.excerpt, hit.depth) == ("İ" * 30 + "Quince", 194 / 200)


@pytest.mark.parametrize(
    "text", ['say "hi', "a OR b*", "İst", "ΟΔΟΣ", "\0after", "ß", "枇杷", "one\ntwo"]
)
def test_any_text_that_a_thread_has_makes_it_a_candidate(chat_app, text):
    index = Target(chat_app).journal(Secrets()).text_index
    blocks = ['They SAY "hi" to a or B*', "İSTANBUL ΟΔΟΣ \0after Straße 枇杷葉 one\ntwo"]
    index.store([ThreadText("has", "1", True, blocks), ThreadText("lacks", "1", True, ["other"])])
    assert set(index.candidates(text)) == ({"has"} if len(text) > 2 else {"has", "lacks"})
