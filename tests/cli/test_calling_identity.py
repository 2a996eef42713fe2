"""Commands that call as a saved identity."""

import asyncio
import json

from b4tui.console.session.headers import RequestHeaders
from b4tui.core.text.secrets import Secrets
from tests.support.apps import write_files
from tests.support.terminal import run
from tests.support.users import auth


async def test_a_thread_that_is_not_found_names_who_asked(chat_app, serve_app, monkeypatch):
    write_files(chat_app.root, auth())
    async with serve_app() as target:
        headers = RequestHeaders(target, Secrets())
        for name in ("ada", "bob"):
            headers.save_identity(name, "X-User", name, "")
        where = ("--url", target.address.url, "--cwd", chat_app.root)

        headers.use_identity("ada")
        ran = await asyncio.to_thread(run, "run", "/chat", "Hi", "--json", *where)
        show = ("threads", "show", json.loads(ran.stdout)["threadId"], *where)

        headers.use_identity("bob")
        refused = await asyncio.to_thread(run, *show)
        assert 'not found for the identity "bob"' in refused.stderr
        assert (refused.returncode, "B4TUI_IDENTITY" in refused.stderr) == (1, True)

        monkeypatch.setenv("B4TUI_IDENTITY", "ada")
        assert "> Hi" in (await asyncio.to_thread(run, *show)).stdout
