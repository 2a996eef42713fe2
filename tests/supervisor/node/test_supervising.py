"""Supervising an app's own `b4 dev`, played by a stand-in."""

import os
import signal
import socket

import httpx
import pytest

from tests.support.supervisor import processes_in, save, supervised


async def serving(running, **fields):
    url = (await running.next("ready", **fields)).url
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        return (await http.get(f"{url}/healthz")).json()


async def test_b4_restarts_itself_and_a_broken_config_is_recovered_from(app):
    async with supervised(app) as running:
        first = await serving(running)
        save(app, "b4.config.ts", "export default { toolOutput: { previewLines: 3 } }")
        await running.next("reloading", detail="b4.config.ts")
        second = await serving(running)
        assert (second["parent"], second["pid"] != first["pid"]) == (first["parent"], True)
        assert running.supervisor.description.config == {"toolOutput": {"previewLines": 3}}

        save(app, "b4.config.ts", "export default { a: 1 oops }")
        assert (await running.next("failed")).detail.startswith("b4.config.ts:1: Expected")
        save(app, "b4.config.ts", "export default {}")
        await serving(running)
    assert processes_in(app.root) == []


async def test_a_new_env_value_relaunches_it_and_stays_out_of_the_log(app):
    save(app, ".env", "SEASON=spring\nOPENAI_API_KEY=sk-first-0123456789")
    async with supervised(app) as running:
        assert (await serving(running))["season"] == "spring"
        save(app, ".env", "SEASON=winter\nOPENAI_API_KEY=sk-second-0123456789")
        while (await serving(running))["season"] != "winter":
            pass
        assert ("The key is" in running.log_text, "0123456789" in running.log_text) == (True, False)


async def test_a_save_that_b4_missed_relaunches_it(app):
    async with supervised(app) as running:
        first = await serving(running)
        save(app, "src/app/garden/tools/sow.ts", "export default () => 2")
        assert (await serving(running))["parent"] != first["parent"]
        assert "did not notice a save" in running.log_text


@pytest.mark.parametrize("victim", ["pid", "parent"])
async def test_the_death_of_either_process_is_a_crash(app, victim):
    async with supervised(app) as running:
        first = await serving(running)
        os.kill(first[victim], signal.SIGKILL)
        await running.next("crashed")
        assert (await serving(running))["pid"] != first["pid"]
        assert first["pid"] not in [process.pid for process in processes_in(app.root)]


async def test_what_is_missing_is_named_with_its_fix(app, node_reports, monkeypatch):
    async def failure(**options):
        async with supervised(app, **options) as running:
            return (await running.next("failed")).detail

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in await failure(port=taken.getsockname()[1])
    node_reports("v20.1.0")
    assert "Node 20.1.0, which is too old" in await failure()
    monkeypatch.setenv("PATH", "")
    assert "no `node` on PATH" in await failure()
    (app.root.parent / "node_modules/.bin/b4").unlink()
    assert "Run `npm install`" in await failure()
