"""A supervisor under test, the app that it runs, and ways to look at their processes."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx
import psutil

from b4tui.supervisor.supervisor import Supervisor
from tests.support.apps import write_app
from tests.support.waiting import eventually

# One route that does what its input says, so that one process serves many checks.
PROBE = """
import asyncio, os, pathlib, re, subprocess, sys

VERSION = 1

async def workflow(input):
    if "hold" in input:
        pathlib.Path(input["hold"] + ".held").touch()
        while not os.path.exists(input["hold"]):
            await asyncio.sleep(0.01)
    if "spawn" in input:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
    if "jam" in input:
        pathlib.Path(input["jam"]).touch()
        re.match("(a+)+$", "a" * 99 + "b")
    return {"version": VERSION, "pid": os.getpid(), "greeting": os.environ.get("GREETING")}
"""
PROBE_FILE = "src/app/probe/index.py"


def probe_app(root, files=None):
    return write_app(root, {PROBE_FILE: PROBE, **(files or {})})


def save(app, name, text):
    (app.root / name).write_text(text)


def save_version(app, version):
    save(app, PROBE_FILE, PROBE.replace("VERSION = 1", f"VERSION = {version}"))


async def probe(url, **input):
    async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
        thread = (await client.post("/threads")).json()["thread_id"]
        body = {"route": "/probe#workflow", "input": input}
        return (await client.post(f"/threads/{thread}/runs/wait", json=body)).json()


class Supervised:
    def __init__(self, app, **options):
        self.statuses = []
        self.supervisor = Supervisor(app, on_status=self.statuses.append, **options)
        self.task = asyncio.create_task(self.supervisor.run())
        self._seen = 0

    async def next(self, phase, **fields):
        """The next status that matches, after those already returned."""

        def find():
            if self.task.done():
                self.task.result()
            for index, status in enumerate(self.statuses[self._seen :], self._seen):
                if all(getattr(status, k) == v for k, v in {"phase": phase, **fields}.items()):
                    self._seen = index + 1
                    return status
            return None

        try:
            return await eventually(find, timeout=60)
        except TimeoutError:
            raise AssertionError(f"never {phase}:\n{self.log_text}") from None

    async def probe(self, **input):
        return await probe(self.supervisor.status.url, **input)

    @property
    def log_text(self):
        return "\n".join(line.text for line in self.supervisor.log)

    async def stop(self):
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task


@asynccontextmanager
async def supervised(app, **options):
    running = Supervised(app, **options)
    try:
        yield running
    finally:
        await running.stop()


def processes_in(folder):
    """The live processes that work in `folder`, as everything started for an app does."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
