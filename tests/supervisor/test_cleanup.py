"""A console in a real terminal is ended, while its runtime is stuck and has left a stray."""

import asyncio
import os
import pty
import subprocess
import sys

import pytest

from tests.support.supervisor import probe, probe_app, processes_in
from tests.support.waiting import eventually

CONSOLE = """
import asyncio, os, pathlib, sys
from b4tui.core.app.folder import App
from b4tui.supervisor.supervisor import Supervisor

os.login_tty(os.dup(0))
root = pathlib.Path(sys.argv[1])
on_status = lambda status: status.url and (root / "url").write_text(status.url)
asyncio.run(Supervisor(App(root), on_status=on_status).run())
"""


def has_terminal(pid):
    """psutil lists the terminals once, so it misses one that was opened later."""
    name = subprocess.run(["ps", "-o", "tty=", "-p", str(pid)], capture_output=True).stdout
    return bool(name.strip(b" ?\n"))


@pytest.mark.parametrize("ending", ["sigkill", "closed terminal", "ctrl+c"])
async def test_no_process_outlives_the_console(tmp_path, ending):
    app = probe_app(tmp_path)
    master, terminal = pty.openpty()
    console = subprocess.Popen([sys.executable, "-c", CONSOLE, app.root], stdin=terminal)
    os.close(terminal)
    with open(master, "wb", buffering=0) as keyboard:  # noqa: PTH123
        try:
            url_file = app.root / "url"
            url = await eventually(lambda: url_file.exists() and url_file.read_text(), timeout=90)
            jammed = asyncio.create_task(probe(url, spawn=True, jam="jammed"))
            await eventually((app.root / "jammed").exists)
            # The guardian, the fork server, the runtime and the stray.
            await eventually(lambda: len(processes_in(app.root)) == 4)
            assert has_terminal(console.pid)
            assert not any(has_terminal(process.pid) for process in processes_in(app.root))

            if ending == "sigkill":
                console.kill()
            elif ending == "closed terminal":
                keyboard.close()
            else:
                keyboard.write(b"\x03")
            await eventually(lambda: console.poll() is not None)
            await eventually(lambda: not processes_in(app.root))
            await asyncio.gather(jammed, return_exceptions=True)
        finally:
            console.kill()
            console.wait()
