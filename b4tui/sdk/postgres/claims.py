"""The tables that say which replicas are up, and which of them has each thread.

A replica holds one advisory lock for as long as its session lasts, and a row counts only while the
lock that it names is held. So a replica that dies frees its threads without writing anything.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from b4tui.sdk.postgres.database import Fence, PostgresDatabase, Schema, take_lock
from b4tui.sdk.postgres.pool import Pool

# Unlogged, since no row outlives the server's sessions, and so a claim waits for no disk.
_SCHEMA = Schema(
    "b4tui_claims_migrations",
    [
        """
        CREATE UNLOGGED TABLE b4tui_replicas (
            lock_key bigint PRIMARY KEY, channel text NOT NULL, folder text NOT NULL
        );
        CREATE UNLOGGED TABLE b4tui_claims (
            thread_id text PRIMARY KEY, token text NOT NULL,
            lock_key bigint NOT NULL, channel text NOT NULL
        )
        """
    ],
)
_IS_GONE = "pg_try_advisory_xact_lock_shared(lock_key)"
_ELSEWHERE = f"SELECT channel FROM b4tui_replicas WHERE folder <> %s AND NOT {_IS_GONE}"
# The row's lock makes the next claim wait for this write. The timeout ends that wait if the
# writer's machine vanishes in the middle.
_HOLDS = f"""
    SELECT set_config('idle_in_transaction_session_timeout', '10s', true) FROM b4tui_claims
    WHERE thread_id = %s AND token = %s AND NOT {_IS_GONE} FOR SHARE
"""


def _new_channel() -> str:
    return f"b4tui_{secrets.token_hex(16)}"


@dataclass(frozen=True)
class Replica:
    """One session of one process. After a reconnection, the process is a new replica."""

    lock_key: int = field(default_factory=lambda: secrets.randbits(63))
    channel: str = field(default_factory=_new_channel)
    """Any role may use any channel, so its name is known only to those who can read the tables."""


@dataclass(frozen=True)
class Holder:
    """The claim that has a thread, and the channel of its replica."""

    token: str
    channel: str


class ClaimTable:
    """The rows of replicas and claims. Every method but `new_fence` blocks."""

    def __init__(self, pool: Pool) -> None:
        self._database = PostgresDatabase(pool, _SCHEMA)

    def enrol(self, replica: Replica, folder: str, *, alone: bool) -> bool:
        """List a replica, unless it must be `alone` and another works from a different folder."""
        with self._database.unfenced() as connection:
            take_lock(connection, "b4tui_replicas")
            for table in ("b4tui_replicas", "b4tui_claims"):
                dead = f"SELECT ctid FROM {table} WHERE {_IS_GONE} FOR UPDATE SKIP LOCKED"
                connection.execute(f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({dead}))")
            if alone and connection.execute(_ELSEWHERE, (folder,)).rowcount:
                return False
            row = (replica.lock_key, replica.channel, folder)
            connection.execute("INSERT INTO b4tui_replicas VALUES (%s, %s, %s)", row)
            return True

    def channels_outside(self, folder: str) -> set[str]:
        """The channels of the live replicas that work from any other folder."""
        return {channel for (channel,) in self._database.read(_ELSEWHERE, folder)}

    def new_fence(self, thread_id: str, token: str) -> Fence:
        return Fence(self._database, _HOLDS, (thread_id, token))

    def take(self, thread_id: str, token: str, replica: Replica) -> bool:
        """Claim a thread that no other live replica has. The caller knows its own claims."""
        taken = self._database.read(
            "INSERT INTO b4tui_claims AS held VALUES (%s, %s, %s, %s) ON CONFLICT (thread_id) "
            "DO UPDATE SET token = excluded.token, lock_key = excluded.lock_key, "
            "channel = excluded.channel WHERE held.lock_key = excluded.lock_key "
            "OR pg_try_advisory_xact_lock_shared(held.lock_key) RETURNING 1",
            *(thread_id, token, replica.lock_key, replica.channel),
        )
        return bool(taken)

    def give_up(self, thread_id: str, token: str) -> None:
        with self._database.connection() as connection:
            sql = "DELETE FROM b4tui_claims WHERE thread_id = %s AND token = %s"
            connection.execute(sql, (thread_id, token))

    def holder(self, thread_id: str) -> Holder | None:
        sql = f"SELECT token, channel FROM b4tui_claims WHERE thread_id = %s AND NOT {_IS_GONE}"
        return next((Holder(*row) for row in self._database.read(sql, thread_id)), None)

    def notify(self, channel: str, payloads: Sequence[str]) -> None:
        """Send all or none, in order. Postgres drops a payload that repeats an earlier one."""
        sql = "SELECT pg_notify(%s, payload) FROM unnest(%s::text[]) payload"
        self._database.read(sql, channel, list(payloads))

    def poll(self, channels: Collection[str], question: str, seconds: float) -> list[str]:
        """Send each channel `question` and where to answer, and return the answers that come."""
        here = _new_channel()
        with self._database.connection() as connection:
            connection.execute(f"LISTEN {here}")
            try:
                sql = "SELECT pg_notify(channel, %s) FROM unnest(%s::text[]) channel"
                connection.execute(sql, (f"{question} {here}", list(channels)))
                answers = connection.notifies(timeout=seconds, stop_after=len(channels))
                return [answer.payload for answer in answers if answer.channel == here]
            finally:
                connection.execute(f"UNLISTEN {here}")
