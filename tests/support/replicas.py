"""Replicas of one app under `b4tui start`, behind a round-robin proxy on loopback."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from itertools import count

from tests.support.apps import write_app

# Grants stay off, so that only the claims keep an approved call from running twice.
SHIPPING_APP = {
    "b4.config.py": """
        import os
        from b4tui.sdk import postgres

        pool = postgres.create_pool(os.environ["DATABASE_URL"])
        config = {
            "checkpointer": postgres.PostgresCheckpointer(pool),
            "threadsStore": postgres.PostgresThreadStore(pool),
            "permissions": {"store": postgres.PostgresPermissionStore(pool)},
        }
    """,
    "src/app/chat/index.py": """
        from b4tui.sdk import Agent
        from b4tui.sdk.scripted import Reply, ScriptedModel, ToolCall

        def script(messages):
            asked = next(m.text for m in reversed(messages) if m.type == "human")
            if asked.startswith("ship") and messages[-1].type == "human":
                return Reply(tool_calls=[ToolCall("deploy", {"label": asked})])
            return Reply(f"done with {asked}")

        agent = Agent(ScriptedModel(script), "Be brief.", approve=["deploy"])
    """,
    "src/app/chat/tools/deploy.py": '''
        import os, time

        def deploy(label: str) -> str:
            """Ship it."""
            with open(os.environ["DEPLOY_LOG"], "a") as log:
                log.write(label + "\\n")
            time.sleep(float(os.environ.get("DEPLOY_S", 0)))
            return "shipped"
    ''',
}


class Replica:
    """One process at a time, in a folder of its own."""

    def __init__(self, folder, environment):
        self.root = write_app(folder, SHIPPING_APP).root
        self.port = self.process = None
        self._environment = os.environ | environment
        self._log = folder / "log"

    async def start(self):
        with self._log.open("w") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "b4tui", "start", "--host", "127.0.0.1", "--port", "0"),
                cwd=self.root,
                env=self._environment,
                stdout=log,
                stderr=log,
            )
        while not (found := [each for each in self._lines() if "start listening on" in each]):
            assert self.process.returncode is None, self._log.read_text()
            await asyncio.sleep(0.05)
        self.port = int(json.loads(found[0])["url"].rpartition(":")[2])

    async def kill(self):
        self.port = None
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    def _lines(self):
        return self._log.read_text().split("\n")[:-1]


@asynccontextmanager
async def replicas_of(folder, number, **environment):
    replicas = [Replica(folder / str(each), environment) for each in range(number)]
    try:
        await asyncio.gather(*(replica.start() for replica in replicas))
        yield replicas
    finally:
        for replica in replicas:
            await replica.kill()


@asynccontextmanager
async def round_robin(replicas):
    """The port of a proxy that gives each connection to the next replica that is up."""
    turns = count()

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        ports = [replica.port for replica in replicas if replica.port]
        try:
            back = await asyncio.open_connection("127.0.0.1", ports[next(turns) % len(ports)])
        except OSError:
            writer.close()
        else:
            await asyncio.gather(pipe(reader, back[1]), pipe(back[0], writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        yield proxy.sockets[0].getsockname()[1]
