"""One graph's part of the checkpointer."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from b4tui.core.errors import B4Error
from b4tui.runtime.errors import thread_not_found
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.sdk.history.linear_saver import Place


class RouteCheckpoints(BaseCheckpointSaver[Any]):
    """A saver with every namespace moved under the route's own.

    Two graphs, or a graph and an agent, would misread each other's channels. This way they can
    share a thread, each seeing its real id, and deleting the thread still takes everything.
    """

    def __init__(self, saver: Checkpoints, route_id: str) -> None:
        super().__init__(serde=saver.serde)
        self._saver = saver
        self._route_id = route_id
        self._prefix = f"graph:{route_id}|"

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> RouteCheckpoints:
        return RouteCheckpoints(self._saver.with_allowlist(extra_allowlist), self._route_id)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._saver.get_next_version(current, channel)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self._saver.get_tuple(self._stored(config))
        return saved and self._as_seen(saved)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await self._saver.aget_tuple(self._stored(config))
        return saved and self._as_seen(saved)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return map(self._as_seen, self._saver.list(self._stored(config or {}), **options))

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        async for saved in self._saver.alist(self._stored(config or {}), **options):
            yield self._as_seen(saved)

    def put(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        return self._seen(self._saver.put(self._stored(config), *args, **kwargs))

    async def aput(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> RunnableConfig:
        with _unstorable_explained():
            return self._seen(await self._saver.aput(self._stored(config), *args, **kwargs))

    def put_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        self._saver.put_writes(self._stored(config), writes, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = ""
    ) -> None:
        with _unstorable_explained():
            await self._saver.aput_writes(self._stored(config), writes, task_id, task_path)

    async def copy(
        self, thread_id: str, new_id: str, checkpoint_id: str | None, *, subgraphs: bool = True
    ) -> None:
        """Copy a checkpoint, or the latest, and those before it. Nothing after it has run."""
        by_namespace: dict[str, Any] = {}
        for place in await self._saver.all_places(thread_id):
            name = place.namespace.removeprefix(self._prefix)
            # A subgraph's namespace has a task's id in it, unless it lasts from turn to turn.
            if name != place.namespace and ":" not in name and (subgraphs or not name):
                by_namespace.setdefault(name, []).append(place._replace(namespace=name))
        for name, places in by_namespace.items():
            # Ids are in the order of time, across namespaces too.
            earlier = [p for p in places if not checkpoint_id or p.checkpoint_id <= checkpoint_id]
            stored = [place._replace(namespace=self._prefix + name) for place in earlier]
            with_writes = [place for place in stored if place.checkpoint_id != checkpoint_id]
            copied = await self._saver.copy_to(new_id, stored, with_writes)
            if copied is None:
                await self._copy_places(earlier, Place(new_id, name).config, checkpoint_id)
            elif copied < len(stored):
                raise thread_not_found()

    async def _copy_places(
        self, places: Sequence[Place], target: RunnableConfig, without_writes: str | None
    ) -> None:
        versions: dict[str, Any] = {}
        for place in places:
            if (saved := await self.aget_tuple(place.config)) is None:
                raise thread_not_found()
            earlier, versions = versions, saved.checkpoint["channel_versions"]
            changed = {name: v for name, v in versions.items() if earlier.get(name) != v}
            target = await self.aput(target, saved.checkpoint, saved.metadata, changed)
            if place.checkpoint_id != without_writes:
                await self._copy_writes(saved, target)

    async def _copy_writes(self, saved: CheckpointTuple, target: RunnableConfig) -> None:
        by_task: dict[str, Any] = {}
        for task_id, *write in saved.pending_writes or ():
            by_task.setdefault(task_id, []).append(tuple(write))
        for task_id, writes in by_task.items():
            await self.aput_writes(target, writes, task_id)

    def _stored(self, config: RunnableConfig) -> RunnableConfig:
        return _in_namespace(config, self._prefix + _namespace(config))

    def _seen(self, config: RunnableConfig) -> RunnableConfig:
        return _in_namespace(config, _namespace(config).removeprefix(self._prefix))

    def _as_seen(self, saved: CheckpointTuple) -> CheckpointTuple:
        parent = saved.parent_config and self._seen(saved.parent_config)
        return saved._replace(config=self._seen(saved.config), parent_config=parent)


@contextmanager
def _unstorable_explained() -> Iterator[None]:
    """LangGraph's serializer raises a bare `TypeError`, which says nothing of the state."""
    try:
        yield
    except TypeError as error:
        raise B4Error(
            f"The graph's state could not be saved in its thread: {error}. Keep that value out of "
            "the state, or declare its key as Annotated[T, langgraph.channels.UntrackedValue]."
        ) from error


def _namespace(config: RunnableConfig) -> str:
    return str(config.get("configurable", {}).get("checkpoint_ns", ""))


def _in_namespace(config: RunnableConfig, name: str) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), "checkpoint_ns": name}}
