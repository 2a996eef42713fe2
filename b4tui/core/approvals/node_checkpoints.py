"""What a Node app's checkpoints hold that B4 0.8 shows nowhere else."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from b4tui.core.app.folder import App
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import dump_json

_PARKED = """
    SELECT writes.thread_id, writes.value FROM json_each(?) AS wanted
    CROSS JOIN writes ON writes.thread_id = wanted.value AND checkpoint_ns = ''
    AND checkpoint_id = (
        SELECT max(checkpoint_id) FROM checkpoints
        WHERE thread_id = wanted.value AND checkpoint_ns = ''
    )
    WHERE channel = '__interrupt__' ORDER BY writes.rowid
"""
_LATEST_SUBAGENTS = """
    SELECT checkpoint FROM (
        SELECT checkpoint_ns, max(checkpoint_id) AS checkpoint_id FROM checkpoints
        WHERE thread_id = ?1 AND checkpoint_ns > '' GROUP BY 1 ORDER BY 2 DESC LIMIT ?2
    ) CROSS JOIN checkpoints USING (checkpoint_ns, checkpoint_id)
    WHERE thread_id = ?1 ORDER BY checkpoint_id
"""
# The file is B4's to create and to write, so only the number of its migrations is needed.
_MIGRATIONS = ((),)


def parked_requests(app: App, thread_ids: Sequence[str]) -> dict[str, list[ApprovalRequest]]:
    """The waiting requests, by thread, of the threads that have any. Blocks."""
    parked: dict[str, list[ApprovalRequest]] = {}
    for thread_id, written in _database(app).read(_PARKED, (dump_json(list(thread_ids)),)):
        if request := _request_in(written):
            parked.setdefault(thread_id, []).append(request)
    return parked


def subagent_messages(app: App, thread_id: str, subagents: int) -> list[Any]:
    """The messages of the thread's latest `subagents`, serialized as on the wire. Blocks."""
    messages: list[Any] = []
    for (checkpoint,) in _database(app).read(_LATEST_SUBAGENTS, (thread_id, subagents)):
        with suppress(ValueError, TypeError, KeyError):
            messages += json.loads(checkpoint)["channel_values"]["messages"]
    return messages


def _database(app: App) -> Database:
    return Database(app.state_dir / "checkpoints.sqlite", _MIGRATIONS)


def _request_in(written: bytes | str | None) -> ApprovalRequest | None:
    """The request in a stored interrupt. An app's own has no id but LangGraph's."""
    try:
        interrupt = json.loads(written or "")
        envelope = interrupt["value"]
    except (ValueError, TypeError, KeyError):
        return None
    return ApprovalRequest.from_envelope(envelope) or ApprovalRequest.from_envelope(
        envelope, interrupt.get("id")
    )
