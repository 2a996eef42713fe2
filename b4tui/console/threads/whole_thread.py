"""A whole thread, read once, to print or export."""

from __future__ import annotations

from dataclasses import dataclass

from b4tui.console.session.services import Services
from b4tui.console.threads import export
from b4tui.console.threads.run_follower import Follower
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.threads.thread_store import Thread


@dataclass(frozen=True)
class ThreadReading:
    thread: Thread
    title: str
    transcript: Transcript

    def text(self, *, as_json: bool) -> safe.Text:
        if as_json:
            return safe.json(dump_json(self.to_json(), indent=2))
        return safe.prose(self.to_markdown())

    def to_markdown(self) -> str:
        title = export.literal(safe.line(self.title or self.thread.thread_id))
        return f"# {title}\n\n{export.to_markdown(self.transcript.blocks)}".rstrip()

    def to_json(self) -> JsonObject:
        blocks = [export.to_json(block) for block in self.transcript.blocks]
        return vars(self.thread) | {"title": self.title, "transcript": blocks}


async def read_thread(services: Services, thread_id: str) -> ThreadReading:
    """Read a thread as it was last saved. A run in progress is not waited for."""
    client = await services.connection.client()
    thread = await client.get_thread(thread_id)
    follower = Follower(services)
    await follower.read_state(client, thread_id, live=thread.status == "busy")
    note = (await services.on_disk(services.journal.notes, [thread_id])).get(thread_id)
    return ThreadReading(thread, note.title if note else "", follower.transcript)
