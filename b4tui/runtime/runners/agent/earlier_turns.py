"""An agent's thread as it stood after some turn, and a new thread that starts there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.fork_origin import fork_model
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.errors import RequestError
from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.agent.results import Step, last_batch
from b4tui.runtime.runners.agent.route import AgentRoute
from b4tui.runtime.runners.agent.state import StoredThread, ThreadState, turn_end
from b4tui.runtime.runners.agent.turn import AgentRunner, Engine, thread_config
from b4tui.runtime.tools.tool import PLAN_TOOL_NAME
from b4tui.sdk.history.linear_saver import Place

KEPT_MODELS = 16


@dataclass(frozen=True)
class AgentHistory:
    """A thread's messages only ever grow, so their number says which turn a checkpoint is in."""

    engine: Engine
    thread_id: str
    latest: StoredThread

    @classmethod
    async def read(cls, engine: Engine, thread_id: str) -> AgentHistory:
        return cls(engine, thread_id, await engine.state(thread_id))

    @property
    def turn_starts(self) -> list[int]:
        return [index for index, each in enumerate(self.latest.messages) if each.type == "human"]

    @property
    def inputs(self) -> list[JsonObject]:
        """For each turn, the input that sends its message again, with all that was attached."""
        sent = (each.content for each in self.latest.messages if each.type == "human")
        return [{**self.latest.params, "messages": [{"role": "user", "content": c}]} for c in sent]

    async def fork(self, turns: int, target_id: str) -> None:
        """Give a new thread the first `turns` turns. Nothing waits in it, and nothing is run."""
        if turns == 0:
            return
        everything = self.latest.messages
        messages = everything[: [*self.turn_starts, len(everything)][turns]]
        end = self.latest if len(messages) == len(everything) else await self._end_of(len(messages))
        state = end.state if end else await self._inferred_state(messages)
        # The origin may have gone on since it was read.
        last_id = end and Place.of(end.snapshot.config).checkpoint_id
        places = await self.engine.checkpoints.agent_places(self.thread_id)
        places = [place for place in places if str(place.checkpoint_id) <= (last_id or "")]
        closed = _closed_calls(messages, state)
        update: dict[str, Any] = {
            **state,
            **dict.fromkeys(("prompts", "parked_tasks", "held_jobs", "client_calls")),
            "messages": [*messages, *closed],
            "resumed": [],
            "turn": state.get("turn") or turn_end("stopped"),
        }
        await self.engine.checkpoints.copy_to(target_id, places)
        await self.engine.graph.aupdate_state(thread_config(target_id), update, "model")

    async def _end_of(self, messages: int) -> StoredThread | None:
        """The last checkpoint made before the input that brought any further message."""
        places = await self.engine.checkpoints.agent_places(self.thread_id)
        low, high, end = 0, len(places), None
        while low < high:
            found = await self._at(places[middle := (low + high) // 2])
            # One that has gone was a step of a run that has just ended, and so a later one.
            if found.snapshot.created_at and len(found.messages) <= messages:
                low, end = middle + 1, found
            else:
                high = middle
        if end and (end.snapshot.metadata or {}).get("source") == "input":
            return await self._at(places[low - 2]) if low > 1 else None
        return end

    async def _inferred_state(self, messages: Sequence[AnyMessage]) -> ThreadState:
        """For a turn whose checkpoint was pruned, as 0.1.0 and some custom savers do."""
        places = await self.engine.checkpoints.agent_places(self.thread_id)
        oldest = (await self._at(places[0]) if places else self.latest).state
        if "route_state" in oldest and oldest["route_state"].get("values"):
            raise RequestError(
                409,
                "The app's checkpointer no longer has this turn's state. Fork after the last turn, "
                "or use a checkpointer that does not prune.",
                "state_pruned",
            )
        summary = oldest.get("summary")
        return {
            "params": oldest.get("params", {}),
            "todos": _last_plan(messages),
            "summary": summary if summary and summary["coveredCount"] <= len(messages) else None,
            "turn": turn_end("done" if messages[-1].type == "ai" else "stopped"),
        }

    async def _at(self, place: Place) -> StoredThread:
        return StoredThread(await self.engine.graph.aget_state(place.config))


def _closed_calls(messages: Sequence[AnyMessage], state: ThreadState) -> list[ToolMessage]:
    """A result for each call that has none, as providers insist."""
    waiting = [parked["job"] for parked in state.get("prompts", ())]
    not_run = {pending["call"]["id"] for pending in (*waiting, *state.get("held_jobs", ()))}
    unanswered = last_batch(messages)[1]
    return [Step(call).cancelled(may_have_run=call["id"] not in not_run) for call in unanswered]


def _last_plan(messages: Sequence[AnyMessage]) -> list[JsonObject] | None:
    results = (each for each in messages if isinstance(each, ToolMessage))
    steps = {each.tool_call_id: each.additional_kwargs.get("b4_step", {}) for each in results}
    done = {id for id, step in steps.items() if step.get("status") == "completed"}
    calls = (call for each in messages if isinstance(each, AIMessage) for call in each.tool_calls)
    plans = [c["args"]["todos"] for c in calls if c["name"] == PLAN_TOOL_NAME and c["id"] in done]
    return plans[-1] if plans else None


class ForkModels:
    """Runners for the forks whose agent is on another model. Subagents keep their own."""

    def __init__(self, app: LoadedApp, engine: Engine) -> None:
        self._app = app
        self._engine = engine
        self._agents = {each.route.key: each for each in app.routes if each.route.kind == "agent"}
        self.runner = lru_cache(KEPT_MODELS)(self._new_runner)

    def own_model(self, route_key: str) -> str | None:
        """None if the route is no agent."""
        return self._agents[route_key].route.model if route_key in self._agents else None

    def runner_for(self, thread: Thread, route_key: str) -> AgentRunner | None:
        model = fork_model(thread)
        return self.runner(route_key, model) if model and route_key in self._agents else None

    def _new_runner(self, route_key: str, model: str) -> AgentRunner:
        own = self._agents[route_key]
        route, agent = replace(own.route, model=model), replace(own.target, model=model)
        loaded = replace(own, route=route, target=agent)
        return AgentRunner(self._engine, AgentRoute(self._app, loaded))
