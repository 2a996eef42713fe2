"""Running a `workflow` or `chain` route: input in, output out, and both kept in the thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.protocol.events import Done, Emit
from b4tui.runtime.errors import RequestError
from b4tui.runtime.json_values import whole_result
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runners.call_recorder import recording_into
from b4tui.runtime.runners.graph.callbacks import ReplyCheck
from b4tui.runtime.runners.route_runner import Resumption, RunScope, Turn
from b4tui.runtime.runners.stored_transcript import (
    StoredTranscript,
    TranscribedThread,
    Transcriber,
)
from b4tui.runtime.tools.tool import call_app
from b4tui.sdk.params import current_params, running


@dataclass
class TranscribingRunner:
    """What the runners of all routes but agents share."""

    route_id: str
    target: Any
    checkpoints: Checkpoints

    async def read(self, thread_id: str) -> TranscribedThread:
        transcript = await self._transcript(thread_id).load()
        has_ended = transcript.entries and transcript.entries[-1]["type"] == "done"
        ending = transcript.last("done") if has_ended else {}
        return TranscribedThread.of_values(
            {"input": transcript.last("input"), **ending}, transcript
        )

    async def fork_turns(self, thread_id: str, new_id: str, turns: int) -> None:
        """Give the thread `new_id` the first turns of another."""
        transcript = await self._transcript(thread_id).load()
        await self._copy_entries(transcript, new_id, transcript.turn_start(turns))

    async def _copy_entries(self, source: StoredTranscript, new_id: str, count: int) -> None:
        """Copy the first entries, with the latest settings. No request waits in the copy."""
        kept = [entry for entry in source.entries[:count] if entry["type"] != "waiting"]
        settings = {"type": "settings", "data": source.last("settings")}
        await self._transcript(new_id).add(
            [settings, *(e for e in kept if e["type"] != "settings")]
        )

    def _transcript(self, thread_id: str) -> StoredTranscript:
        return StoredTranscript(self.checkpoints, self.route_id, thread_id)


class WorkflowRunner(TranscribingRunner):
    closes_requests = False

    def start(self, scope: RunScope, before: TranscribedThread, given: Any) -> Turn:
        transcriber = Transcriber(before)
        settings = transcriber.open(scope, given)
        return _PlainTurn(scope, self._call(scope, given, settings), transcriber)

    def resume(self, scope: RunScope, before: TranscribedThread) -> Resumption:
        raise RequestError(409, "The prompts are out of date", "stale_interrupt")

    def _call(self, scope: RunScope, given: Any, settings: JsonObject) -> Callable[[], Any]:
        return partial(self.target, given)


class ChainRunner(WorkflowRunner):
    def _call(self, scope: RunScope, given: Any, settings: JsonObject) -> Callable[[], Any]:
        configurable = settings["configurable"] | {"thread_id": scope.thread_id}
        config = {"configurable": configurable, "callbacks": [ReplyCheck()]}
        return partial(self.target.ainvoke, given, config)


@dataclass
class _PlainTurn:
    scope: RunScope
    call: Callable[[], Any]
    transcriber: Transcriber

    def __post_init__(self) -> None:
        self._done = Done()

    async def run(self, emit: Emit) -> None:
        await self.transcriber.save()
        with app_code(self.scope), recording_into(self.transcriber.recording.append):
            self._done = Done(whole_result(await call_app(self.call)))

    async def abandon(self, emit: Emit, error: str | None) -> None:
        self._done = Done(error=error or "", cancelled=not error)

    async def conclude(self, emit: Emit) -> tuple[Any, bool]:
        self.transcriber.end(self._done)
        await self.transcriber.save()
        return self._done.output, False


@contextmanager
def app_code(scope: RunScope) -> Iterator[None]:
    """Let a route's code call `current_run()`, and make an `exit()` that gets here an error."""
    current_params.set(scope.params)
    running.set(scope.as_current_run())
    try:
        yield
    except SystemExit as error:
        raise B4Error(f"The route called exit({error.code!r}).") from error
