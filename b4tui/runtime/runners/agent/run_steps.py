"""Which of LangGraph's reads and writes an agent's run needs.

LangGraph reads the checkpoint that the run has just read, stores the input and then the same input
applied, and stores a task's writes just before the checkpoint that holds them. A turn with one tool
call needs four of those nine writes. Each step is still on disk before the next one starts.
"""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.constants import TASKS

from b4tui.sdk.history.linear_saver import GROWING_CHANNEL, Place, Writes


class Put(NamedTuple):
    config: RunnableConfig
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    new_versions: ChannelVersions


class TaskWrites(NamedTuple):
    config: RunnableConfig
    writes: Writes
    task_id: str
    task_path: str


@dataclass
class RunSteps:
    """The checkpoints of one run, which has its thread to itself."""

    thread_id: str
    start: list[CheckpointTuple | None]
    """The checkpoint that the run starts from, if that is known. It is given out once."""
    stored: list[Place] = field(default_factory=list)
    latest: CheckpointTuple | None = None
    held: list[TaskWrites] = field(default_factory=list)
    """Writes that must be stored if the run ends before its next checkpoint."""
    is_over: bool = False
    _input: Put | None = None

    def hold(self, writes: TaskWrites) -> bool:
        """Whether these writes can wait. With parallel tasks, the wait could be long."""
        if self.latest is None:
            return self._input is not None
        if len(self.latest.checkpoint["channel_values"].get(TASKS, ())) > 1:
            return False
        self.held.append(writes)
        return True

    def to_store(self, put: Put) -> Put | None:
        """What to store for a checkpoint. The one after the input takes the input's place."""
        if put.metadata.get("source") == "input":
            self._input = put
            return None
        first, self._input = self._input or put, None
        place = Place(self.thread_id, "", put.checkpoint["id"])
        self.stored.append(place)
        self.latest = CheckpointTuple(place.config, put.checkpoint, put.metadata, first.config, [])
        self.held = []
        versions = first.new_versions | put.new_versions
        return put._replace(config=with_fixed_messages(first.config), new_versions=versions)


current_steps: ContextVar[RunSteps | None] = ContextVar("run_steps", default=None)


def steps_at(config: RunnableConfig) -> RunSteps | None:
    """The current run's steps, unless the config is that of a graph in one of its tools."""
    if (steps := current_steps.get()) is None or steps.is_over:
        return None
    return steps if Place.of(config)[:2] == (steps.thread_id, "") else None


def with_fixed_messages(config: RunnableConfig) -> RunnableConfig:
    """Promise the saver that no message is changed in place. App code gets copies of them."""
    return {**config, "configurable": {**config["configurable"], GROWING_CHANNEL: "messages"}}
