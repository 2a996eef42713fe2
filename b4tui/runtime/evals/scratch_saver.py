"""The histories of an eval's threads, which end with their cases."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from b4tui.sdk.history.linear_saver import GROWING_CHANNEL

_UNSERIALIZED = "unserialized"


@dataclass(frozen=True)
class _FixedMessages:
    items: tuple[Any, ...]


class _Serializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        is_fixed = isinstance(obj, _FixedMessages)
        return (_UNSERIALIZED, obj.items) if is_fixed else super().dumps_typed(obj)

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return [*data[1]] if data[0] == _UNSERIALIZED else super().loads_typed(data)


class ScratchSaver(InMemorySaver):
    """Keeps an agent's messages as they are, since none is changed in place.

    LangGraph's saver would serialize them all at each step, which makes a long case quadratic.
    """

    def __init__(self) -> None:
        super().__init__(serde=_Serializer())

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        values = checkpoint["channel_values"]
        if (name := config["configurable"].get(GROWING_CHANNEL)) in values:
            checkpoint = checkpoint.copy()
            checkpoint["channel_values"] = values | {name: _FixedMessages(tuple(values[name]))}
        return super().put(config, checkpoint, metadata, new_versions)
