"""A process that uses a provider is killed at random moments."""

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from b4tui.sdk import sandbox
from tests.support.sandboxes import private_podman, require, require_network, require_podman
from tests.support.waiting import wait_until

ROUNDS = int(os.environ.get("B4TUI_FAULT_ROUNDS", 2))
SEEDED = 20

WORKER = f"""
import asyncio, json, sys
from b4tui.sdk import sandbox

kind, options, network, mark, name = json.loads(sys.argv[1])
provider = getattr(sandbox, kind)(**options)

async def work(thread, linger):
    seed = [sandbox.SeedFile(f"seed/{{n}}", b"seed") for n in range({SEEDED})]
    box = await provider.acquire(thread, sandbox.SandboxPolicy(network=network), seed)
    box.filesystem.write_file(sandbox.WORKSPACE / "written", b"whole")
    await box.exec.run_command("printf whole > made", sandbox.WORKSPACE)
    print(thread, flush=True)
    command = f"set -m; exec -a {{mark}} sleep {{linger}} & wait"
    await box.exec.run_command(command, sandbox.WORKSPACE)

async def main():
    lingering = asyncio.ensure_future(work(f"{{name}}-0", 100))
    for number in range(1, 200):
        await work(f"{{name}}-{{number}}", 0)
        await provider.release(f"{{name}}-{{number}}")

asyncio.run(main())
"""


def marked(mark):
    """Processes with the mark in their command line or their variables."""
    found = psutil.process_iter(["cmdline", "environ"])
    return [p for p in found if mark in f"{p.info['cmdline']} {p.info['environ']}"]


@pytest.fixture(params=["bubblewrap", "bubblewrap with a network", "podman"])
def setting(request):
    """The provider's class, its options, its network, and how long a thread's work takes."""
    if request.param == "podman":
        require_podman()
        with private_podman() as podman:
            yield "DockerSandbox", podman.options, "deny", 0.6
            assert podman.containers() == []
    else:
        require("bwrap")
        if has_network := "network" in request.param:
            require_network()
        yield "BubblewrapSandbox", {}, "allow" if has_network else "deny", 0.1


def test_a_kill_leaves_no_process_and_loses_no_file(setting, tmp_path):
    kind, options, network, seconds = setting
    mark, moments = f"mark{os.urandom(6).hex()}", random.Random(19)
    options = {**options, "scope": mark, "storage": str(tmp_path)}
    provider = getattr(sandbox, kind)(**options)
    for number in range(ROUNDS):
        argv = [sys.executable, "-c", WORKER, json.dumps([kind, options, network, mark, number])]
        variables = {**os.environ, "MARK": mark}
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=variables) as worker:
            finished = [worker.stdout.readline().strip()]
            time.sleep(moments.uniform(0, seconds))
            assert marked(mark)
            children = psutil.Process(worker.pid).children()
            worker.kill()
            # In every other round its children die too, as when a supervisor clears up.
            for child in children * (number % 2):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            finished += worker.stdout.read().split()
        if number % 2 and kind == "DockerSandbox":
            asyncio.run(provider.clear_strays())
        wait_until(lambda: not marked(mark))
        asyncio.run(provider.clear_strays())

        assert not list(tmp_path.glob("*/runtimes/*"))
        for thread in finished:
            files = asyncio.run(provider.open_files(thread))
            for name in ("written", "made"):
                assert files.read_file(sandbox.WORKSPACE / name, 9) == b"whole"
        for workspace in tmp_path.glob("*/threads/*"):
            assert len(list(workspace.glob("seed/*"))) == SEEDED
            assert {each.name for each in workspace.iterdir()} <= {"seed", "written", "made"}


@pytest.mark.skipif(sys.platform != "linux", reason="Podman's monitor runs only on Linux")
def test_a_container_that_podman_forgot_is_ended_and_a_live_one_is_spared(tmp_path):
    provider = sandbox.DockerSandbox(scope="s", image="i", command="true", storage=tmp_path)
    live = provider._storage.own_folder()
    (dead := live.with_name("dead")).mkdir()
    (conmon := tmp_path / "conmon").symlink_to(shutil.which("bash"))
    argv = [conmon, "-c", "cat <&0 & echo; wait"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(argv, cwd=dead, **pipes) as forgotten,
        subprocess.Popen(argv, cwd=live, **pipes) as spared,
    ):
        for monitor in (forgotten, spared):
            monitor.stdout.readline()
        asyncio.run(provider.clear_strays())
        wait_until(lambda: forgotten.poll() is not None)
        spared.stdin.write(b"alive\n")
        spared.stdin.flush()
        assert spared.stdout.readline() == b"alive\n"
