"""Postgres goes away in the middle of a run."""

import asyncio
import os
import signal
import threading
from unittest import mock

from tests.support.apps import write_app
from tests.support.model_server import held
from tests.support.postgres import GUIDE_FILES, sql
from tests.support.runtime import CHAT, Runtime, say
from tests.support.waiting import eventually


async def test_the_run_is_cut_short_once_postgres_is_back(server, url, llm, tmp_path):
    config = GUIDE_FILES["b4.config.py"]
    apps = [write_app(tmp_path / name, {**CHAT, "b4.config.py": config}) for name in "12"]
    llm.queue(held(release := threading.Event()))
    with mock.patch.dict(os.environ, DATABASE_URL=url):
        async with Runtime.serving(apps[0]) as first, Runtime.serving(apps[1]) as second:
            events, reading = first.in_background(body=say("go"))
            await eventually(lambda: events.text)
            assert (await second.get())["status"] == "busy"
            await asyncio.to_thread(server.stop, signal.SIGQUIT)
            try:
                # Only while it is down: under load, a connection can take longer than this.
                with mock.patch.object(first.server._loaded.threads.pool, "timeout", 0.3):
                    release.set()
                    await reading
            finally:
                await asyncio.to_thread(server.start)
            assert "Postgres" in events.output["error"]
            await eventually(lambda: sql(url, "SELECT status FROM b4tui_threads") != [("busy",)])
            thread = await second.get()
            assert (thread["status"], thread["metadata"]["cut_short"]) == ("interrupted", True)
            await second.send()
            thread = await first.get()
            assert (thread["status"], thread["metadata"]["cut_short"]) == ("idle", None)
