"""The response to an AG-UI run: its events, with the final message put to the app's middleware."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

from ag_ui import core as ag
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from b4tui.core.text.json_text import dump_json
from b4tui.protocol.events import Done, Event, Interrupt, MessageEnd, TextDelta, ToolCalled
from b4tui.runtime.agui.agui_encoder import AguiEncoder, frames
from b4tui.runtime.auth.request_access import HookRefusalError
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.responses import event_stream
from b4tui.runtime.runs.run import Run

Review = Callable[[str], Awaitable[str]]
"""The middleware's `after`: from the final message to the one that the client gets."""


class AguiStream(Response):
    """A run's stream. AG-UI cannot rejoin one, so a client that leaves stops the run."""

    def __init__(self, run: Run, encoder: AguiEncoder, review: Review | None) -> None:
        super().__init__()
        self._run, self._encoder, self._review = run, encoder, review
        self._batches = run.events.follow()
        self._held: list[TextDelta] = []
        """The root's latest message, for as long as it may be the final one."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await event_stream(self._frames())(scope, receive, send)
        finally:
            self._run.stop()

    async def _frames(self) -> AsyncIterator[bytes]:
        yield frames([self._encoder.started()])
        async for batch in self._batches:
            shown = batch if self._review is None else self._not_final(batch)
            yield frames(each for event in shown for each in self._encoder.encode(event))
            if done := next((event for event in batch if isinstance(event, Done)), None):
                yield frames(await self._ending(done))

    def _not_final(self, batch: Iterable[Event]) -> Iterator[Event]:
        for event in batch:
            if self._held and event.scope is None and self._follows_held(event):
                yield from (*self._held, MessageEnd())
                self._held = []
            if isinstance(event, TextDelta) and event.scope is None:
                self._held.append(event)
            else:
                yield event

    def _follows_held(self, event: Event) -> bool:
        if isinstance(event, TextDelta):
            return event.message_id != self._held[0].message_id
        return isinstance(event, ToolCalled | Interrupt)

    async def _ending(self, done: Done) -> Iterable[ag.BaseEvent]:
        """The last events. Held text that the middleware did not pass is never sent."""
        encoder = self._encoder
        if done.error or done.cancelled or encoder.is_parked:
            return encoder.finish(done)
        result = self._result(done.output)
        if self._review is None:
            return encoder.finish(done, result)
        said = "".join(piece.text for piece in self._held)
        try:
            final = await self._review(said)
        except HookRefusalError as refusal:
            body = refusal.body or str(refusal)
            return encoder.fail(
                body if isinstance(body, str) else dump_json(body), "middleware_rejected"
            )
        except RequestError as error:
            return encoder.fail(str(error))
        id = self._held[0].message_id if self._held else str(uuid.uuid4())
        # The result may repeat what the middleware took out.
        kept = result if final == said else None
        return [*encoder.encode(TextDelta(final, id)), *encoder.finish(done, kept)]

    def _result(self, output: Any) -> Any:
        """An agent's typed answer, or another route's output less the messages that it streamed."""
        if self._run.route_key.endswith("#agent"):
            return (output or {}).get("structured_response")
        if self._run.route_key.endswith("#graph") and isinstance(output, dict):
            return {key: value for key, value in output.items() if key != "messages"} or None
        return output
