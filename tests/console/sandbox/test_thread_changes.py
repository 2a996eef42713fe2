"""What is shown of a thread's sandbox as the user moves between threads."""

import asyncio
from types import SimpleNamespace

from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.thread_changes import SandboxFile, ThreadChanges
from b4tui.protocol.sandboxes import FileChange
from tests.support.console import attached


async def test_a_diff_that_is_still_being_read_is_not_shown_for_the_next_thread():
    services = Services(attached("http://127.0.0.1:1"))  # Nothing connects to it.
    changes, reading, answer = ThreadChanges(services), asyncio.Queue(), asyncio.Event()

    async def read(path):
        reading.put_nowait(asyncio.current_task())
        await answer.wait()
        return b"of the first thread"

    changes.follow(Conversation(services))
    changes.source = SimpleNamespace(read=read)
    changes.choose(SandboxFile(FileChange("notes.txt", "added"), "added"))
    reader = await reading.get()
    changes.follow(Conversation(services))
    answer.set()
    await asyncio.wait([reader])
    await services.close()

    assert changes.detail is None
