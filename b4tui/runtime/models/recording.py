"""Putting a run's model calls on record.

Requests are taken where they leave httpx, so the record has the very bytes, whoever made the
client. A LangChain model that sends none that way, such as a scripted one, is recorded from its
callbacks instead, in the form of Chat Completions. All the work is done on one writer thread.
"""

from __future__ import annotations

import asyncio
import json
import logging
import re
import threading
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial, wraps
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import httpx2
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from b4tui.core.app.folder import App
from b4tui.core.model_calls.call_files import FORMAT, CallFiles
from b4tui.core.system_prompt.assembly import PromptPart
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.protocol.events import Subagent
from b4tui.runtime.debugging.switch import debugger_is_on
from b4tui.runtime.failure_log import failure_logged
from b4tui.runtime.json_values import plain, reasoning_of

WRITE_WAIT_S = 1
"""How long a run's end waits for its records, so that whoever reads `done` finds them."""
BATCH_S = 0.05
"""How long a record waits for others, unless a run ends first."""

_MODEL_PATH = re.compile(FORMAT["modelPath"])
_MODEL_BODY, _MODEL_INPUT, _FIRST_TOKEN, _ERROR_EVENT, _FACT = (
    re.compile(FORMAT[name].encode())
    for name in ("modelBody", "modelInput", "firstToken", "errorEvent", "fact")
)

logger = logging.getLogger(__name__)


class _Writer:
    """Writes in order and in batches, since waking a thread costs more than a record does."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "model-calls")
        self._waiting: deque[Callable[[], None]] = deque()
        self._is_due = False
        self._hurry = threading.Event()

    def add(self, write: Callable[[], None]) -> None:
        self._waiting.append(write)
        if not self._is_due:
            self._is_due = True
            self._thread.submit(self._write_batch)

    def after_writes(self, work: Callable[[], None] = lambda: None) -> asyncio.Future[None]:
        """Write what is waiting at once, and then do `work`."""
        self._hurry.set()
        return asyncio.wrap_future(self._thread.submit(work))

    def _write_batch(self) -> None:
        self._hurry.wait(BATCH_S)
        self._hurry.clear()
        self._is_due = False
        for _ in range(len(self._waiting)):
            with failure_logged(logger, "record a model call"):
                self._waiting.popleft()()


_writer = _Writer()
_files = lru_cache(maxsize=64)(CallFiles)


@dataclass
class _Caller:
    """Who makes the calls, within a run."""

    labels: JsonObject
    prompt: Sequence[PromptPart] = ()


@dataclass(eq=False)
class _Call:
    """A call that has begun."""

    run: _RunRecorder
    fields: JsonObject
    prompt: Sequence[PromptPart]
    chunks: list[bytes] = field(default_factory=list)
    first_token: float | None = None
    status: int | None = None
    is_reading: bool = False
    """Whether a read of the response is under way, which then knows best how it ends."""
    used_http: bool = False
    """Whether a LangChain call made requests, which are on record in its place."""
    request: Callable[[], bytes] | None = None
    """A LangChain call's request, which is written only if it makes none of its own."""

    def write_start(self, request: Callable[[], bytes]) -> None:
        self.run.write(partial(_write_start, self.fields, request, self.prompt))

    def receive(self, data: bytes) -> None:
        self.chunks.append(data)
        if self.first_token is None and _FIRST_TOKEN.search(b"".join(self.chunks[-2:])):
            self.first_token = time.time()

    def end(self, error: BaseException | None, reply: Callable[[], bytes] | None = None) -> None:
        if self.run.open.pop(self.fields["id"], None) is None or self.used_http:
            return
        if self.request:
            self.write_start(self.request)
        ended = {"ended": time.time(), "first_token": self.first_token, "status": self.status}
        if isinstance(error, asyncio.CancelledError):
            ended["cancelled"] = True
        # An error's own words may quote a header or the URL.
        name = {"error": type(error).__name__} if isinstance(error, Exception) else {}
        fields = {"id": self.fields["id"], **ended, **name}
        self.run.write(partial(_write_end, fields, reply or partial(b"".join, self.chunks)))


