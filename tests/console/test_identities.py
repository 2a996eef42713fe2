"""Saved identities: switching between users in the console, and keeping their headers."""

import stat

import pytest
from platformdirs import user_config_path

from b4tui.console.session.headers import RequestHeaders
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import MASK, Secrets
from tests.support.apps import write_files
from tests.support.console import attached, open_model, open_screen, turn
from tests.support.runtime import calls
from tests.support.users import auth
from tests.support.waiting import eventually

URL = "http://127.0.0.1:1"  # Only a key here: nothing connects to it.
TOKEN = "tok_0123456789"


def headers_of(url=URL, given=(), secrets=None):
    return RequestHeaders(attached(url, headers=given), secrets or Secrets())


async def test_a_switch_shows_what_each_user_sees(chat_app, serve_app, llm):
    write_files(chat_app.root, auth())
    async with serve_app() as target, open_screen(target) as screen:
        await screen.submit("hello")
        await screen.see("answered 401", "Alt+A")
        await screen.press("escape", "ctrl+u")

        async def save(name):
            await screen.see("Save an identity", "Its value")
            await screen.submit(name)
            await screen.press("ctrl+u")
            await screen.submit("X-User")
            await screen.submit(name)
            await screen.press("enter")
            await screen.see(f"as {name}")
            await screen.see_no("Its value")

        async def choose(words):
            await screen.press("alt+a")
            await screen.see("No identity")
            await screen.submit(words)

        await screen.press("alt+a")
        await save("ada")
        llm.queue(calls(("deploy", {"env": "prod"})))
        await screen.submit("plans of Ada")
        await screen.see("1 waiting")

        await choose("save")
        await save("bob")
        await screen.submit("plans of Bob")
        await screen.until(
            lambda: [e.title for e in screen.model.threads.entries] == ["plans of Bob"]
        )
        await screen.see("OK.")
        assert ("Ada" in screen.text, screen.model.inbox.items) == (False, [])

        await screen.until(lambda: not screen.model.threads.current.busy)
        await choose("ada")
        await screen.see("as ada", "plans of Ada", "1 waiting")
        assert "Bob" not in screen.text

        await choose("remove")
        await screen.see("╭─ Remove an identity")
        await screen.submit("ada")
        await screen.see("Remove this identity?")
        await screen.decide("y")
        await screen.see("answered 401. Call as")
        await screen.until(lambda: len(screen.model.threads.entries) == 2)
        assert list(screen.model.connection.headers.identities()) == ["bob"]


async def test_a_console_that_opens_as_a_user_never_lists_anothers_thread(chat_app, serve_app):
    write_files(chat_app.root, auth())
    async with serve_app() as target:
        async with open_model(target) as model:
            await eventually(lambda: model.threads.routes)
            for name in ("ada", "bob"):
                model.connection.headers.save_identity(name, "X-User", name, "")
                await model.threads.call_as(name)
                await turn(model, f"plans of {name}")
        shown = set()
        async with open_model(target) as model:

            def note_list():
                threads = model.threads
                shown.add((threads.is_listed, *(entry.title for entry in threads.entries)))

            note_list()
            model.services.changed.connect(note_list)
            await eventually(lambda: model.threads.entries)
        assert shown == {(False,), (True, "plans of bob")}


async def test_a_first_401_leads_to_an_identity_with_what_was_typed(chat_app, serve_app):
    write_files(chat_app.root, auth())
    async with serve_app() as target, open_screen(target) as screen:
        await screen.submit("hello")
        await screen.see("answered 401")
        await screen.press("tab")
        await screen.type(TOKEN)
        await screen.press("alt+a")
        await screen.see("Save an identity")
        await screen.type("ada")
        await screen.press("ctrl+s")
        headers = screen.model.connection.headers
        await screen.until(lambda: headers.identity == "ada")
        assert headers.read() == {"Authorization": TOKEN}


async def test_a_queued_message_cannot_go_out_as_someone_else(served):
    async with open_model(served) as model:
        model.connection.headers.save_identity("ada", "X-User", "ada", "")
        await eventually(lambda: model.threads.routes)
        model.threads.send("one")
        with pytest.raises(B4Error, match="A run is going on"):
            await model.threads.call_as("ada")
        await model.threads.current.wait()
        await turn(model, "two")
        await model.threads.call_as("ada")


def test_identities_are_private_masked_and_for_one_server(monkeypatch):
    monkeypatch.setenv("BOB_TOKEN", "bobs-own-token")
    saving = headers_of()
    saving.save_identity("ada", "Authorization", f"Bearer {TOKEN}", "")
    saving.save_identity("ada", "X-Org", "acme", "")
    saving.save_identity("bob", "authorization", "", "Bearer BOB_TOKEN")
    saving.use_identity("ada")
    file = user_config_path("b4tui") / "identities.json"
    assert (stat.S_IMODE(file.stat().st_mode), "bobs-own" in file.read_text()) == (0o600, False)

    secrets = Secrets()
    ada = {"Authorization": f"Bearer {TOKEN}", "X-Org": "acme"}
    assert (headers_of(secrets=secrets).read(), secrets.mask(TOKEN)) == (ada, MASK)
    assert headers_of("http://127.0.0.1:2").read() == {}
    given = ["Authorization: other"]
    assert headers_of(given=given).read() == {"Authorization": "other"}

    monkeypatch.setenv("B4TUI_IDENTITY", "bob")
    assert headers_of(given=given).read() == {"authorization": "Bearer bobs-own-token"}
    monkeypatch.delenv("BOB_TOKEN")
    assert headers_of(given=given).read() == {}
    monkeypatch.setenv("B4TUI_IDENTITY", "eve")
    with pytest.raises(B4Error, match="It has ada, bob"):
        headers_of().read()


def test_a_bad_identity_or_a_damaged_file_loses_nothing():
    headers = headers_of()
    for fields, message in (
        (("", "X-User", "a", ""), "a name"),
        (("ada", "X-User", "", ""), "either a value or a variable"),
        (("ada", "X-User", "a\r\nX-Admin: 1", ""), "A header"),
    ):
        with pytest.raises(B4Error, match=message):
            headers.save_identity(*fields)
    headers.save_identity("ada", "X-User", "ada", "")
    file = user_config_path("b4tui") / "identities.json"
    file.write_text(damaged := file.read_text()[:-1])
    with pytest.raises(B4Error, match="Mend it or delete it"):
        headers.save_identity("bob", "X-User", "bob", "")
    assert file.read_text() == damaged


def test_an_identity_that_another_console_removed_is_no_longer_named():
    headers = headers_of(given=["X-User: admin"])
    headers.save_identity("ada", "X-User", "ada", "")
    headers.use_identity("ada")
    headers_of().remove_identity("ada")

    assert (headers.read(), headers.identity) == ({"X-User": "admin"}, "")
