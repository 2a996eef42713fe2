"""One route's memory: its namespace, its two tools, its index and its episodes."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SkipValidation, ValidationError

from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.memory.agent_tools.recall import index_records, index_text, recall_text
from b4tui.core.memory.agent_tools.remember import Question, proposal, question_for, remember
from b4tui.core.memory.b4_formats import times
from b4tui.core.memory.identity import DEFAULT_KEYS
from b4tui.core.memory.lifecycle.episodes import episode, record_episode
from b4tui.core.memory.namespaces import UnscopedError, route_dimension
from b4tui.core.memory.records import Record
from b4tui.core.memory.store import RECALL_LIMIT, Search
from b4tui.core.permissions.rules import Rule
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.memory.app_memory import AppMemory
from b4tui.runtime.tools.tool import Action, Tool, list_faults
from b4tui.sdk import Memory

MAX_RECALLED = 1_000

logger = logging.getLogger(__name__)


class BoundMemory:
    """A route's memory. Calls block, and each works out the namespace, which may vary by run."""

    def __init__(self, memory: AppMemory, definition: Memory, entry: Path) -> None:
        self._memory = memory
        self._definition = definition
        self._route = route_dimension(str(entry))
        self._keys = definition.identity or DEFAULT_KEYS

    def tools(self) -> dict[str, Tool]:
        tools = {"recall": Tool.from_function("recall", self.recall)}
        if self._memory.settings.writes != "off":
            tools["remember"] = Tool.from_planner(
                "remember", self._remember_signature(), self._plan
            )
        return tools

    def namespace(self) -> str:
        return self._memory.namespace(self._definition.scope, self._route)

    def index(self) -> str:
        try:
            namespace = self.namespace()
        except UnscopedError:
            return ""
        most = self._memory.settings.index_max_entries
        return index_text(index_records(self._memory.store, namespace, most, now_iso()))

    def record_run(
        self, thread_id: str, message: str, tools: Iterable[str], started_at: str, *, failed: bool
    ) -> None:
        """Store a finished run's episode. A failure to do so must not fail the run."""
        settings, episodes = self._memory.settings, self._memory.settings.episodes
        if not episodes.enabled or settings.writes == "off":
            return
        if failed and not episodes.include_failed_runs:
            return
        try:
            record = episode(
                self.namespace(),
                thread_id=thread_id,
                message=message,
                failed=failed,
                tools=() if failed else tools,
                started_at=started_at,
                finished_at=now_iso(),
                ttl_ms=episodes.ttl_ms,
            )
            record_episode(self._memory.store, record, episodes.cap)
        except UnscopedError:
            pass
        except Exception:
            logger.exception("Could not record the episode")

    def recall(
        self,
        query: str = "",
        kind: Literal["semantic", "episodic", "reflection", "procedural"] | None = None,
        tags: list[str] | None = None,
        limit: Annotated[int, Field(ge=1, le=MAX_RECALLED)] = RECALL_LIMIT,
        since: str | None = None,
        until: str | None = None,
    ) -> JsonObject:
        """Search your long-term memory. A time is ISO, or an age such as -30m, -12h or -7d."""
        now = now_iso()
        try:
            namespace = self.namespace()
            since, until = (time and times.resolve(time, now) for time in (since, until))
        except B4Error as error:
            return {"result": str(error)}
        embedding = self._memory.embed(query, query=True)
        search = Search(
            namespace, query, kind, tuple(tags or ()), "active", limit, since, until, now, embedding
        )
        return {"result": recall_text(self._memory.store.search(search))}

    def _remember_signature(self) -> Any:
        def signature(
            data: Any,
            content: str = "",
            tags: list[str] | None = None,
            confidence: Annotated[float, Field(ge=0, le=1)] = 1,
        ) -> None:
            """Save something for later conversations. `content` is the sentence you will recall."""

        # The model is shown the schema. It is checked in `_plan`, to answer as B4 does.
        signature.__annotations__["data"] = Annotated[self._definition.schema, SkipValidation]
        return signature

    def _plan(self, data: Any, content: str, tags: list[str] | None, confidence: float) -> Action:
        try:
            namespace = self.namespace()
            value = self._definition.schema.model_validate(data)
        except UnscopedError as error:
            return _answer(str(error))
        except ValidationError as error:
            return _answer(f"Rejected: {list_faults(error)}")
        proposed = proposal(
            self._definition.kind,
            namespace,
            value.model_dump(mode="json", by_alias=True, exclude_none=True),
            now_iso(),
            content=content,
            tags=tags or (),
            confidence=confidence,
        )
        asks = self._memory.settings.writes == "ask"
        question = question_for(self._memory.store, proposed, self._keys) if asks else None
        if question is None:
            return Action(partial(self._write, proposed, None))
        gate = Rule("memory", f"{namespace}|")
        write = partial(self._write, proposed, question.old.id)
        return Action(write, [gate], details={gate: question.detail})

    def _write(self, proposed: Record, may_replace: str | None) -> JsonObject:
        memory = self._memory
        embedding = memory.embed(proposed.content)
        answer = remember(
            memory.store, proposed, self._keys, memory.settings.writes, embedding, may_replace
        )
        if isinstance(answer, Question):
            answer = f"Not stored: {answer.old.id} has just come in its way. Call remember again."
        return {"result": answer}


def _answer(text: str) -> Action:
    return Action(lambda: {"result": text})
