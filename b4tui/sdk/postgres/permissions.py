"""The rules that "always" and the console save, in the table `b4tui_rules`."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from b4tui.core.config import parse_config
from b4tui.core.permissions.rules import Decision, Entry, Mode, Policy, RuleSet
from b4tui.core.text.json_text import JsonObject
from b4tui.sdk.postgres.database import PostgresDatabase, Schema, take_lock
from b4tui.sdk.postgres.pool import Pool

# No unique key: a pattern may be too long for an index, and a rule saved twice does no harm.
_SCHEMA = Schema(
    "b4tui_rules_migrations",
    [
        """CREATE TABLE b4tui_rules (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            effect text NOT NULL CHECK (effect IN ('allow', 'deny')),
            key text NOT NULL,
            pattern text NOT NULL,
            created_at timestamptz NOT NULL DEFAULT now()
        )"""
    ],
)
_ADD = """
    INSERT INTO b4tui_rules (effect, key, pattern)
    SELECT %(effect)s::text, %(key)s::text, %(pattern)s::text
    EXCEPT SELECT effect, key, pattern FROM b4tui_rules
"""
_REMOVE = """
    DELETE FROM b4tui_rules WHERE effect = %(effect)s AND key = %(key)s AND pattern = %(pattern)s
"""


class PostgresPermissionStore:
    """`permissions.store`. `mode`, `allow` and `deny` stand in for the config keys so named."""

    def __init__(
        self,
        pool: Pool,
        *,
        mode: Mode = "interactive",
        allow: Mapping[str, Sequence[str]] | None = None,
        deny: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        given = {"mode": mode, "allow": allow or {}, "deny": deny or {}}
        self._database = PostgresDatabase(pool, _SCHEMA)
        self._fixed = Policy(mode, parse_config({"permissions": given}).permissions.rules)
        self._policy: Policy | None = None
        self._loading = threading.Lock()

    @property
    def mode(self) -> Mode:
        return self._fixed.mode

    def load(self) -> None:
        self._read()

    def match(self, key: str, candidate: str) -> Decision:
        return (self._policy or self._read()).check(key, candidate).decision

    def path_denials(self) -> list[tuple[str, str]]:
        return [(e.key, e.pattern) for e in (self._policy or self._read()).path_denials()]

    def add_allow(self, key: str, pattern: str) -> None:
        self.change_rules([asdict(Entry("allow", key, pattern))], [])

    def list_rules(self) -> list[JsonObject]:
        """Each rule's `effect`, `key` and `pattern`, and its `source`: `config` or `saved`."""
        policy = self._read()
        return list(map(asdict, [*policy.config.entries("config"), *policy.saved.entries("saved")]))

    def change_rules(
        self, add: Sequence[JsonObject], remove: Sequence[JsonObject]
    ) -> tuple[list[JsonObject], list[JsonObject]]:
        """Change the saved rules in one transaction. Return those really added, and removed."""
        with self._database.transaction() as connection:
            take_lock(connection, "b4tui_rules")
            removed = [rule for rule in remove if connection.execute(_REMOVE, rule).rowcount]
            added = [rule for rule in add if connection.execute(_ADD, rule).rowcount]
        self._policy = None
        return added, removed

    def _read(self) -> Policy:
        saved: dict[str, dict[str, list[str]]] = {"allow": {}, "deny": {}}
        # One at a time, so that a slow reading cannot replace a later one.
        with self._database.connection() as connection, self._loading:
            rows = connection.execute("SELECT effect, key, pattern FROM b4tui_rules ORDER BY id")
            for effect, key, pattern in rows:
                saved[effect].setdefault(key, []).append(pattern)
            policy = self._policy = replace(self._fixed, saved=RuleSet(**saved))
        return policy
