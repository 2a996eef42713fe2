"""Where threads' histories are kept: the config's `checkpointer`, or a SQLite file."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.storage.sqlite import use_write_ahead_log

T = TypeVar("T")


class Checkpoints(BaseCheckpointSaver[Any]):
    """A synchronous saver, served to the event loop.

    One thread makes the calls, in order, so a read after a cancel sees every write begun before it.
    """

    def __init__(self, saver: BaseCheckpointSaver[Any], worker: ThreadPoolExecutor) -> None:
        super().__init__()
        self._saver = saver
        self._worker = worker

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._saver.get_next_version(current, channel)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._call(self._saver.get_tuple, config)

    async def aput(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        return await self._call(self._saver.put, *args, **kwargs)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._call(self._saver.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._call(self._saver.delete_thread, thread_id)

    async def keep_latest(self, thread_id: str) -> None:
        """Drop the older checkpoints. Each holds the whole history, so all would be quadratic."""
        with suppress(NotImplementedError):
            await self._call(self._saver.prune, [thread_id], strategy="keep_latest")

    async def _call(self, method: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        future = self._worker.submit(method, *args, **kwargs)
        return await asyncio.shield(asyncio.wrap_future(future))


class _FileSaver(SqliteSaver):
    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        with self.cursor() as cursor:
            for table in ("writes", "checkpoints"):
                cursor.executemany(
                    f"DELETE FROM {table} WHERE thread_id = :thread AND checkpoint_id < ("
                    "SELECT max(checkpoint_id) FROM checkpoints "
                    "WHERE thread_id = :thread AND checkpoint_ns = '')",
                    [{"thread": thread_id} for thread_id in thread_ids],
                )


@contextmanager
def open_checkpoints(app: App, custom: BaseCheckpointSaver[Any] | None) -> Iterator[Checkpoints]:
    with ExitStack() as stack:
        saver = _open_file(app, stack) if custom is None else custom
        yield Checkpoints(saver, stack.enter_context(ThreadPoolExecutor(1, "checkpoints")))


def _open_file(app: App, stack: ExitStack) -> SqliteSaver:
    # LangGraph's saver would alter the table in B4's own `checkpoints.sqlite`.
    path = app.state_dir / "checkpoints.py.sqlite"
    try:
        path.touch(mode=0o600)
        saver = _FileSaver(
            stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
        )
        use_write_ahead_log(saver.conn)
        saver.setup()
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"Cannot open {path}: {error}. Restore it from a backup, or move it away to start "
            "with no history."
        ) from error
    return saver
