"""What one process on Postgres serves with an instant model, and what it asks of the database."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import psutil

from benchmarks.table import Figure
from tests.support.postgres import Server, sql
from tests.support.replicas import replicas_of
from tests.support.runtime import Runtime, answers, connect

SECONDS = 8
USERS = 16
TURNS_PER_THREAD = 5
_CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"


async def _load(runtime: Runtime, verb: str) -> int:
    """How many turns `USERS` clients finish in `SECONDS`."""
    end = time.monotonic() + SECONDS

    async def user(name: int) -> int:
        for turn in count():
            if time.monotonic() >= end:
                break
            thread = f"{verb}-{name}-{turn // TURNS_PER_THREAD}"
            events = await runtime.send(f"{verb} {turn}", thread=thread)
            if events.prompts:
                body = answers(events.prompts, ["once"])
                events = await runtime.stream("resume", body, thread=thread)
            assert events.text == f"done with {verb} {turn}", events.output
        return turn

    return sum(await asyncio.gather(*map(user, range(USERS))))


def _cpu_s(process: psutil.Process) -> float:
    """With that of its children, living or dead."""
    return float(sum(sum(each.cpu_times()[:4]) for each in (process, *process.children())))


async def _measure(folder: Path, server: Server) -> list[Figure]:
    url = server.new_database()
    settings = {"DATABASE_URL": url, "DEPLOY_LOG": str(folder / "deployed")}
    async with replicas_of(folder, 1, **settings) as [replica], connect(replica.port) as http:
        runtime = Runtime(None, http)
        await runtime.send("chat")
        figures = [
            Figure("Connections of a replica after one turn", sql(url, _CONNECTIONS)[0][0], "")
        ]
        ours, theirs = psutil.Process(replica.process.pid), psutil.Process(server.pid)
        for verb, kind in (("chat", "A plain turn"), ("ship", "A turn with an approved call")):
            before = time.monotonic(), _cpu_s(ours), _cpu_s(theirs)
            turns = await _load(runtime, verb)
            after = time.monotonic(), _cpu_s(ours), _cpu_s(theirs)
            wall, our_cpu, their_cpu = (
                end - start for start, end in zip(before, after, strict=True)
            )
            figures += [
                Figure(f"{kind}: one process, {USERS} clients", turns / wall, "turns/s"),
                Figure(f"{kind}: the replica's CPU time", 1000 * our_cpu / turns, "ms"),
                Figure(f"{kind}: Postgres's CPU time", 1000 * their_cpu / turns, "ms"),
            ]
        busy = sql(url, _CONNECTIONS)[0][0]
        return [
            *figures,
            Figure("Connections of a replica under load", busy, "", most=11),
            Figure("Memory of a replica under load", ours.memory_info().rss / 1e6, "MB"),
        ]


def figures() -> Iterator[Figure]:
    if not shutil.which("postgres"):
        return
    with Server.running() as server, tempfile.TemporaryDirectory() as folder:
        yield from asyncio.run(_measure(Path(folder), server))
