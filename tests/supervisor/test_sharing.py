import json
import os
from pathlib import Path

import psutil

from b4tui.supervisor.sharing import shared_runtime as guest_module
from tests.support.supervisor import PROBE, PROBE_FILE, probe_app, save, supervised


async def test_a_second_console_shares_follows_and_takes_over(tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "not a proxy")
    app = probe_app(tmp_path)
    async with supervised(app) as owner:
        url = (await owner.next("ready", shared=False)).url
        # The description is of the runtime that serves, not of one that the guest would start.
        monkeypatch.setenv("B4_PERMISSIONS_MODE", "non-interactive")
        async with supervised(app) as guest:
            await guest.next("ready", shared=True, url=url)
            assert guest.supervisor.description == owner.supervisor.description
            assert (await guest.probe())["pid"] == (await owner.probe())["pid"]

            save(app, PROBE_FILE, "1 / 0")
            assert PROBE_FILE in (await guest.next("failed", shared=True)).detail
            save(app, "src/app/index.py", PROBE)
            save(app, PROBE_FILE, PROBE)
            await guest.next("ready", shared=True)
            assert [route.id for route in guest.supervisor.description.routes] == ["/", "/probe"]

            guest.supervisor.reload_now()
            await owner.next("reloading", detail="on request")

            await owner.stop()
            await guest.next("ready", shared=False, url=url)
            assert (await guest.probe())["version"] == 1


async def test_a_runtime_is_not_shared_if_it_differs_or_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(guest_module, "PATIENCE_S", 0)
    app = probe_app(tmp_path)
    async with supervised(app, watch=False) as owner:
        await owner.next("ready")
        async with supervised(app, env_file=Path("staging.env")) as guest:
            await guest.next(
                "failed",
                detail=f"Process {os.getpid()} already runs this app with {app.root / '.env'}. "
                "Quit it, or leave out --env-file to share its runtime.",
            )

        runtime = psutil.Process((await owner.probe())["pid"])
        runtime.suspend()
        async with supervised(app) as guest:
            assert "does not answer" in (await guest.next("failed")).detail
            runtime.resume()
            await guest.next("ready", shared=True)


async def test_files_left_by_a_dead_owner_are_ignored(tmp_path):
    posting = json.dumps({"pid": os.getpid(), "phase": "ready", "port": 1})
    app = probe_app(tmp_path, {".b4/tui/runtime.lock": "", ".b4/tui/runtime.json": posting})
    async with supervised(app, watch=False) as running:
        await running.next("ready", shared=False)
    assert not (app.console_dir / "runtime.json").exists()
