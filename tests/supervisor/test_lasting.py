"""A runtime lasts while anyone uses it, and no longer."""

import asyncio
import json
import subprocess

from b4tui.console.session.target import Target
from tests.support.console import open_screen
from tests.support.supervisor import probe, probe_app, processes_in, supervised
from tests.support.terminal import PROGRAM
from tests.support.waiting import eventually

# More than a pipe holds, printed once the first run has been let go.
NOISY = """
import asyncio, os, pathlib

async def workflow(input):
    pathlib.Path(input["hold"] + ".held").touch()
    while not os.path.exists(input["hold"]):
        await asyncio.sleep(0.01)
    print("x" * 300_000)
    return os.getpid()
"""


async def test_the_first_run_to_end_leaves_the_runtime_to_the_second(tmp_path):
    app = probe_app(tmp_path, {"src/app/noisy/index.py": NOISY})
    runs = {}
    try:
        for name in ("first", "second"):
            command = [*PROGRAM, "run", "/noisy", json.dumps({"hold": name})]
            runs[name] = subprocess.Popen(command, cwd=app.root, stdout=subprocess.PIPE)
            await eventually((app.root / f"{name}.held").exists, timeout=90)
        answers = []
        for name, process in runs.items():
            (app.root / name).touch()
            answers.append((process.communicate(timeout=30)[0], process.returncode))
    finally:
        for process in runs.values():
            process.kill()
    assert answers == [(b"%d\n" % int(answers[0][0]), 0)] * 2
    await eventually(lambda: not processes_in(app.root))
    assert not (app.console_dir / "runtime.json").exists()


async def test_a_consoles_run_outlasts_the_owner_and_quitting_asks_before_it_ends_one(tmp_path):
    app = probe_app(tmp_path)
    async with supervised(app, watch=False) as owner:
        url = (await owner.next("ready")).url
        async with open_screen(Target(app), route="/probe") as screen:
            await screen.see("shared", "● ready")
            screen.model.threads.send('{"hold": "ours"}')
            await eventually((app.root / "ours.held").exists)
            assert owner.supervisor.runs_ended_by_leaving(0, 1) == 0
            assert owner.supervisor.runs_ended_by_leaving(0, 2) == 2
            await owner.stop()
            assert await screen.model.runs_ended_by_quitting() == 1
            (app.root / "ours").touch()
            await screen.model.threads.current.wait()
            assert screen.model.threads.current.follower.outcome.output["version"] == 1

            def taken_over():
                status = screen.model.connection.status
                return (status.phase, status.url, status.shared) == ("ready", url, False)

            await eventually(taken_over, timeout=90)
            assert await screen.model.runs_ended_by_quitting() == 0
            theirs = asyncio.create_task(probe(url, hold="theirs"))
            await eventually((app.root / "theirs.held").exists)
            await screen.press("ctrl+q")
            await screen.see("1 run in progress")
            await screen.press("escape", "ctrl+c", "ctrl+c")
            await screen.see("1 run in progress")
            assert screen.app.return_code is None
            await screen.click("y quit")
            await eventually(lambda: screen.app.return_code == 0)
    await asyncio.gather(theirs, return_exceptions=True)
    assert processes_in(app.root) == []
