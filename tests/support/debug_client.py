"""The editor's side of the Debug Adapter Protocol."""

import asyncio
import json
from contextlib import asynccontextmanager


class DebugClient:
    def __init__(self, reader, writer):
        self._reader, self._writer, self._sent, self._unread = reader, writer, 0, []

    @classmethod
    @asynccontextmanager
    async def attached(cls, port, breakpoints=()):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            client = cls(reader, writer)
            await client.ask(
                "initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True
            )
            attach = client.send("attach", request="attach", justMyCode=True)
            await client.next(event="initialized")
            for file, line in breakpoints:
                await client.ask(
                    "setBreakpoints", source={"path": str(file)}, breakpoints=[{"line": line}]
                )
            await client.ask("configurationDone")
            await client.next(request_seq=attach)
            yield client
        finally:
            writer.close()

    def send(self, command, **arguments):
        self._sent += 1
        message = {"seq": self._sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(message).encode()
        self._writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return self._sent

    async def ask(self, command, **arguments):
        return await self.next(request_seq=self.send(command, **arguments))

    async def next(self, **fields):
        """The body of the first unread message that has these fields."""
        async with asyncio.timeout(30):
            while not (found := [m for m in self._unread if fields.items() <= m.items()]):
                header = await self._reader.readuntil(b"\r\n\r\n")
                self._unread.append(
                    json.loads(await self._reader.readexactly(int(header.split()[1])))
                )
        self._unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    async def stopped(self):
        """The thread that stops next, and its top frame."""
        thread = (await self.next(event="stopped"))["threadId"]
        return thread, (await self.ask("stackTrace", threadId=thread))["stackFrames"][0]
