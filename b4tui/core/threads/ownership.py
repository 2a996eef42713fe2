"""The keys of a thread's metadata that say whose it is. Only the runtime writes them."""

from __future__ import annotations

from b4tui.core.threads.thread_store import Thread

OWNER_KEY = "b4:owner"
STAMP_KEY = "b4:access"
MAX_ASKED_THREADS = 500
"""How many threads one request may ask about, to learn which of them its caller can read."""


def owner_of(thread: Thread) -> str | None:
    owner = thread.metadata.get(OWNER_KEY)
    return owner if isinstance(owner, str) else None
