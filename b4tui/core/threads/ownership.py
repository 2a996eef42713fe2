"""The keys of a thread's metadata that say whose it is. Only the runtime writes them."""

from __future__ import annotations

from b4tui.core.threads.thread_store import Thread

OWNER_KEY = "b4:owner"
STAMP_KEY = "b4:access"


def owner_of(thread: Thread) -> str | None:
    owner = thread.metadata.get(OWNER_KEY)
    return owner if isinstance(owner, str) else None
