"""Reloads by fork: what the forks must not share, and when the fork server is replaced."""

import os
import signal
import sys

import httpx
import psutil
import pytest

from tests.support.model_server import ModelServer
from tests.support.supervisor import PROBE_FILE, probe_app, processes_in, save, supervised

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

INSPECTOR = """
import os, random, signal, subprocess, sys, tempfile, threading
from langchain_core.utils.uuid import uuid7
from langgraph.checkpoint.base.id import uuid6

AT_LOAD = {
    "drawn": [random.random(), uuid6().node, uuid7().hex[-8:], tempfile.mktemp()],
    "inherited": [
        os.readlink(entry).partition(":")[0]
        for entry in os.scandir("/proc/self/fd")
        if not os.readlink(entry).startswith("/proc")
    ],
    "is_marked": hasattr(random, "mark"),
    "on_sigterm": signal.getsignal(signal.SIGTERM),
    "arguments": sys.argv[1:],
    "greeting": os.environ.get("GREETING"),
}
random.mark = True

def workflow(input):
    stray = subprocess.Popen(["sleep", "600"], start_new_session=True, env={})
    return AT_LOAD | {"parent": os.getppid(), "pid": os.getpid(), "stray": stray.pid}
"""


async def reloaded(running):
    running.supervisor.reload_now()
    await running.next("ready")
    return await running.probe()


async def test_forks_share_only_the_libraries_until_those_change(tmp_path):
    packages = tmp_path / ".venv/lib/python3.11/site-packages"
    packages.mkdir(parents=True)
    (packages / "early.py").touch()
    (packages / "early.pth").write_text("import early")
    (packages / "__pycache__").mkdir()
    app = probe_app(tmp_path, {PROBE_FILE: INSPECTOR, ".env": "GREETING=hello"})
    async with supervised(app) as running:
        await running.next("ready")
        first = await running.probe()
        save(app, ".env", "OTHER=1")
        await running.next("ready")
        second = await running.probe()

        assert first["parent"] == second["parent"]
        assert first["pid"] != second["pid"]
        assert set(first["drawn"]).isdisjoint(second["drawn"])
        assert (first["greeting"], second["greeting"]) == ("hello", None)
        # The standard streams, the supervisor's channel, and the port that the fork has opened.
        assert sorted(second["inherited"]) == ["/dev/null", "pipe", "pipe", "socket", "socket"]
        assert (second["is_marked"], second["arguments"]) == (False, [])
        assert second["on_sigterm"] == signal.SIG_DFL
        assert not psutil.pid_exists(first["stray"])

        (packages / "new-1.0.dist-info").mkdir()
        third = await reloaded(running)
        assert not psutil.pid_exists(second["parent"])

        (packages / "early.py").write_text("# edited")
        fourth = await reloaded(running)
        assert not psutil.pid_exists(third["parent"])

        os.kill(fourth["parent"], signal.SIGKILL)
        assert "signal 9" in (await running.next("crashed")).detail
        left = {process.pid for process in processes_in(app.root)}
        assert left.isdisjoint([fourth["pid"], fourth["stray"]])
    assert processes_in(app.root) == []


async def test_a_process_with_a_second_thread_is_a_spare_and_never_forks(tmp_path):
    packages = tmp_path / ".venv/lib/python3.11/site-packages"
    packages.mkdir(parents=True)
    thread = "threading.Thread(target=time.sleep, args=(600,), daemon=True).start()"
    (packages / "agent.pth").write_text(f"import threading, time; {thread}")
    app = probe_app(tmp_path, {PROBE_FILE: INSPECTOR})
    async with supervised(app) as running:
        await running.next("ready")
        first, second = await running.probe(), await reloaded(running)
        assert first["parent"] != second["parent"]
        assert not psutil.pid_exists(first["stray"])
    assert processes_in(app.root) == []


async def test_a_fork_imports_no_library_for_its_first_answer(tmp_path):
    """If a library moves what `preload` names, reloads become slower and nothing else shows it."""
    route = """
    import sys
    BEFORE = set(sys.modules)
    def workflow(input):
        late = sys.modules.keys() - BEFORE
        return {"late": sorted(name for name in late if not name.startswith("b4app"))}
    """
    agent = "from b4tui.sdk import Agent\nagent = Agent('openai:test')"
    with ModelServer() as model:
        env = f"OPENAI_BASE_URL={model.url}"
        app = probe_app(tmp_path, {PROBE_FILE: route, "src/app/talk/index.py": agent, ".env": env})
        async with supervised(app) as running:
            url = (await running.next("ready")).url
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
                body = {"route": "/talk#agent", "input": "Hello"}
                assert "event: chunk" in (await http.post("/threads/t/runs/stream", json=body)).text
            assert (await running.probe())["late"] == []
