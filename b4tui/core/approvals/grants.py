"""Approval grants: the single-use tokens that an answer must echo, and B4's file of them."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import astuple, dataclass
from typing import Literal

from b4tui.core.app.folder import App
from b4tui.core.storage.sqlite import Database
from b4tui.core.text.json_text import dump_json

GrantState = Literal["outstanding", "expired", "consumed", "answered", "superseded"]
ConsumeOutcome = Literal["consumed", "already_consumed", "voided", "missing"]

# B4 waits for no lock, so a long prune must not be one transaction.
PRUNE_BATCH = 1000
# B4's names for a grant's fields, less the token's hash.
JSON_FIELDS = {
    "threadId": "thread_id",
    "interruptId": "interrupt_id",
    "checkpointNs": "checkpoint_ns",
    "issuedAt": "issued_at",
    "expiresAt": "expires_at",
    "consumedAt": "consumed_at",
    "consumedDecision": "consumed_decision",
    "voidedAt": "voided_at",
    "consumedBy": "consumed_by",
}

_MIGRATIONS = (
    (
        """CREATE TABLE interrupt_grants (
            thread_id TEXT NOT NULL,
            interrupt_id TEXT NOT NULL,
            checkpoint_ns TEXT NOT NULL,
            token_hash TEXT NOT NULL,
            issued_at TEXT NOT NULL,
            expires_at TEXT,
            consumed_at TEXT,
            consumed_decision TEXT,
            voided_at TEXT,
            PRIMARY KEY (thread_id, interrupt_id)
        )""",
        "CREATE INDEX idx_interrupt_grants_thread ON interrupt_grants(thread_id)",
    ),
    ("ALTER TABLE interrupt_grants ADD COLUMN consumed_by TEXT",),
)
_BY_KEY = "thread_id = ? AND interrupt_id = ?"


def new_token() -> str:
    return f"b4ag_{secrets.token_urlsafe(32)}"


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(frozen=True)
class Grant:
    """One stored grant. It holds the token's hash, never the token."""

    thread_id: str
    interrupt_id: str
    checkpoint_ns: str
    token_hash: str
    issued_at: str
    expires_at: str | None = None
    consumed_at: str | None = None
    consumed_decision: str | None = None
    voided_at: str | None = None
    consumed_by: str | None = None

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(hash_token(token), self.token_hash)

    def state(self, now: str) -> GrantState:
        """Its state. `answered` is the normal end; `consumed`, a run that goes on or died."""
        if self.voided_at:
            return "answered" if self.consumed_at else "superseded"
        if self.consumed_at:
            return "consumed"
        return "expired" if self.expires_at and self.expires_at <= now else "outstanding"


class SqliteGrantStore:
    """`.b4/interrupt-grants.sqlite`, with the methods of B4's `InterruptGrantStore`.

    Every call blocks. Only `issue` and `consume` create the file.
    """

    def __init__(self, app: App) -> None:
        self._database = Database(app.state_dir / "interrupt-grants.sqlite", _MIGRATIONS)

    def issue(self, grant: Grant) -> None:
        values = astuple(grant)
        with self._database.transaction() as connection:
            connection.execute(
                f"INSERT INTO interrupt_grants VALUES ({', '.join('?' * len(values))})", values
            )

    def get(self, thread_id: str, interrupt_id: str) -> Grant | None:
        return next(iter(self._select(f"WHERE {_BY_KEY}", thread_id, interrupt_id)), None)

    def list_for_thread(self, thread_id: str) -> list[Grant]:
        """The thread's grants, oldest first."""
        return self._select("WHERE thread_id = ? ORDER BY issued_at, rowid", thread_id)

    def list_recent(self, limit: int | None = None) -> list[Grant]:
        """The grants, newest first: by row, since `issued_at` has no index."""
        return self._select("ORDER BY rowid DESC LIMIT ?", -1 if limit is None else limit)

    def consume(
        self, *, thread_id: str, interrupt_id: str, decision: str, at: str, by: str | None = None
    ) -> tuple[ConsumeOutcome, Grant | None]:
        """Use a grant up. Of any number of callers, in any processes, one gets `consumed`."""
        key = (thread_id, interrupt_id)
        with self._database.transaction() as connection:
            won = connection.execute(
                "UPDATE interrupt_grants SET consumed_at = ?, consumed_decision = ?, "
                f"consumed_by = ? WHERE {_BY_KEY} AND consumed_at IS NULL AND voided_at IS NULL",
                (at, decision, by, *key),
            ).rowcount
        grant = self.get(*key)
        if won:
            return "consumed", grant
        if grant is None:
            return "missing", None
        return "voided" if grant.voided_at else "already_consumed", grant

    def void_outstanding(
        self, *, thread_id: str, keep_interrupt_ids: Collection[str], at: str
    ) -> int:
        """Void the grants that the thread has moved past, consumed ones included."""
        passed = (
            "WHERE thread_id = ? AND voided_at IS NULL "
            "AND interrupt_id NOT IN (SELECT value FROM json_each(?))"
        )
        parameters = (thread_id, dump_json(list(keep_interrupt_ids)))
        if not self._select(f"{passed} LIMIT 1", *parameters):
            return 0
        with self._database.transaction() as connection:
            return connection.execute(
                f"UPDATE interrupt_grants SET voided_at = ? {passed}", (at, *parameters)
            ).rowcount

    def count(self) -> int:
        return self._count("")

    def count_prunable(self, *, before: str) -> int:
        return self._count("WHERE voided_at < ?", before)

    def prune(self, *, before: str) -> int:
        """Delete the grants voided before a time. Any other may still guard a prompt."""
        rows = self._database.read(
            "SELECT rowid FROM interrupt_grants WHERE voided_at < ?", (before,)
        )
        deleted = 0
        for start in range(0, len(rows), PRUNE_BATCH):
            with self._database.transaction() as connection:
                deleted += connection.executemany(
                    "DELETE FROM interrupt_grants WHERE rowid = ? AND voided_at < ?",
                    [(row[0], before) for row in rows[start : start + PRUNE_BATCH]],
                ).rowcount
        return deleted

    def _select(self, clauses: str, *parameters: object) -> list[Grant]:
        rows = self._database.read(f"SELECT * FROM interrupt_grants {clauses}", parameters)
        return [Grant(**dict(row)) for row in rows]

    def _count(self, clauses: str, *parameters: object) -> int:
        rows = self._database.read(f"SELECT count(*) FROM interrupt_grants {clauses}", parameters)
        return int(rows[0][0]) if rows else 0
