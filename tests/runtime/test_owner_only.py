"""The dev port serves the user who started it, and root."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from starlette.responses import Response

from b4tui.runtime.http import peers
from b4tui.runtime.http.owner_only import OwnerOnly
from tests.support.runtime import bash, fault, say
from tests.support.supervisor import supervised

STRANGER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can act as another user.")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has sock_diag.")
ADDRESSES = [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")]


@contextmanager
def connection(bound="127.0.0.1", dialled="127.0.0.1", uid=None):
    """The client's socket, and the two ends as the server sees them."""
    families = [socket.AF_INET6 if ":" in host else socket.AF_INET for host in (bound, dialled)]
    try:
        listener = socket.create_server((bound, 0), family=families[0])
        client = socket.socket(families[1])
    except OSError:
        pytest.skip("This machine has no IPv6.")
    with listener, client:
        if uid is not None:
            os.fchown(client.fileno(), uid, -1)
        client.connect((dialled, listener.getsockname()[1]))
        accepted, address = listener.accept()
        with accepted:
            yield client, (address[:2], accepted.getsockname()[:2])


async def curl(url, body=None, user=None):
    data = [] if body is None else ["-d", json.dumps(body)]
    command = [shutil.which("curl"), "-sN", "--noproxy", "*", "-w", "\n%{http_code}", url, *data]
    ended = await asyncio.to_thread(
        subprocess.run, command, user=user, cwd="/", env={}, capture_output=True, text=True
    )
    text, _, status = ended.stdout.rpartition("\n")
    return int(status), text


@pytest.mark.parametrize(("bound", "dialled"), ADDRESSES)
@pytest.mark.parametrize(
    "find", [pytest.param(peers.uid_from_kernel, marks=on_linux), peers.uid_from_processes]
)
def test_a_connection_has_an_owner_only_while_it_is_established(find, bound, dialled):
    with connection(bound, dialled) as (client, ends):
        assert find(*ends) == os.geteuid()
        client.shutdown(socket.SHUT_WR)
        assert find(*ends) is None
        client.close()
        assert peers.peer_uid(*ends) is None


@as_root
@on_linux
@pytest.mark.parametrize(("bound", "dialled"), ADDRESSES)
def test_another_users_socket_is_not_roots_even_once_it_is_closed(bound, dialled):
    with connection(bound, dialled, STRANGER) as (client, ends):
        assert peers.peer_uid(*ends) == STRANGER
        client.close()
        assert peers.peer_uid(*ends) is None


async def test_root_and_the_owner_are_served_and_an_unknown_owner_is_not(monkeypatch):
    async def get(ends):
        transport = httpx.ASGITransport(OwnerOnly(Response("served")), client=ends[0])
        async with httpx.AsyncClient(transport=transport) as http:
            return await http.get("http://{}:{}/".format(*ends[1]))

    with connection() as (client, ends):
        assert (await get(ends)).text == "served"
        if os.geteuid() == 0:
            monkeypatch.setattr(os, "geteuid", lambda: STRANGER)
            assert (await get(ends)).text == "served"
            if sys.platform == "linux":
                os.fchown(client.fileno(), STRANGER, -1)
                assert (await get(ends)).text == "served"
        client.close()
        refused = await get(ends)
    assert fault(refused) == (403, "user_not_allowed")
    assert "could not be traced" in refused.text


@as_root
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed.")
async def test_another_user_can_neither_run_nor_answer_unless_allowed(chat_app, llm):
    llm.queue(bash("touch ran"))
    async with supervised(chat_app) as process:
        thread = f"{(await process.next('ready')).url.replace('127.0.0.1', 'localhost')}/threads/t"
        assert "event: interrupt" in (await curl(f"{thread}/runs/stream", say("go")))[1]
        [prompt] = json.loads((await curl(f"{thread}/pending_interrupts"))[1])["interrupts"]
        entry = {"interruptId": prompt["interruptId"], "status": "resolved", "payload": "once"}
        answer = {"route": "/chat#agent", "resume": [entry]}
        for path, body in [("state", None), ("runs/stream", say("go")), ("resume", answer)]:
            status, text = await curl(f"{thread}/{path}", body, STRANGER)
            assert status == 403
            assert f"id {STRANGER}" in text
            assert "--allow-other-users" in text
    assert (len(llm.requests), (chat_app.workspace / "ran").exists()) == (1, False)

    async with supervised(chat_app, allow_other_users=True) as process:
        url = (await process.next("ready")).url
        assert (await curl(f"{url}/threads/t/resume", answer, STRANGER))[0] == 200
    assert (chat_app.workspace / "ran").exists()
