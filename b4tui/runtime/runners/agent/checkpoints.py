"""Where threads' histories are kept: the config's `checkpointer`, or a SQLite file."""

from __future__ import annotations

import copy
import threading
from asyncio import wrap_future
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from b4tui.core.app.folder import App
from b4tui.runtime.runners.agent.run_steps import Put, RunSteps, TaskWrites, current_steps, steps_at
from b4tui.runtime.thread_pool import SparingPool
from b4tui.sdk.history.file_saver import FileSaver
from b4tui.sdk.history.linear_saver import LinearSaver, Place, Writes

MAX_WORKERS = 32

T = TypeVar("T")


class _Queues:
    """Runs calls on a pool: those of one thread in order, and those of others beside them."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[tuple[Callable[[], Any], Future[Any]]]] = {}

    def submit(self, thread_id: str, call: Callable[[], T]) -> Future[T]:
        call = partial(copy_context().run, call)  # The context holds the calling run's claim.
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # A caller that is cancelled does not cancel it.
        with self._lock:
            if thread_id not in self._waiting:
                self._pool.submit(self._drain, thread_id)
            self._waiting.setdefault(thread_id, deque()).append((call, future))
        return future

    def _drain(self, thread_id: str) -> None:
        while True:
            with self._lock:
                if not self._waiting[thread_id]:
                    del self._waiting[thread_id]
                    return
                call, future = self._waiting[thread_id].popleft()
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


class Checkpoints(BaseCheckpointSaver[Any]):
    """A synchronous saver, served to any graph, on the event loop or off it.

    A thread's calls are made in order, so a read after a cancel sees every write begun before it.
    """

    def __init__(self, saver: BaseCheckpointSaver[Any], pool: ThreadPoolExecutor) -> None:
        super().__init__(serde=saver.serde)
        self._saver = saver
        self._queues = _Queues(pool)
        self.before_write: Callable[[], None] = lambda: None
        """Raises if the caller may no longer write. It may block."""

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> Checkpoints:
        clone = copy.copy(self)
        clone._saver = self._saver.with_allowlist(extra_allowlist)
        return clone

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._saver.get_next_version(current, channel)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._submit(self._saver.get_tuple, config).result()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if (steps := steps_at(config)) and steps.start:
            return steps.start.pop()
        return await wrap_future(self._submit(self._saver.get_tuple, config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return iter(self._submit(self._list_whole, config, **options).result())

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for found in await wrap_future(self._submit(self._list_whole, config, **options)):
            yield found

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self._write(self._saver.put, config, *args, **kwargs).result()

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put: Put | None = Put(config, checkpoint, metadata, new_versions)
        if put and (steps := steps_at(config)):
            put = steps.to_store(put)
        if put is None:
            return Place.of(config)._replace(checkpoint_id=checkpoint["id"]).config
        return await wrap_future(self._write(self._saver.put, *put))

    def put_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        self._write(self._saver.put_writes, config, writes, task_id, task_path).result()

    async def aput_writes(
        self, config: RunnableConfig, writes: Writes, task_id: str, task_path: str = ""
    ) -> None:
        task = TaskWrites(config, writes, task_id, task_path)
        if not ((steps := steps_at(config)) and steps.hold(task)):
            await wrap_future(self._write(self._saver.put_writes, *task))

    @contextmanager
    def agent_run(self, steps: RunSteps) -> Iterator[None]:
        """Within the block, store only the checkpoints that the agent's run needs."""
        token = current_steps.set(steps)
        try:
            yield
        finally:
            current_steps.reset(token)
            self.end_run(steps)

    def end_run(self, steps: RunSteps) -> None:
        """Store the writes that were held back, ahead of any later call on the thread."""
        held, steps.held, steps.is_over = steps.held, [], True
        for task in held:
            self._write(self._saver.put_writes, *task)

    def delete_thread(self, thread_id: str) -> None:
        self._queues.submit(thread_id, partial(self._saver.delete_thread, thread_id)).result()

    async def adelete_thread(self, thread_id: str) -> None:
        delete = partial(self._saver.delete_thread, thread_id)
        await wrap_future(self._queues.submit(thread_id, delete))

    async def drop_steps(self, thread_id: str, steps: Sequence[Place]) -> None:
        """Drop the steps of an agent's run that has ended. Forks need only where each run ended."""
        if isinstance(self._saver, LinearSaver):
            drop = partial(self._checked, self._saver.drop_checkpoints, steps)
            await wrap_future(self._queues.submit(thread_id, drop))
        else:
            await self.keep_latest(thread_id)

    async def keep_latest(self, thread_id: str) -> None:
        """Drop earlier runs too, for a custom saver, whose checkpoints each hold a whole thread."""
        prune = partial(self._checked, self._saver.prune, [thread_id], strategy="keep_latest")
        with suppress(NotImplementedError):
            await wrap_future(self._queues.submit(thread_id, prune))

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return self._submit(self._read_transcript, config, ref).result()

    async def aget_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        return await wrap_future(self._submit(self._read_transcript, config, ref))

    async def agent_places(self, thread_id: str) -> Sequence[Place]:
        """The agent's checkpoints, oldest first."""
        return await wrap_future(self._submit(self._places, Place(thread_id, "").config))

    async def all_places(self, thread_id: str) -> Sequence[Place]:
        """The checkpoints of every namespace. Within each, the oldest is first."""
        whole: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        return await wrap_future(self._submit(self._places, whole))

    async def copy_to(
        self, thread_id: str, places: Sequence[Place], with_writes: Sequence[Place] = ()
    ) -> int | None:
        """Give a new thread these checkpoints, and say how many were found.

        None means that the saver would store each one whole, and so nothing was copied.
        """
        if not isinstance(self._saver, LinearSaver):
            return None
        copy_rows = partial(self._saver.copy_checkpoints, places, thread_id, with_writes)
        return await wrap_future(self._queues.submit(thread_id, copy_rows))

    def _read_transcript(self, config: RunnableConfig, ref: Any) -> Any:
        return self._saver.get_transcript(config=config, ref=ref)

    def _places(self, config: RunnableConfig) -> Sequence[Place]:
        if isinstance(self._saver, LinearSaver):
            return [heading.place for heading in self._saver.headings(config)][::-1]
        with suppress(NotImplementedError):
            return [Place.of(found.config) for found in self._saver.list(config)][::-1]
        return ()

    def _list_whole(
        self, config: RunnableConfig | None, **options: Any
    ) -> Sequence[CheckpointTuple]:
        """LangGraph's savers hold their lock until the listing has been read to its end."""
        return [*self._saver.list(config, **options)]

    def _write(
        self, method: Callable[..., T], config: RunnableConfig, *args: Any, **kwargs: Any
    ) -> Future[T]:
        return self._submit(partial(self._checked, method), config, *args, **kwargs)

    def _checked(self, write: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        self.before_write()
        return write(*args, **kwargs)

    def _submit(
        self, method: Callable[..., T], config: RunnableConfig | None, *args: Any, **kwargs: Any
    ) -> Future[T]:
        thread_id = str((config or {}).get("configurable", {}).get("thread_id"))
        return self._queues.submit(thread_id, partial(method, config, *args, **kwargs))


@contextmanager
def open_checkpoints(app: App, custom: BaseCheckpointSaver[Any] | None) -> Iterator[Checkpoints]:
    with ExitStack() as stack:
        saver = custom
        if saver is None:
            # B4's own `checkpoints.sqlite` has another format.
            saver = stack.enter_context(closing(FileSaver(app.state_dir / "checkpoints.py.sqlite")))
        # A custom saver mostly waits on a network, and may have few connections.
        pool_class = SparingPool if custom is None else ThreadPoolExecutor
        pool = stack.enter_context(pool_class(MAX_WORKERS, "checkpoints"))
        yield Checkpoints(saver, pool)
