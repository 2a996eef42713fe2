"""Threads' histories, kept by LangGraph's own Postgres saver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres import BasePostgresSaver, PostgresSaver
from psycopg.errors import DeadlockDetected, SerializationFailure

from b4tui.sdk.postgres.database import PostgresDatabase, Schema
from b4tui.sdk.postgres.pool import Connection, Pool


class _SaverSchema(Schema):
    def upgrade(self, connection: Connection) -> None:
        saver = PostgresSaver(connection)
        # A concurrent index build cannot run in a transaction, and would deadlock with a process
        # that waits for the lock.
        saver.MIGRATIONS = [sql.replace(" CONCURRENTLY", "") for sql in self.migrations]
        saver.setup()


_SCHEMA = _SaverSchema("checkpoint_migrations", PostgresSaver.MIGRATIONS)


class PostgresCheckpointer(BasePostgresSaver):
    """A `checkpointer` that passes each call to a `PostgresSaver` on a live connection."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._database = PostgresDatabase(pool, _SCHEMA)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._saver() as saver:
            return saver.get_tuple(config)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        with self._saver() as saver:
            return iter([*saver.list(config, **options)])

    def put(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        with self._saver() as saver:
            return saver.put(*args, **kwargs)

    def put_writes(self, *args: Any, **kwargs: Any) -> None:
        with self._saver() as saver:
            saver.put_writes(*args, **kwargs)

    def delete_thread(self, thread_id: str) -> None:
        with self._saver() as saver:
            saver.delete_thread(thread_id)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        with self._saver() as saver:
            # Of two processes that prune one thread, one fails, and then finds less to do.
            with suppress(SerializationFailure, DeadlockDetected):
                saver.prune(thread_ids, strategy=strategy)
                return
            saver.prune(thread_ids, strategy=strategy)

    @contextmanager
    def _saver(self) -> Iterator[PostgresSaver]:
        with self._database.connection() as connection:
            yield PostgresSaver(connection, serde=self.serde)
