import asyncio
import os
import signal
import socket
from contextlib import closing

import httpx
import pytest

from b4tui.core.text.safe import SECRETS
from b4tui.core.text.secrets import MASK
from tests.support.supervisor import (
    PROBE,
    PROBE_FILE,
    probe_app,
    processes_in,
    save,
    save_version,
    supervised,
)
from tests.support.waiting import eventually

HANGING_CONFIG = "import pathlib, time\npathlib.Path('hanging').touch()\ntime.sleep(600)"
SLOW_CONFIG = """
import pathlib, time
pathlib.Path("loading").touch()
while not pathlib.Path("go").exists():
    time.sleep(0.01)
config = {}
"""


async def test_a_save_reloads_once_and_a_broken_one_is_recovered_from(tmp_path):
    app = probe_app(tmp_path)
    async with supervised(app) as running:
        url = (await running.next("ready")).url
        assert running.supervisor.description.permissions_mode == "interactive"

        save(app, "b4.config.py", "config = {'permissions': {'mode': 'bypass'}}")
        await running.next("ready", url=url)
        assert running.supervisor.description.permissions_mode == "bypass"

        save(app, "b4.config.py", "\n\n1 / 0")
        failed = await running.next("failed")
        assert failed.detail.startswith("b4.config.py:3: ZeroDivisionError")
        assert running.supervisor.description.routes
        with pytest.raises(httpx.ConnectError):
            await running.probe()

        save(app, "b4.config.py", "config = {}")
        await running.next("ready", url=url)
        save_version(app, 2)
        await running.next("ready", url=url)
        assert (await running.probe())["version"] == 2
    assert [(s.phase, s.detail) for s in running.statuses if s != failed] == [
        ("ready", ""),
        ("reloading", "b4.config.py"),
        ("ready", ""),
        ("reloading", "b4.config.py"),
        ("reloading", "b4.config.py"),
        ("ready", ""),
        ("reloading", PROBE_FILE),
        ("ready", ""),
    ]
    assert processes_in(app.root) == []


async def test_the_old_process_exits_in_good_order_before_the_next_loads(tmp_path):
    config = """
    import atexit, time
    diary = open("diary", "a")
    print("load", file=diary, flush=True)
    atexit.register(lambda: time.sleep(0.1) or print("exit", file=diary))
    config = {}
    """
    app = probe_app(tmp_path, {"b4.config.py": config})
    async with supervised(app) as running:
        await running.next("ready")
        save_version(app, 2)
        await running.next("ready")
    assert (app.root / "diary").read_text().split() == ["load", "exit", "load", "exit"]


async def test_a_save_ends_a_load_that_hangs_and_a_request_waits_for_a_slow_one(tmp_path):
    app = probe_app(tmp_path, {"b4.config.py": HANGING_CONFIG})
    async with supervised(app) as running:
        await eventually((app.root / "hanging").exists)
        save(app, "b4.config.py", "config = {}")
        url = httpx.URL((await running.next("ready")).url)
        assert (await running.probe())["version"] == 1

        save(app, "b4.config.py", SLOW_CONFIG)
        await eventually((app.root / "loading").exists)
        reader, writer = await asyncio.open_connection(url.host, url.port)
        with closing(writer):
            writer.write(b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n")
            (app.root / "go").touch()
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"


async def test_a_reload_waits_for_a_run_unless_told_not_to(tmp_path):
    app = probe_app(tmp_path)
    async with supervised(app) as running:
        await running.next("ready")
        run = asyncio.create_task(running.probe(hold="first"))
        await eventually((app.root / "first.held").exists)
        save_version(app, 2)
        await running.next("ready", reload_waiting=True)
        assert (await running.probe())["version"] == 1
        (app.root / "first").touch()
        assert (await run)["version"] == 1
        await running.next("ready", reload_waiting=False)

        run = asyncio.create_task(running.probe(hold="second"))
        await eventually((app.root / "second.held").exists)
        save_version(app, 3)
        await running.next("ready", reload_waiting=True)
        running.supervisor.reload_now()
        await running.next("ready", reload_waiting=False)
        assert "version" not in await run
        assert (await running.probe())["version"] == 3


async def test_the_env_file_that_the_config_names_is_watched_and_masked(tmp_path):
    env_file = tmp_path / "outside.env"
    env_file.write_text("SHOP_API_KEY=sk-0123456789")
    route = "import os\nprint('key', os.environ['SHOP_API_KEY'])\nos.environ['GREETING']\n" + PROBE
    files = {"b4.config.py": "config = {'env': '../outside.env'}", PROBE_FILE: route}
    secrets = SECRETS
    async with supervised(probe_app(tmp_path / "app", files), secrets=secrets) as running:
        await running.next("ready")
        assert "GREETING" in running.supervisor.description.routes[0].fault
        env_file.write_text("SHOP_API_KEY=sk-9876543210\nGREETING=hello")
        await running.next("ready")
        assert (await running.probe())["greeting"] == "hello"
    assert f"key {MASK}" in running.log_text
    assert "sk-" not in running.log_text
    assert (
        secrets.mask("sk-0123456789 sk-9876543210") == f"{MASK}‹SHOP_API_KEY› {MASK}‹SHOP_API_KEY›"
    )
    assert "GREETING" not in os.environ


async def test_a_crash_is_shown_and_retried_ever_more_slowly(tmp_path):
    config = """
    import os
    if os.path.exists("doomed"):
        os.remove("doomed")
        print("last words")
        os._exit(3)
    config = {}
    """
    app = probe_app(tmp_path, {"b4.config.py": config})
    async with supervised(app, watch=False) as running:
        url = (await running.next("ready")).url
        pid = (await running.probe(spawn=True))["pid"]
        strays = [p for p in processes_in(app.root) if p.name() == "sleep"]
        assert len(processes_in(app.root)) == 3  # With the guardian, and no fork server.
        (app.root / "doomed").touch()
        os.kill(pid, signal.SIGKILL)

        first = await running.next("crashed")
        assert "signal 9" in first.detail
        assert "Restarting in 0.5 s" in first.detail
        assert [stray.is_running() for stray in strays] == [False]
        second = await running.next("crashed")
        assert second.detail == "The runtime exited with code 3. Restarting in 1 s.\nlast words"
        await running.next("ready", url=url)


async def test_a_busy_port_is_named_and_can_be_retried(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        async with supervised(probe_app(tmp_path), port=port, watch=False) as running:
            assert f"Port {port} is in use" in (await running.next("failed")).detail
            squatter.close()
            running.supervisor.reload_now()
            await running.next("ready", url=f"http://127.0.0.1:{port}")


async def test_a_broken_store_is_a_failure_and_not_a_crash(tmp_path):
    app = probe_app(tmp_path, {".b4/checkpoints.py.sqlite": "not a database" * 99})
    async with supervised(app, watch=False) as running:
        assert (await running.next("failed")).detail.startswith("Cannot use ")


async def test_a_state_folder_that_cannot_be_made_is_named(tmp_path):
    async with supervised(probe_app(tmp_path, {".b4": "a file"})) as running:
        assert "Cannot write to" in (await running.next("failed")).detail
