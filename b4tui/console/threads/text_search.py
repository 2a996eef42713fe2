"""Finding text in a transcript, and in every thread."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from b4tui.client.errors import RefusedError
from b4tui.console.session.services import Services
from b4tui.console.threads.export import plain_text
from b4tui.console.threads.run_follower import Follower
from b4tui.console.threads.thread_list import ThreadDirectory, ThreadEntry
from b4tui.console.transcript.blocks import Block, ToolBlock, UsageBlock
from b4tui.core.text import safe
from b4tui.protocol.events import Snapshot

CONTEXT_CHARS = 30
EXCERPT_CHARS = 160


@dataclass(frozen=True)
class Hit:
    """A block that has the text."""

    index: int
    depth: float
    """How far into the block it first comes, from 0 to 1."""
    excerpt: str


def find_in(blocks: Sequence[Block], text: str) -> list[Hit]:
    """The blocks that have the text, in any letter case."""
    hits, wanted = [], text.lower()
    for index, block in enumerate(blocks if wanted.strip() else ()):
        whole = _words(block)
        if (at := whole.lower().find(wanted)) >= 0:
            excerpt = whole[max(at - CONTEXT_CHARS, 0) :][:EXCERPT_CHARS]
            hits.append(Hit(index, at / len(whole), safe.line(excerpt)))
    return hits


async def find_everywhere(
    services: Services, text: str
) -> AsyncIterator[tuple[ThreadEntry, list[Hit]]]:
    """Each thread, newest first, with its hits. Only the runtime can read a history."""
    directory = ThreadDirectory(services.target.app, services.journal, services.stores)
    for entry in await asyncio.to_thread(directory.entries):
        client, thread_id = await services.connection.client(), entry.thread.thread_id
        try:
            state = await client.state(thread_id)
        except RefusedError:  # It was deleted, or is not ours to see.
            continue
        transcript = await Follower(services).rebuild(client, thread_id, state or Snapshot(()))
        yield entry, await asyncio.to_thread(find_in, transcript.blocks, text)


def _words(block: Block) -> str:
    if isinstance(block, ToolBlock):
        result = block.offload.preview if block.offload else block.result or ""
        return "\n".join([block.name, block.arguments, *map(_words, block.children), result])
    return "" if isinstance(block, UsageBlock) else plain_text(block)
