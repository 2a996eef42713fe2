"""One model call through a provider's real client, with no runtime around it."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from langchain_core.messages import HumanMessage

from b4tui.protocol.encoder import encode_event
from b4tui.runtime.models.chat_models import chat_model
from b4tui.runtime.models.reply import StreamedReply

ENV_FILE = Path("app/.env")
TOOL = {
    "name": "listDir",
    "description": "List a folder.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}


class Caller:
    def __init__(self, model="openai:test"):
        self.model = chat_model(model, ENV_FILE, max_retries=0)

    async def ask(self, *history):
        self.events = []
        self.reply = StreamedReply(lambda event: self.events.append(encode_event(event)), set())
        model = self.model.bind_tools([{"type": "function", "function": TOOL}])
        return await self.reply.read(model, [HumanMessage("go"), *history], ENV_FILE)

    def of(self, name):
        return [data for event, data in self.events if event == name]


@contextmanager
def provider_server(provider):
    with provider() as server, mock.patch.dict(os.environ, server.environment):
        yield server


def chunk(delta=None, reason=None, **fields):
    """A Chat Completions chunk."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], **fields}
