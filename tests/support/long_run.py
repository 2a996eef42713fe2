"""One run that reads a 4 KB file again and again, and the space that its history takes."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass

from b4tui.core.model_calls.call_files import CallFiles
from tests.support.postgres import sql
from tests.support.runtime import Runtime

AGENT = """
from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall

def script(messages):
    wanted = int(next(m.text for m in messages if m.type == "human"))
    if sum(m.type == "tool" for m in messages) == wanted:
        return Reply("Done.")
    return Reply(tool_calls=[ToolCall("readFile", {"path": "page.txt"})])

agent = Agent(ScriptedModel(script))
"""
FILES = {
    "b4.config.py": "config = {}",
    "src/app/chat/index.py": AGENT,
    "workspace/page.txt": random.Random(0).randbytes(2048).hex(),
}


def on_postgres(url):
    return {
        "b4.config.py": "from b4tui.sdk import postgres\n"
        f"config = {{'checkpointer': postgres.PostgresCheckpointer(postgres.create_pool({url!r}))}}"
    }


def file_bytes(app):
    """With SQLite's log and its index."""
    return sum(path.stat().st_size for path in app.state_dir.glob("checkpoints.py.sqlite*"))


def record_bytes(app):
    return sum(path.stat().st_size for path in CallFiles(app, "t").folder.iterdir())


def table_bytes(url):
    """With indexes and out-of-line values."""
    query = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables"
    return int(sql(url, query)[0][0])


@dataclass
class Sizes:
    thread: int = 0
    empty: int = 0
    peak: int = 0
    deleted: int = 0
    records: int = 0


async def read_often(app, reads, stored_bytes, interval=0.05):
    sizes = Sizes()
    async with Runtime.serving(app) as runtime:
        await runtime.http.get("/readyz")
        sizes.empty = stored_bytes()
        run = asyncio.create_task(runtime.send(str(reads)))
        while not run.done():
            await asyncio.wait([run], timeout=interval)
            with suppress(FileNotFoundError):
                sizes.peak = max(sizes.peak, await asyncio.to_thread(stored_bytes))
        assert run.result().outcomes == ["completed"] * reads
        sizes.thread = len((await runtime.http.get("/threads/t/state")).content)
        sizes.records = record_bytes(app)
        assert (await runtime.http.delete("/threads/t")).status_code == 204
        sizes.deleted = stored_bytes()
    return sizes
