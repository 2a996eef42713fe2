"""What an AG-UI request does to its thread: start a turn, resume one, or hand in results."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from dataclasses import replace
from functools import partial

from ag_ui import core as ag
from starlette.responses import Response

from b4tui.core.clock import now_iso
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.client_tool_calls import prune_cutoff
from b4tui.protocol.events import Done
from b4tui.runtime.agui.agui_encoder import AguiEncoder, frames
from b4tui.runtime.agui.agui_stream import AguiStream
from b4tui.runtime.agui.run_request import (
    EnvelopeError,
    RunRequest,
    as_result,
    parse_input,
    read_run_request,
    takes_prop,
)
from b4tui.runtime.approvals.grant_lifecycle import SWEEP_INTERVAL_S
from b4tui.runtime.approvals.resume_entries import ResumeEntry
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.responses import event_stream
from b4tui.runtime.runners.agent.client_tools import AguiClient
from b4tui.runtime.runners.agent.state import StoredThread
from b4tui.runtime.runners.agent.turn import AgentRunner
from b4tui.runtime.runners.graph.graph_runner import GraphRunner
from b4tui.runtime.runs.run import Run
from b4tui.runtime.runs.thread_service import ThreadService
from b4tui.runtime.tools.tool import RichResult

OPERATION = "run.agui"

logger = logging.getLogger(__name__)


class AguiService:
    def __init__(self, service: ThreadService) -> None:
        self._service = service
        self._settings = service.loaded.config.server.agui
        self._store = service.client_calls
        custom = self._settings.client_tool_store
        self._records_calls = custom is not None or bool(self._settings.client_tools)
        self._swept_at = -math.inf

    async def run(self, route_key: str, body: JsonObject, access: RequestAccess) -> Response:
        given = await asyncio.to_thread(parse_input, body)
        self._service.runner(route_key)
        request = await asyncio.to_thread(
            read_run_request, given, _route_id(route_key), self._settings
        )
        if request.is_resuming:
            await access.middleware(route_key, body=body)
            await access.thread_for_run(OPERATION, request.thread_id, resuming=True)
        else:
            await access.admit_run(OPERATION, request.thread_id, route_key, request.state, body)
        await self._require_support(route_key, request)
        await asyncio.to_thread(self._sweep)

        before = await self._service.state(request.thread_id)
        await access.caller.confirm(request.thread_id)
        call_ids = [str(parked["call"]["id"]) for parked in before.client_calls]
        encoder = AguiEncoder(request.thread_id, request.run_id, request.tools, call_ids)
        ids = route_key, request.thread_id, request.run_id
        review = partial(access.after, *ids, body["messages"]) if access.has_after else None
        if not request.is_resuming:
            return AguiStream(await self._start(route_key, request, before), encoder, review)

        await self._require_parking_route(route_key, request.thread_id, before)
        results = await asyncio.to_thread(self._results, route_key, request, before, give_up=False)
        client = self._client(request, results)
        if not request.entries:
            if before.waiting:
                raise _resume_required()
            if (pending := [id for id in call_ids if id not in results]) or not call_ids:
                ending = encoder.finish(Done(), pending=pending)
                return event_stream(frames([encoder.started(), *ending]))
            if None in results.values():
                client, review = replace(client, only_closes=True), None
        is_agent = isinstance(self._service.runner(route_key), AgentRunner)
        settings = {"client": client} if is_agent else {}
        run = await self._service.resume(request.thread_id, route_key, request.entries, settings)
        return AguiStream(run, encoder, review)

    async def capabilities(self, route_key: str) -> JsonObject:
        runner, route_id = self._service.runner(route_key), _route_id(route_key)
        agent = runner if isinstance(runner, AgentRunner) else None
        asks = isinstance(runner, AgentRunner | GraphRunner)
        children = agent.route.subagents if agent else {}
        takes_schema = takes_prop(self._settings, route_id, "responseSchema")
        return ag.AgentCapabilities(
            transport=ag.TransportCapabilities(streaming=True, http_binary=False, resumable=False),
            tools=ag.ToolsCapabilities(
                supported=asks,
                parallel_calls=asks,
                client_provided=bool(agent) and route_id in self._settings.client_tools,
            ),
            output=ag.OutputCapabilities(
                structured_output=takes_schema and not await _schema_obstacle(runner)
            ),
            state=ag.StateCapabilities(snapshots=False, deltas=False, persistent_state=True),
            multi_agent=ag.MultiAgentCapabilities(
                supported=bool(children),
                delegation=bool(children),
                subagents=[
                    ag.SubagentInfo(name=name, description=child.description or None)
                    for name, child in children.items()
                ],
            ),
            reasoning=ag.ReasoningCapabilities(supported=asks, streaming=asks),
            multimodal=ag.MultimodalCapabilities(
                input=ag.MultimodalInputCapabilities(
                    image=True, audio=False, video=False, pdf=False, file=False
                )
            ),
            human_in_the_loop=ag.HumanInTheLoopCapabilities(
                supported=asks, approvals=asks, interrupts=asks
            ),
        ).model_dump(by_alias=True)

    async def _require_support(self, route_key: str, request: RunRequest) -> None:
        runner = self._service.runner(route_key)
        if request.response_schema is not None:
            thread = await self._service.find_thread(request.thread_id)
            forked = thread and self._service.fork_models.runner_for(thread, route_key)
            if obstacle := await _schema_obstacle(forked or runner):
                message = f"This route takes no responseSchema: {obstacle}"
                raise EnvelopeError("response_schema_not_supported", message)
        if request.tools and not isinstance(runner, AgentRunner):
            raise EnvelopeError("client_tools_not_supported", "Only an agent takes client tools")

    async def _start(self, route_key: str, request: RunRequest, before: StoredThread) -> Run:
        """Start a turn, which closes the client's calls with whatever results they have."""
        if await asyncio.to_thread(self._needs_answers, request.thread_id, before):
            raise _resume_required()
        params = self._service.params_in(route_key, request.state)
        given = params | await asyncio.to_thread(request.route_input)
        if not isinstance(self._service.runner(route_key), AgentRunner):
            return await self._service.start(request.thread_id, route_key, given)
        if not given["messages"]:
            raise EnvelopeError("invalid_envelope", "messages must hold a user message")
        results = await asyncio.to_thread(self._results, route_key, request, before, give_up=True)
        settings = {"client": self._client(request, results)}
        return await self._service.start(request.thread_id, route_key, given, settings)

    async def _require_parking_route(
        self, route_key: str, thread_id: str, before: StoredThread
    ) -> None:
        """A resume runs the route that parked, and the middleware has judged only the one named."""
        if before.waiting or before.client_calls:
            thread = await self._service.find_thread(thread_id)
            if thread and thread.route != route_key:
                message = "Another route is waiting on this thread. Send the answer to that route"
                raise RequestError(409, message, "resume_route_mismatch")

    def _needs_answers(self, thread_id: str, before: StoredThread) -> bool:
        """Whether prompts wait whose grants hold. Past that, only a message frees the thread."""
        entries = [
            ResumeEntry(each["interruptId"], "deny", each.get("grant"))
            for each in before.interrupts()
        ]
        try:
            self._service.loaded.grants.verify(thread_id, entries)
        except RequestError:
            return False
        return bool(entries)

    def _client(self, request: RunRequest, results: dict[str, RichResult | None]) -> AguiClient:
        store = self._store if self._records_calls else None
        ttl_ms = self._settings.client_tool_ttl_ms
        return AguiClient(
            request.run_id, store, ttl_ms, request.tools, request.response_schema, results
        )

    def _results(
        self, route_key: str, request: RunRequest, before: StoredThread, *, give_up: bool
    ) -> dict[str, RichResult | None]:
        """Store the request's results, and return those of each call that no longer waits.

        Only the calls that the thread is parked on are looked for, so any other tool message is
        the client's own history. A call is voided once it has expired, or with `give_up`.
        """
        thread_id, store, now = request.thread_id, self._store, now_iso()
        expiries = {str(each["call"]["id"]): each["expires_at"] for each in before.client_calls}
        sent = {id: request.result_for(id) for id in expiries}
        results: dict[str, RichResult | None] = {}
        for id, result in sent.items():
            record, has_expired = store.get(thread_id, id), expiries[id] <= now
            if record and record.route_id == route_key and result is not None and not has_expired:
                store.answer(thread_id=thread_id, tool_call_id=id, result=result, at=now)
            if give_up or has_expired:
                store.void_outstanding(thread_id=thread_id, tool_call_ids=[id], at=now)
            record = store.get(thread_id, id)
            if record and record.result is not None:
                results[id] = as_result(record.result)
            elif record is None or record.voided_at:
                results[id] = None
        return results

    def _sweep(self) -> None:
        """Prune old records, at most once an hour. A failure here must not fail the request."""
        if time.monotonic() - self._swept_at < SWEEP_INTERVAL_S:
            return
        self._swept_at, settings = time.monotonic(), self._settings
        try:
            self._store.prune(
                before=prune_cutoff(settings.client_tool_retention_ms, settings.client_tool_ttl_ms)
            )
        except Exception:
            logger.exception("Could not prune the record of tool calls")


async def _schema_obstacle(runner: object) -> str:
    """Why the route's reply cannot be held to a client's schema, if it cannot."""
    if not isinstance(runner, AgentRunner):
        return "it is no agent"
    if runner.route.response_format:
        return "it has a response_format of its own"
    try:
        destination = await asyncio.to_thread(runner.route.destination)
    except B4Error as error:
        logger.error("%s", error)
        return "its model cannot be loaded"
    return "" if destination.takes_response_schema else "its model is not OpenAI's or Anthropic's"


def _route_id(route_key: str) -> str:
    return route_key.rpartition("#")[0]


def _resume_required() -> RequestError:
    message = "A prompt is waiting. Answer it with resume entries first"
    return RequestError(409, message, "resume_required")
