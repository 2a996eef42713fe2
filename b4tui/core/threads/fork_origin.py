"""Where a fork came from, as its thread's metadata says."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.thread_store import Thread

_KEY = "forked_from"


@dataclass(frozen=True)
class ForkOrigin:
    thread_id: str
    turn: int | None = None
    """How many turns the two share, unless the fork began at a graph's step."""
    checkpoint_id: str | None = None
    model: str | None = None
    """What the fork's agent uses in place of its own model."""

    @classmethod
    def of(cls, thread: Thread) -> ForkOrigin | None:
        """None for any other thread. A client can put anything in the metadata."""
        given = thread.metadata.get(_KEY)
        if not isinstance(given, dict) or not isinstance(given.get("thread_id"), str):
            return None
        kinds = {"turn": int, "checkpoint_id": str, "model": str}
        known = {name: given[name] for name in kinds if type(given.get(name)) is kinds[name]}
        return cls(given["thread_id"], **known)

    @property
    def metadata(self) -> JsonObject:
        return {_KEY: {name: value for name, value in asdict(self).items() if value is not None}}


def fork_model(thread: Thread) -> str | None:
    origin = ForkOrigin.of(thread)
    return origin.model if origin else None
