"""A graph's state before one of its steps, as JSON to edit, and the edit put into a fork."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import StateSnapshot
from pydantic import PydanticUserError, TypeAdapter

from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.errors import RequestError
from b4tui.runtime.runners.graph.graph_runner import Graph, GraphRunner
from b4tui.runtime.runners.stored_transcript import shown


@dataclass(frozen=True)
class GraphStep:
    runner: GraphRunner
    graph: Graph
    state: StateSnapshot
    earlier_turns: int
    """How many turns came before the step's own."""

    @classmethod
    async def read(cls, runner: GraphRunner, thread_id: str, checkpoint_id: str) -> GraphStep:
        thread, turns = await runner.read(thread_id), 0
        for entry in thread.transcript.entries:
            turns += entry["type"] == "input"
            if entry["type"] == "node_start" and entry["data"].get("checkpointId") == checkpoint_id:
                async with runner.opened(thread_id, thread.settings, to_run=False) as (
                    graph,
                    config,
                ):
                    config["configurable"]["checkpoint_id"] = checkpoint_id
                    state = await graph.aget_state(config)
                if state.created_at:
                    return cls(runner, graph, state, turns - 1)
        raise RequestError(404, "No step starts from this checkpoint", "step_not_found")

    @property
    def values(self) -> dict[str, Any]:
        return self.state.values if isinstance(self.state.values, dict) else {}

    def to_json(self) -> JsonObject:
        values = {key: shown(_editable(value)) for key, value in self.values.items()}
        return {"next": list(self.state.next), "values": values}

    def checked(self, edited: JsonObject) -> dict[str, Any]:
        """The edited keys, each with its JSON made into the objects that the key holds."""
        values = {}
        for key, value in edited.items():
            try:
                values[key] = self._typed(key, value)
            except (ValueError, TypeError, NotImplementedError) as error:
                message = f"The state cannot take this {key}: {error_text(error)}"
                raise RequestError(422, message, "invalid_values") from error
        return values

    async def replace_in(self, fork_id: str, values: dict[str, Any]) -> None:
        """Put the values in the fork's copy of this step's checkpoint.

        `update_state` would pass them to reducers, drop each `Send` that waits, and refuse a step
        that follows parallel ones.
        """
        saver = self.graph.checkpointer
        assert isinstance(saver, BaseCheckpointSaver)
        thread: RunnableConfig = {"configurable": {"thread_id": fork_id}}
        saved = await saver.aget_tuple(thread)
        assert saved is not None
        versions = saved.checkpoint["channel_versions"]
        changed = {key: saver.get_next_version(versions.get(key), None) for key in values}
        versions.update(changed)
        saved.checkpoint["channel_values"].update(values)
        await saver.aput(saved.parent_config or thread, saved.checkpoint, saved.metadata, changed)

    def _typed(self, key: str, value: Any) -> Any:
        if key not in self.graph.stream_channels_list:
            raise ValueError("it has no such key")
        if _is_messages(self.values.get(key)):
            if not isinstance(value, list):
                raise TypeError("it is a list of messages")
            return [_message(each) for each in value]
        # A node may well have written None where its type has no room for that.
        if value is not None and isinstance(channel := self.graph.channels.get(key), BaseChannel):
            with suppress(PydanticUserError):
                return TypeAdapter(channel.ValueType).validate_python(value)
        return value


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, BaseMessage) for each in value)


def _editable(value: Any) -> Any:
    if isinstance(value, BaseMessage):
        fields = {name: given for name, given in value.model_dump().items() if given}
        return {"type": value.type, "content": value.content, **fields}
    return [_editable(each) for each in value] if _is_messages(value) else value


def _message(given: Any) -> BaseMessage:
    if isinstance(given, dict) and "type" in given:
        return messages_from_dict([{"type": given["type"], "data": given}])[0]
    return convert_to_messages([given])[0]
