"""Three replicas serve turns with approvals, while they are killed and Postgres restarts.

`B4TUI_REPLICA_TURNS=2000` runs the long form.
"""

import asyncio
import json
import os
import random
import signal
import time
from collections import Counter, defaultdict
from itertools import count, cycle

import httpx
import pytest
from httpx_sse import aconnect_sse

from tests.support.replicas import replicas_of, round_robin
from tests.support.runtime import Events, answers, say
from tests.support.waiting import eventually

TURNS = int(os.environ.get("B4TUI_REPLICA_TURNS", 36))
TURNS_BETWEEN_FAULTS = min(TURNS // 3, 50)
IS_LONG = TURNS > 100
USERS = 6
MESSAGES_PER_THREAD = 12
FREE_WITHIN_S = 15


class Users:
    """Clients that send each message with a rival, and each answer twice."""

    def __init__(self, http):
        self.http = http
        self.replies = defaultdict(list)
        self.answered = set()
        self.outcomes = Counter()
        self.longest_busy_s = 0
        self._labels = count()

    @property
    def turns(self):
        return sum(map(len, self.replies.values()))

    async def talk(self, user, is_over):
        for message in count():
            if is_over():
                return
            thread = f"{user}-{message // MESSAGES_PER_THREAD}"
            if message % 3:
                await self._ship(thread)
            else:
                await asyncio.gather(self._send(thread, "chat"), self._send(thread, "chat"))
            await self.wait_until_free(thread)

    async def wait_until_free(self, thread):
        busy_since = None
        while (found := await self.get(thread)) and found["status"] == "busy":
            busy_since = busy_since or time.monotonic()
            self.longest_busy_s = max(self.longest_busy_s, time.monotonic() - busy_since)
            assert self.longest_busy_s < FREE_WITHIN_S, f"{thread} stays busy"
            await asyncio.sleep(0.05)

    async def get(self, path):
        """The reply, or None for a 404, once a replica and the database are up."""
        async with asyncio.timeout(60):
            while True:
                try:
                    response = await self.http.get(f"/threads/{path}")
                except httpx.TransportError:
                    continue
                if response.status_code != 500:
                    return response.json() if response.is_success else None
                await asyncio.sleep(0.05)

    async def _ship(self, thread):
        await self._send(thread, "ship")
        # An answer whose stream broke is sent again for as long as the prompt is listed.
        while (found := await self.get(f"{thread}/pending_interrupts")) and found["interrupts"]:
            [prompt] = (each["value"] for each in found["interrupts"])
            self.answered.add(prompt["interruptId"])
            body = answers([prompt], ["once"])
            await asyncio.gather(*(self._run(thread, "resume", body) for _ in range(2)))

    async def _send(self, thread, verb):
        await self._run(thread, "runs/stream", say(f"{verb} {next(self._labels)}"))

    async def _run(self, thread, path, body):
        self.replies.setdefault(thread, [])
        events, url = Events(), f"/threads/{thread}/{path}"
        try:
            async with aconnect_sse(self.http, "POST", url, content=json.dumps(body)) as source:
                if (status := source.response.status_code) != 200:
                    self.outcomes[f"status {status}"] += 1
                    return
                async for event in source.aiter_sse():
                    events.append((event.event, event.json()))
        except httpx.TransportError:
            pass
        if not events.of("done"):
            self.outcomes["broken"] += 1
        elif "error" in events.output:
            self.outcomes["failed"] += 1
        elif events.prompts:
            self.outcomes["parked"] += 1
        else:
            self.replies[thread].append(events.text)


async def cause_faults(users, replicas, postgres):
    chance, caused = random.Random(20), Counter()
    for fault in cycle(("kill", "crash", "kill", "kill", "restart")):
        due = (caused.total() + 1) * TURNS_BETWEEN_FAULTS
        if due >= TURNS:
            break
        await eventually(lambda due=due: users.turns >= due, timeout=300)
        if fault == "kill":
            await (victim := chance.choice(replicas)).kill()
            if IS_LONG:
                await victim.start()
        else:
            how = signal.SIGQUIT if fault == "crash" else signal.SIGINT
            await asyncio.to_thread(postgres.restart, how)
        caused[fault] += 1
    return caused


@pytest.mark.timeout(120 + TURNS)
async def test_no_call_runs_twice_no_reply_is_lost_and_no_thread_stays_busy(
    postgres_server, postgres_url, tmp_path
):
    log = tmp_path / "deployed"
    settings = {"DATABASE_URL": postgres_url, "DEPLOY_LOG": str(log), "DEPLOY_S": "0.05"}
    async with (
        replicas_of(tmp_path, 3, **settings) as replicas,
        round_robin(replicas) as port,
        httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}",
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=60,
            trust_env=False,
            verify=False,
        ) as http,
    ):
        users, began = Users(http), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            faults = tasks.create_task(cause_faults(users, replicas, postgres_server))
            for user in range(USERS):
                tasks.create_task(users.talk(user, lambda: faults.done() and users.turns >= TURNS))
        lost = []
        for thread, replies in users.replies.items():
            await users.wait_until_free(thread)
            state = await users.get(f"{thread}/state")
            stored = [m["kwargs"]["content"] for m in state["values"]["messages"]] if state else []
            lost += [reply for reply in replies if stored.count(reply) != 1]

    runs = Counter(log.read_text().splitlines())
    finished = [each for replies in users.replies.values() for each in replies]
    shipped = [each.removeprefix("done with ") for each in finished if "ship" in each]
    print(
        f"{len(finished)} turns ({len(shipped)} with an approval) on {len(users.replies)} threads "
        f"in {time.monotonic() - began:.0f} s; faults {dict(faults.result())}; other requests "
        f"{dict(users.outcomes)}; {len(users.answered)} prompts answered, {len(runs)} calls run, "
        f"{runs.total() - len(runs)} twice; {len(lost)} replies lost; "
        f"longest seen busy {users.longest_busy_s:.2f} s"
    )
    assert [label for label, times in runs.items() if times > 1] == []
    assert lost == []
    assert set(shipped) <= set(runs)
    assert shipped
    assert users.outcomes["status 409"]
    assert users.outcomes["broken"] + users.outcomes["failed"], "no fault hit a run"
