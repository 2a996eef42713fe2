"""An app with a route for each of several servers, so that one thread can change provider."""

import os
from contextlib import ExitStack, asynccontextmanager

from tests.support.apps import write_app
from tests.support.runtime import CHAT, Runtime, answers, say

AGENT = """
    from b4tui.sdk import Agent
    agent = Agent({model!r}, "Be brief.", approve=["deploy"])
"""


class Fleet:
    def __init__(self, runtime, servers):
        self.runtime, self.servers = runtime, servers

    @classmethod
    @asynccontextmanager
    async def serving(cls, root, *servers, config=None, tools=None, source=None):
        """Each route plans, and has the workspace tools, `deploy` and these `tools`.

        `source` replaces the routes' own index.py.
        """
        files = {"workspace/notes.txt": "one\n", "b4.config.py": f"config = {config or {}!r}"}
        tools = {"deploy": CHAT["src/app/chat/tools/deploy.py"], **(tools or {})}
        with ExitStack() as stack:
            for number, server in enumerate(servers):
                os.environ.update(stack.enter_context(server).environment)
                folder = f"src/app/r{number}"
                files[f"{folder}/index.py"] = source or AGENT.format(model=server.model)
                files[f"{folder}/plan.md"] = "- [ ] Ship\n"
                files |= {f"{folder}/tools/{name}.py": code for name, code in tools.items()}
            async with Runtime.serving(write_app(root / "app", files)) as runtime:
                yield cls(runtime, servers)

    async def send(self, server, content="go", **options):
        body = say(content, route=self._route(server))
        return await self.runtime.stream("runs/stream", body, **options)

    async def answer(self, server, parked, decision, **options):
        body = answers(parked.prompts, [decision] * len(parked.prompts))
        return await self.runtime.stream("resume", body | {"route": self._route(server)}, **options)

    def _route(self, server):
        os.environ.update(server.environment)  # A route's model reads these at its first call.
        return f"/r{self.servers.index(server)}#agent"