class _RunRecorder(BaseCallbackHandler):
    """The calls of one run. LangChain logs what a handler raises, and goes on."""

    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, app: App, thread_id: str, turn: int | None, *, is_resume: bool) -> None:
        self.turn = turn
        self.open: dict[str, _Call] = {}
        self.has_records = False
        self.is_over = False
        """Once set, nothing is recorded: a task that the run left behind may serve any thread."""
        self._thread = app, thread_id
        self._fields = {"run": uuid.uuid4().hex[:12], "resumed": is_resume}

    def begin(self, call_id: str, **fields: Any) -> _Call:
        caller = _caller.get(None)
        node = (var_child_runnable_config.get() or {}).get("metadata", {}).get("langgraph_node")
        fields |= self._fields | (caller.labels if caller else {"node": node})
        fields |= {"id": call_id, "turn": self.turn, "started": time.time()}
        call = self.open[call_id] = _Call(self, fields, caller.prompt if caller else ())
        return call

    def write(self, work: Callable[[CallFiles], None]) -> None:
        self.has_records = True
        _writer.add(lambda: work(_files(*self._thread)))

    def on_chat_model_start(
        self, serialized: JsonObject, messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        if self.is_over:
            return
        params = kwargs.get("invocation_params") or {}
        model = (kwargs.get("metadata") or {}).get("ls_model_name") or params.get("_type", "")
        call = self.begin(kwargs["run_id"].hex)
        call.request = partial(_as_request, model, messages[0], params.get("tools"))
        _chat_call.set(call)

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        if (call := self.open.get(kwargs["run_id"].hex)) and call.first_token is None:
            call.first_token = time.time()

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if call := self.open.get(kwargs["run_id"].hex):
            call.end(None, partial(_as_reply, response, "stop"))

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        if call := self.open.get(kwargs["run_id"].hex):
            call.end(error, partial(_as_reply, kwargs.get("response"), None))


_run: ContextVar[_RunRecorder | None] = ContextVar("recorded_run", default=None)
_handler: ContextVar[BaseCallbackHandler | None] = ContextVar("call_recorder", default=None)
_caller: ContextVar[_Caller] = ContextVar("model_caller")
_chat_call: ContextVar[_Call] = ContextVar("langchain_call")


@asynccontextmanager
async def recording_calls(
    app: App, thread_id: str, history: Sequence[Any], *, is_resume: bool
) -> AsyncIterator[None]:
    """Record the model calls of the run inside, which follows these stored messages."""
    if not debugger_is_on():
        yield
        return
    _install()
    turns = _count_turns(history)
    turn = turns + (not is_resume) if turns else None
    token = _run.set(run := _RunRecorder(app, thread_id, turn, is_resume=is_resume))
    try:
        with _handled_by(run):
            yield
    finally:
        _run.reset(token)
        run.is_over = True
        for call in list(run.open.values()):
            call.end(asyncio.CancelledError())
        if run.has_records:
            await asyncio.wait([_writer.after_writes()], timeout=WRITE_WAIT_S)


@contextmanager
def calls_by(
    purpose: str,
    subagent: Subagent | None,
    task_call_id: str | None,
    tool_call_id: str | None = None,
) -> Iterator[None]:
    """Say whose the model calls inside are."""
    labels = {
        "purpose": purpose,
        "subagent": subagent and subagent.name,
        "task_call_id": task_call_id,
        "tool_call_id": tool_call_id,
    }
    token = _caller.set(_Caller({key: value for key, value in labels.items() if value}))
    try:
        yield
    finally:
        _caller.reset(token)


def calling(*, is_ours: bool) -> AbstractContextManager[None]:
    """Spare the runtime's own models a callback for each token: they always use httpx."""
    return _handled_by(None) if is_ours else nullcontext()


def note_turn(history: Sequence[BaseMessage]) -> None:
    """Number the run's turn by the root agent's history, since one input may open several."""
    if run := _run.get():
        run.turn = _count_turns(history)


def note_prompt(parts: Sequence[PromptPart]) -> None:
    """Keep the system prompt's parts with the calls of the current `calls_by`."""
    if caller := _caller.get(None):
        caller.prompt = parts


async def delete_calls(app: App, thread_id: str) -> None:
    """Delete a thread's records, after any that are still to be written."""
    await _writer.after_writes(CallFiles(app, thread_id).delete)


@contextmanager
def _handled_by(handler: BaseCallbackHandler | None) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def _count_turns(history: Sequence[Any]) -> int:
    return sum(getattr(message, "type", None) == "human" for message in history)


@cache
def _install() -> None:
    register_configure_hook(_handler, inheritable=False)
    library: Any
    for library in (httpx, httpx2):
        library.Client.send = _recorded(library.Client.send)
        library.AsyncClient.send = _recorded_async(library.AsyncClient.send)


def _begin_request(request: Any) -> _Call | None:
    """The call that a request makes, if it goes to a model in a run."""
    run = _run.get()
    if run is None or run.is_over or not _MODEL_PATH.search(request.url.path):
        return None
    try:
        body = request.content
    except (httpx.RequestNotRead, httpx2.RequestNotRead):
        return None
    if not (_MODEL_INPUT.search(body) and (named := _MODEL_BODY.search(body))):
        return None
    if chat_call := _chat_call.get(None):
        chat_call.used_http = True
    model = (named[1] or b"").decode(errors="replace")
    call = run.begin(uuid.uuid4().hex, url=_without_credentials(str(request.url)), model=model)
    call.write_start(lambda: body)
    return call


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] in FORMAT["keptQuery"]])
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query, fragment="").geturl()


