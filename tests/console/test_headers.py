"""Headers that a runtime demands, and the proxies on the way to it."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from textual.events import Paste

from b4tui.console.session.headers import RequestHeaders
from b4tui.console.session.target import Target
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import MASK, Secrets
from tests.support.apps import write_app, write_files
from tests.support.console import attached, open_model, open_screen
from tests.support.waiting import eventually

TOKEN = "tok_0123456789"


def saved_by_the_console():
    files = Path(os.environ["HOME"]).rglob("*")
    return b"".join(file.read_bytes() for file in files if file.is_file()).decode(errors="ignore")


async def answer(writer, status, body):
    writer.write(f"HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{json.dumps(body)}".encode())
    await writer.drain()
    writer.close()


@pytest.fixture
async def guarded():
    """Demands the token on all but its probes, as `src/auth.ts` does, and then repeats it."""

    async def handle(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        await reader.readexactly(2 if head.startswith("POST") else 0)
        if head.startswith(("GET /healthz", "GET /readyz")):
            await answer(writer, 200, {"status": "ready"})
        elif f"Authorization: Bearer {TOKEN}\r\n" in head:
            await answer(writer, 500, {"error": {"message": f"Let in with {TOKEN}"}})
        else:
            await answer(writer, 401, {})

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield attached(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")


async def test_a_401_asks_for_a_header_and_only_its_variable_is_remembered(guarded, monkeypatch):
    async with open_screen(guarded) as screen:
        await screen.see("answered 401")
        await screen.press("escape")
        await screen.submit("hi")
        await screen.see("Request header", "/header")
        screen.app.post_message(Paste(f"Bearer {TOKEN}\n"))
        await screen.see("•" * len(TOKEN))
        assert TOKEN not in screen.text
        await screen.press("tab", "enter")
        await screen.submit("no name")
        await screen.see("must be a name")
        await screen.press("ctrl+u")
        await screen.submit("Bearer $SHOP_LOGIN")
        await screen.see_no("Request header")
        await screen.press("enter")
        await screen.see(f"Let in with {MASK}")
    assert ("SHOP_LOGIN" in saved_by_the_console(), TOKEN in saved_by_the_console()) == (
        True,
        False,
    )

    monkeypatch.setenv("SHOP_LOGIN", TOKEN)
    async with open_model(guarded) as model:
        with pytest.raises(B4Error, match="Let in"):
            await (await model.connection.client()).create_thread()


def test_a_remembered_header_is_for_one_app_and_yields_to_a_given_one(tmp_path):
    app = write_app(tmp_path, {".env": f"GATE={TOKEN}"})

    def headers(target):
        return RequestHeaders(target, Secrets())

    for misplaced in (TOKEN, f"{TOKEN} $GATE"):
        with pytest.raises(B4Error) as refused:
            headers(Target(app)).change("X-Gate", "", misplaced)
        assert TOKEN not in str(refused.value) + saved_by_the_console()
    headers(Target(app)).change("X-Gate", "", "GATE")
    assert headers(Target(app)).read() == {"X-Gate": TOKEN}
    assert headers(Target(app, headers={"x-gate": "given"})).read() == {"x-gate": "given"}
    assert headers(attached("https://agents.invalid", app)).read() == {}

    write_files(app.root, {".env": 'GATE="a\\nX-Admin: yes"'})
    with pytest.raises(B4Error, match="one line"):
        headers(Target(app)).read()
    headers(Target(app)).change("x-gate", "", "")
    assert headers(Target(app)).read() == {}


async def test_a_socks_proxy_is_used_and_an_unknown_kind_is_named(monkeypatch):
    asked_for = []

    async def socks5(reader, writer):
        """RFC 1928. It plays the server too, so nothing leaves this process."""
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        asked_for.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\5\0\0\1" + bytes(6))
        await reader.readuntil(b"\r\n\r\n")
        await answer(writer, 200, {"status": "ready"})

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with await asyncio.start_server(socks5, "127.0.0.1", 0) as proxy:
        place = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("ALL_PROXY", f"socks5://{place}")
        async with open_model(attached("http://agents.invalid")) as model:
            await model.connection.client()
        assert set(asked_for) == {b"agents.invalid"}

        monkeypatch.setenv("ALL_PROXY", f"socks4://me:hunter2@{place}")
        async with open_model(attached("http://agents.invalid")) as model:
            detail = await eventually(lambda: model.connection.status.detail)
        assert ("ALL_PROXY" in detail, "hunter2" in detail) == (True, False)
