import json
import os
from pathlib import Path

import psutil

from b4tui.supervisor.runtimes import shared_runtime
from tests.support.supervisor import PROBE, PROBE_FILE, probe_app, save, supervised


async def test_a_second_console_shares_follows_and_takes_over(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "not a proxy")
    app = probe_app(tmp_path)
    async with supervised(app) as owner:
        url = (await owner.next("ready", shared=False)).url
        # The description is of the runtime that serves, not of one that the sharer would start.
        monkeypatch.setenv("B4_PERMISSIONS_MODE", "non-interactive")
        async with supervised(app) as sharer:
            await sharer.next("ready", shared=True, url=url)
            assert sharer.supervisor.description == owner.supervisor.description
            assert (await sharer.probe())["pid"] == (await owner.probe())["pid"]

            save(app, PROBE_FILE, "1 / 0")
            await sharer.next("ready", shared=True)
            assert PROBE_FILE in sharer.supervisor.description.routes[0].fault
            save(app, "b4.config.py", "1 / 0")
            assert "b4.config.py" in (await sharer.next("failed", shared=True)).detail
            save(app, "src/app/index.py", PROBE)
            save(app, PROBE_FILE, PROBE)
            save(app, "b4.config.py", "config = {}")
            await sharer.next("ready", shared=True)
            assert [route.id for route in sharer.supervisor.description.routes] == ["/", "/probe"]

            sharer.supervisor.reload_now()
            await owner.next("reloading", detail="on request")

            await owner.stop()
            await sharer.next("ready", shared=False, url=url)
            assert (await sharer.probe())["version"] == 1


async def test_a_runtime_is_not_shared_if_it_differs_or_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_runtime, "PATIENCE_S", 0)
    app = probe_app(tmp_path)
    async with supervised(app, watch=False) as owner:
        await owner.next("ready")
        async with supervised(app, env_file=Path("staging.env")) as sharer:
            await sharer.next(
                "failed",
                detail=f"Process {os.getpid()} already runs this app with {app.root / '.env'}. "
                "Quit it, or leave out --env-file to share its runtime.",
            )

        runtime = psutil.Process((await owner.probe())["pid"])
        runtime.suspend()
        async with supervised(app) as sharer:
            assert "does not answer" in (await sharer.next("failed")).detail
            runtime.resume()
            await sharer.next("ready", shared=True)


async def test_files_left_by_a_dead_owner_are_ignored(tmp_path):
    state = json.dumps({"pid": os.getpid(), "phase": "ready", "port": 1})
    app = probe_app(tmp_path, {".b4/tui/runtime.lock": "", ".b4/tui/runtime.json": state})
    async with supervised(app, watch=False) as running:
        await running.next("ready", shared=False)
    assert not (app.console_dir / "runtime.json").exists()