@contextmanager
def _ending_on_error(call: _Call) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        call.end(error)
        raise


def _is_whole(call: _Call, response: Any) -> bool:
    """Note a response's status, and end the call if its body has been read already."""
    call.status = response.status_code
    if response.is_closed:
        call.end(None, lambda: response.content)
    return bool(response.is_closed)


def _recorded(send: Any) -> Any:
    @wraps(send)
    def send_and_record(client: Any, request: Any, **options: Any) -> Any:
        if (call := _begin_request(request)) is None:
            return send(client, request, **options)
        with _ending_on_error(call):
            response = send(client, request, **options)
        if _is_whole(call, response):
            return response
        read, close = response.iter_bytes, response.close

        def read_and_record(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            with _ending_on_error(call):
                call.is_reading = True
                for data in read(*args, **kwargs):
                    call.receive(data)
                    call.is_reading = False
                    yield data
                    call.is_reading = True
            call.end(None)

        def close_and_record() -> None:
            if not call.is_reading:
                call.end(None)
            close()

        response.iter_bytes, response.close = read_and_record, close_and_record
        return response

    return send_and_record


def _recorded_async(send: Any) -> Any:
    @wraps(send)
    async def send_and_record(client: Any, request: Any, **options: Any) -> Any:
        if (call := _begin_request(request)) is None:
            return await send(client, request, **options)
        with _ending_on_error(call):
            response = await send(client, request, **options)
        if _is_whole(call, response):
            return response
        read, close = response.aiter_bytes, response.aclose

        async def read_and_record(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            with _ending_on_error(call):
                call.is_reading = True
                async for data in read(*args, **kwargs):
                    call.receive(data)
                    call.is_reading = False
                    yield data
                    call.is_reading = True
            call.end(None)

        async def close_and_record() -> None:
            if not call.is_reading:
                task = asyncio.current_task()
                call.end(asyncio.CancelledError() if task and task.cancelling() else None)
            await close()

        response.aiter_bytes, response.aclose = read_and_record, close_and_record
        return response

    return send_and_record


# The functions below run on the writer thread.


def _write_start(
    fields: JsonObject, request: Callable[[], bytes], prompt: Sequence[PromptPart], files: CallFiles
) -> None:
    bodies = {"request": request()}
    parts = [
        {"name": part.name, "file": part.file and str(part.file.path), "text": part.text}
        for part in prompt
        if part.text
    ]
    if parts:
        bodies["prompt"] = dump_json(parts).encode()
    if "model" not in fields:
        fields = fields | {"model": json.loads(bodies["request"])["model"]}
    files.add(fields, **bodies)


def _write_end(fields: JsonObject, reply: Callable[[], bytes], files: CallFiles) -> None:
    """Write the reply, and the counts and reasons in it, so that a list need not read it."""
    body, facts = reply(), dict[str, Any]()
    # A stream repeats its fields for every token, so only the last of each is searched.
    fields_once = reversed(dict.fromkeys(reversed(body.split(b","))))
    for key, text in _FACT.findall(b",".join(fields_once)):
        if text != b"0":  # Some servers end with zeros for what they have counted before.
            facts[key.decode()] = text
    facts = {key: int(t) if t.isdigit() else t[1:-1].decode() for key, t in facts.items()}
    if b'"error"' in body and _ERROR_EVENT.search(body):
        facts["status"] = "failed"
    files.add(fields | {"facts": facts}, reply=body)


def _as_request(model: str, messages: Sequence[BaseMessage], tools: Any) -> bytes:
    converted = convert_to_openai_messages(messages, pass_through_unknown_blocks=True)
    body = {"model": model, "messages": converted} | ({"tools": tools} if tools else {})
    return dump_json(plain(body)).encode()


def _as_reply(result: LLMResult | None, default_reason: str | None) -> bytes:
    generations = result.generations[0] if result and result.generations else []
    message = getattr(generations[0], "message", None) if generations else None
    if not isinstance(message, AIMessage):
        return b""
    calls = [{"id": c["id"], "name": c["name"], "arguments": c["args"]} for c in message.tool_calls]
    said = {"content": str(message.text), "reasoning_content": reasoning_of(message)}
    stated = map(message.response_metadata.get, ("finish_reason", "stop_reason", "stopReason"))
    choice = {
        "message": said | {"tool_calls": [{"id": c.pop("id"), "function": c} for c in calls]},
        "finish_reason": next(filter(None, stated), default_reason),
    }
    usage: Any = message.usage_metadata or {}
    counts = {
        "prompt_tokens": usage.get("input_tokens"),
        "completion_tokens": usage.get("output_tokens"),
        "cached_tokens": usage.get("input_token_details", {}).get("cache_read"),
    }
    return dump_json(plain({"choices": [choice], "usage": counts})).encode()
