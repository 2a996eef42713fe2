"""The prompts parked in a Node app's checkpoints, which B4 0.8 shows nowhere else."""

from __future__ import annotations

import json
from collections.abc import Sequence

from b4tui.core.app import App
from b4tui.core.jsontext import dump_json
from b4tui.core.prompts import Prompt
from b4tui.core.sqlite import Database

_PARKED = """
    SELECT writes.thread_id, writes.value FROM json_each(?) AS wanted
    CROSS JOIN writes ON writes.thread_id = wanted.value AND checkpoint_ns = ''
    AND checkpoint_id = (
        SELECT max(checkpoint_id) FROM checkpoints
        WHERE thread_id = wanted.value AND checkpoint_ns = ''
    )
    WHERE channel = '__interrupt__' ORDER BY writes.rowid
"""
# The file is B4's to create and to write, so only the number of its migrations is needed.
_MIGRATIONS = ((),)


def parked_prompts(app: App, thread_ids: Sequence[str]) -> dict[str, list[Prompt]]:
    """By thread, for those of the threads that have any. Blocks."""
    database = Database(app.state_dir / "checkpoints.sqlite", _MIGRATIONS)
    parked: dict[str, list[Prompt]] = {}
    for thread_id, written in database.read(_PARKED, (dump_json(list(thread_ids)),)):
        if prompt := _prompt(written):
            parked.setdefault(thread_id, []).append(prompt)
    return parked


def _prompt(written: bytes | str | None) -> Prompt | None:
    """An app's own interrupt has no id but LangGraph's."""
    try:
        interrupt = json.loads(written or "")
        envelope = interrupt["value"]
    except (ValueError, TypeError, KeyError):
        return None
    return Prompt.from_envelope(envelope) or Prompt.from_envelope(envelope, interrupt.get("id"))
