"""Making a change in `memory.sqlite` while holding its lock for as short a time as can be.

B4 does not wait for a lock: a write of its own that meets ours fails. So the rows are staged in
temporary tables, and one statement checks and writes them all, with no Python run in between.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable

from b4tui.core.memory.changes import Change, ConflictError
from b4tui.core.memory.rows import Row
from b4tui.core.memory.sqlite.tables import stored_columns

_CONFLICT = "changed meanwhile"

_STAGE = """
PRAGMA foreign_keys = ON;
PRAGMA synchronous = NORMAL;
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE relied_on (id TEXT PRIMARY KEY);
CREATE TEMP TABLE expected ({columns}, token_count);
CREATE TEMP TABLE removed (id);
CREATE TEMP TABLE written ({columns});
CREATE TEMP TABLE retokenized (id);
CREATE TEMP TABLE new_tokens (memory_id, token);
CREATE TEMP VIEW found AS
    SELECT {columns}, (SELECT count(*) FROM memory_tokens WHERE memory_id = memories.id)
    FROM memories WHERE id IN relied_on;
CREATE TEMP VIEW change AS SELECT 1;
CREATE TEMP TRIGGER apply INSTEAD OF INSERT ON change BEGIN
    SELECT RAISE(ABORT, '{conflict}')
    WHERE EXISTS (SELECT * FROM found EXCEPT SELECT * FROM expected)
       OR (SELECT count(*) FROM found) != (SELECT count(*) FROM expected);
    DELETE FROM memories WHERE id IN removed;
    INSERT INTO memories ({columns}) SELECT * FROM written WHERE true
        ON CONFLICT (id) DO UPDATE SET {updates};
    DELETE FROM memory_tokens WHERE memory_id IN retokenized;
    INSERT INTO memory_tokens (memory_id, token) SELECT * FROM new_tokens;
END;
"""


def stage(connection: sqlite3.Connection, change: Change) -> None:
    """Takes no lock."""
    columns = stored_columns(connection)
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns[1:])
    connection.executescript(
        _STAGE.format(columns=", ".join(columns), updates=updates, conflict=_CONFLICT)
    )

    def fill(table: str, width: int, rows: Iterable[tuple[object, ...]]) -> None:
        connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * width)})", rows)

    width = len(columns)
    written = [row for row in change.after.values() if row]
    retokenized = [row for row in written if row.tokens != _tokens(change.before[row.id])]
    expected = ((*row[:width], len(row.tokens)) for row in change.before.values() if row)
    connection.execute("BEGIN")
    fill("relied_on", 1, ((id,) for id in change.before))
    fill("expected", width + 1, expected)
    fill("removed", 1, ((id,) for id, row in change.after.items() if row is None))
    fill("written", width, (row[:width] for row in written))
    fill("retokenized", 1, ((row.id,) for row in retokenized))
    fill("new_tokens", 2, ((row.id, token) for row in retokenized for token in row.tokens))
    connection.execute("COMMIT")
    # Reading first loads the pages that the write will need.
    connection.execute("SELECT count(*) FROM (SELECT DISTINCT * FROM found)").fetchall()


def apply_staged(connection: sqlite3.Connection) -> None:
    try:
        connection.execute("INSERT INTO change VALUES (1)")
    except sqlite3.IntegrityError as error:
        if str(error) == _CONFLICT:
            raise ConflictError from None
        raise


def _tokens(row: Row | None) -> tuple[str, ...]:
    return row.tokens if row else ()
