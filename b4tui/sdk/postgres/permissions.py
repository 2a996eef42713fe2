"""The rules that "always" saves, in the table `b4tui_rules`."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

from b4tui.core.config import parse_config
from b4tui.core.permissions.rules import Decision, Mode, Policy, RuleSet
from b4tui.sdk.postgres.database import PostgresDatabase, Schema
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
        self._database.write(
            "INSERT INTO b4tui_rules (effect, key, pattern) SELECT 'allow', %s::text, %s::text "
            "EXCEPT SELECT effect, key, pattern FROM b4tui_rules",
            *(key, pattern),
        )
        self._policy = None

    def _read(self) -> Policy:
        saved: dict[str, dict[str, list[str]]] = {"allow": {}, "deny": {}}
        # One at a time, so that a slow reading cannot replace a later one.
        with self._database.connection() as connection, self._loading:
            rows = connection.execute("SELECT effect, key, pattern FROM b4tui_rules")
            for effect, key, pattern in rows:
                saved[effect].setdefault(key, []).append(pattern)
            policy = self._policy = replace(self._fixed, saved=RuleSet(**saved))
        return policy
