"""`.b4/checkpoints.py.sqlite`. LangGraph's saver would alter B4's own file, so it has this one."""

from __future__ import annotations

import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiosqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from b4tui.core.app import App
from b4tui.core.errors import StoreError


class Checkpoints(AsyncSqliteSaver):
    async def keep_latest(self, thread_id: str) -> None:
        """Each checkpoint holds the whole history, so keeping them all would be quadratic."""
        async with self.lock:
            for table in ("writes", "checkpoints"):
                await self.conn.execute(
                    f"DELETE FROM {table} WHERE thread_id = :thread AND checkpoint_id < ("
                    "SELECT max(checkpoint_id) FROM checkpoints "
                    "WHERE thread_id = :thread AND checkpoint_ns = '')",
                    {"thread": thread_id},
                )
            await self.conn.commit()


@asynccontextmanager
async def open_checkpoints(app: App) -> AsyncIterator[Checkpoints]:
    path = app.state_dir / "checkpoints.py.sqlite"
    async with AsyncExitStack() as stack:
        try:
            path.touch(mode=0o600)
            saver = Checkpoints(await stack.enter_async_context(aiosqlite.connect(path)))
            await saver.conn.execute("PRAGMA synchronous=NORMAL")
            await saver.setup()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot open {path}: {error}. Restore it from a backup, or move it away to start "
                "with no history."
            ) from error
        yield saver
