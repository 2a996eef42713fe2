"""Running an app's routes in this process, each thread on stores and a workspace of its own."""

from __future__ import annotations

import asyncio
import os
import shutil
import threading
import uuid
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langsmith import tracing_context

from b4tui.core.app.folder import App
from b4tui.core.app.routes import find_route
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.env.env_file import env_path, readable_variables
from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import (
    PromptAnswer,
    RecordedReply,
    RecordedResult,
    SeededMemory,
    prompt_subject,
)
from b4tui.core.evals.drift import drift_between
from b4tui.core.evals.placeholders import Placeholders, fits
from b4tui.core.evals.report import Difference
from b4tui.core.evals.run_result import RaisedPrompt, RunResult
from b4tui.core.models.providers import PROVIDER_KEYS
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.secrets import environment_secrets
from b4tui.core.text.suggestion import suggest
from b4tui.protocol.events import Done
from b4tui.runtime.approvals.decision_logging import rules_to_save
from b4tui.runtime.approvals.resume_entries import ResumeEntry, read_answers
from b4tui.runtime.auth.caller import Caller, calling_as
from b4tui.runtime.evals.app_copy import (
    AppCopy,
    CopiedMemory,
    ReadOnlyApp,
    SandboxSubstitute,
    change_files,
    copy_workspace,
    loaded_copy,
    sandbox_seed,
    workspace_entries,
    write_seed,
)
from b4tui.runtime.evals.graph_replay import GraphReplay, in_case
from b4tui.runtime.evals.mcp_substitute import start_to_run
from b4tui.runtime.evals.observation import Observation
from b4tui.runtime.evals.scratch_saver import ScratchSaver
from b4tui.runtime.evals.substitutes import IsolatedRoute, Substitutes
from b4tui.runtime.loading.app_loader import LoadedApp, load_app
from b4tui.runtime.loading.config_file import env_file_in_source
from b4tui.runtime.loading.describe_graph import is_chat
from b4tui.runtime.loading.route_loader import LoadedRoute
from b4tui.runtime.models.chat_models import chat_model
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runners.agent.state import ParkedCall, StoredThread
from b4tui.runtime.runners.agent.turn import AgentRunner, AgentTurn, Engine
from b4tui.runtime.runners.graph.graph_runner import Graph, GraphRunner
from b4tui.runtime.runners.graph.pauses import require_allowed
from b4tui.runtime.runners.plain import ChainRunner, TranscribingRunner, WorkflowRunner
from b4tui.runtime.runners.route_runner import RouteRunner, RunScope, Turn
from b4tui.runtime.tools.tool import WORKSPACE_TOOL_NAMES
from b4tui.runtime.tools.workspace import Workspace
from b4tui.sdk.auth import Principal
from b4tui.sdk.params import current_params

MAX_RESUMES = 250

T = TypeVar("T")


class _MemoryCheckpoints(Checkpoints):
    """Checkpoints in memory. No call waits for a disk, so none is handed to another thread."""

    def __init__(self) -> None:
        super().__init__(ScratchSaver(), ThreadPoolExecutor(1))
        self._lock = threading.Lock()

    def _submit(self, method: Callable[..., T], *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            future.set_result(method(*args, **kwargs))
        return future

    async def drop_steps(self, thread_id: str, steps: Sequence[object]) -> None:
        """The whole thread is deleted soon."""

    async def adelete_thread(self, thread_id: str) -> None:
        self._submit(self._saver.delete_thread, thread_id)


@dataclass(frozen=True)
class _Place:
    """A folder, and the app set up to work in it.

    That takes longer than most cases do, so once the folder is empty it serves another thread.
    """

    copy: AppCopy
    loaded: LoadedApp
    workspace: Workspace

    def clear(self) -> bool:
        """Empty the folder. Returns whether that worked."""
        for entry in self.copy.folder.iterdir():
            shutil.rmtree(entry, ignore_errors=True)
        return not any(self.copy.folder.iterdir())


class IsolatedApp:
    """An app that is loaded once, for any number of threads that share nothing."""

    def __init__(self, app: App, env_file: Path | None = None) -> None:
        self.loaded = load_app(ReadOnlyApp(app.root, app.kind), env_file, list_mcp=False)
        self._secrets = environment_secrets()
        self._folder = TemporaryDirectory(prefix="b4tui-eval-", ignore_cleanup_errors=True)
        self._spares: dict[bool, list[_Place]] = {False: [], True: []}
        """The places that no thread is using, by whether they are offline."""
        self._engine = Engine(_MemoryCheckpoints())
        # A client's connections belong to the loop that opened them.
        self._models: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[Any, BaseChatModel]]
        self._models = WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.loaded.mcp_servers.close()
        self._folder.cleanup()

    def placeholders(self, copy: AppCopy | None = None) -> Placeholders:
        sandboxed = self.loaded.config.sandbox is not None
        return Placeholders(self.loaded.app, self._secrets, copy, sandboxed=sandboxed)

    def route(self, name: str) -> LoadedRoute:
        found = find_route([each.route for each in self.loaded.routes], name)
        return next(each for each in self.loaded.routes if each.route is found)

    def chat_model(self, model: Any, loop: asyncio.AbstractEventLoop) -> BaseChatModel:
        """The client for a model, made once. Blocks, and raises if a key is missing."""
        made = self._models.setdefault(loop, {})
        if not isinstance(model, str):
            return chat_model(model, self.loaded.env_file)
        if model not in made:
            made[model] = chat_model(model, self.loaded.env_file)
        return made[model]

    def check(
        self, route: LoadedRoute, run: Collection[str], named: Collection[str], params: JsonObject
    ) -> None:
        """Raise unless a thread can start. `named` are the tools that have substitutes."""
        id, kind = route.route.id, route.route.kind
        for segment in route.route.dynamic_segments:
            if segment.kind != "optional-catchall" and segment.name not in params:
                raise B4Error(f"The route {id} needs a value for {segment.name} in `params`.")
        if kind != "agent" and id not in run:
            raise B4Error(
                f"The route {id} is a {kind}, whose code cannot be replaced by a recording. "
                f"If all that it does is safe, list {id} under `run`."
            )
        if kind == "agent":
            names = [*run, *named]
            known = {name for each in agents_of(route) for name in _tool_names(each, names)}
            for name in (name for name in names if name not in known):
                raise B4Error(
                    f'The route {id} has no tool "{name}". {suggest(name, sorted(known))}'
                )

    @asynccontextmanager
    async def thread(
        self,
        route: str,
        *,
        run: Collection[str] = (),
        results: Sequence[RecordedResult] = (),
        tools: Mapping[str, Callable[..., Any]] | None = None,
        params: JsonObject | None = None,
        context: JsonObject | None = None,
        configurable: JsonObject | None = None,
        files: Mapping[str, str | None] | None = None,
        memories: Sequence[SeededMemory] = (),
        model: Any = None,
        principal: Principal | None = None,
        middleware: JsonObject | None = None,
        fills_caller: bool = False,
        offline: bool = False,
        reads_mcp_lists: bool = False,
    ) -> AsyncIterator[IsolatedThread]:
        """A new thread, whose files are removed afterwards.

        An app's tool runs only if `run` lists it. Otherwise its function in `tools` is called, or
        it gives one of `results`. `model` takes the place of every agent's own. `offline` turns
        off what else would call a model: summaries and embeddings. With `reads_mcp_lists`, a
        replayed call is held to the tools that its server last listed. With `fills_caller`,
        `principal` and `middleware` may have placeholders.
        """
        found, thread_id, loop = self.route(route), str(uuid.uuid4()), asyncio.get_running_loop()
        self.check(found, run, tools or (), params or {})
        if model and found.route.kind != "agent":
            raise B4Error(f"{found.route.id} makes its own models. Give `replies`, not `model`.")
        settings = {"context": context or {}, "configurable": configurable or {}}
        spare = self._spares[offline]
        place = spare.pop() if spare else await asyncio.to_thread(self._new_place, offline)
        substitutes = Substitutes(
            self.placeholders(place.copy),
            run,
            results,
            tools or {},
            lambda own: self.chat_model(model or own, loop),
            reads_mcp_lists,
        )

        def prepare(caller: Caller) -> IsolatedThread:
            for agent in agents_of(found):
                start_to_run(agent.servers, [name for name in run if name not in agent.tools])
            self._fill_workspace(place.copy)
            change_files(place.copy, files or {})
            loaded = replace(place.loaded)  # So that it opens a LangGraph store of its own.
            runner = self._runner(loaded, found, substitutes)
            filled = substitutes.placeholders.filled
            with calling_as(caller):
                scope = RunScope(
                    thread_id, params or {}, place.workspace, settings=filled(settings)
                )
                _seed(runner, scope, memories)
            return IsolatedThread(loaded, found, runner, scope, substitutes, caller)

        is_reusable = False
        try:
            if fills_caller:
                filled = substitutes.placeholders.filled_caller
                principal = principal and Principal(
                    **filled({"id": principal.id, **principal.claims})
                )
                middleware = filled(middleware)
            may_save = not principal or await self.loaded.hooks.permits("can_save_rules", principal)
            yield await asyncio.to_thread(prepare, Caller(principal, middleware or {}, may_save))
            # Commands leave files in their home folder, and a tool that was cut off may run on.
            is_reusable = not substitutes.ran_command and not substitutes.is_in_turn
        finally:
            await self._engine.checkpoints.adelete_thread(thread_id)
            if await asyncio.to_thread(place.clear) and is_reusable:
                spare.append(place)

    def _new_place(self, offline: bool) -> _Place:
        app, folder = self.loaded.app, Path(mkdtemp(dir=self._folder.name)).resolve()
        copy = AppCopy(app.root, app.kind, folder=folder)
        loaded = loaded_copy(self.loaded, copy, offline=offline)
        is_sandboxed = self.loaded.config.sandbox is not None
        return _Place(
            copy, loaded, SandboxSubstitute(loaded, app) if is_sandboxed else Workspace(loaded)
        )

    @cached_property
    def _fill_workspace(self) -> Callable[[AppCopy], None]:
        """What gives a copy its first files. They are listed once, for every thread."""
        app = self.loaded.app
        if block := self.loaded.config.sandbox:
            return partial(write_seed, files=sandbox_seed(app, block))
        return partial(copy_workspace, app, entries=workspace_entries(app))

    def _runner(
        self, app: LoadedApp, route: LoadedRoute, substitutes: Substitutes
    ) -> RouteRunner[Any]:
        if route.route.kind == "agent":
            return AgentRunner(self._engine, IsolatedRoute(app, route, substitutes))
        parts = route.route.id, route.target, self._engine.checkpoints
        if route.route.kind == "workflow":
            return WorkflowRunner(*parts)
        if hasattr(route.target, "ainvoke") and not isinstance(route.target, Pregel):
            return ChainRunner(*parts)
        return _IsolatedGraphRunner(*parts, app)


class _IsolatedGraphRunner(GraphRunner):
    @asynccontextmanager
    async def opened(
        self, thread_id: str, settings: JsonObject, *, to_run: bool = True
    ) -> AsyncIterator[tuple[Graph, RunnableConfig]]:
        """The graph on the copy's store, even if it was compiled with its own."""
        async with super().opened(thread_id, settings, to_run=to_run) as (graph, config):
            yield graph.copy({"store": self.app.store, "cache": None}), config


@dataclass
class IsolatedThread:
    _app: LoadedApp
    _route: LoadedRoute
    _runner: RouteRunner[Any]
    _scope: RunScope
    _substitutes: Substitutes
    _caller: Caller
    is_cut_short: bool = False
    """Whether a turn has ended in an error or at a prompt with no answer."""
    latest_turn: Observation | None = None
    """What the turn has done so far, which is all that is left of one that is stopped."""

    @property
    def workspace(self) -> Path:
        return self._app.app.workspace

    async def send(
        self,
        given: Any,
        answers: Sequence[PromptAnswer] = (),
        replies: Sequence[RecordedReply] | None = None,
    ) -> RunResult:
        """One turn, through all of its prompts. With no `replies`, the model is asked."""
        substitutes, result = self._substitutes, RunResult()
        seen, unused = Observation(substitutes.placeholders, substitutes.call_checks), list(answers)
        self.latest_turn = seen
        substitutes.begin_turn(replies)
        given = self._as_input(substitutes.placeholders.filled(given))
        replay = None if isinstance(self._runner, AgentRunner) else GraphReplay(substitutes)
        standing_in = replay.standing_in() if replay else nullcontext()
        with calling_as(self._caller), tracing_context(enabled=False), standing_in:
            # A task of its own keeps the run's context variables from the caller.
            done = await asyncio.create_task(self._take_turn(given, unused, seen, result))
        substitutes.is_in_turn = False
        if replay and not isinstance(self._runner, GraphRunner):
            replay.announce_calls(seen.emit)
        portable = substitutes.placeholders.portable
        result.error, result.calls = portable(done.error), list(seen.calls.values())
        result.state, result.text = portable(done.output), seen.text
        if replay is None:
            done = Done(error=done.error)
            result.replies = seen.replies(given, substitutes.briefings)
            substitutes.drift += drift_between(replies or (), result.replies)
            if (typed := (result.state or {}).get("structured_response")) is not None:
                result.text = dump_json(typed)
        else:
            result.replies, output = replay.replies, result.state
            if not result.text and output is not None:
                result.text = output if isinstance(output, str) else dump_json(output)
        result.input_tokens, result.output_tokens = seen.input_tokens, seen.output_tokens
        result.transcript = partial(seen.transcript, given, done)
        result.differences = [*substitutes.differences, *result.differences]
        if result.error and result.error not in (each.message for each in result.differences):
            result.differences.append(Difference("error", f"The run failed: {result.error}"))
        self.is_cut_short = self.is_cut_short or bool(result.differences)
        if not self.is_cut_short:
            result.differences += self._left_over(unused)
        result.drift = list(dict.fromkeys(substitutes.drift))
        return result

    async def _take_turn(
        self, given: Any, unused: list[PromptAnswer], seen: Observation, result: RunResult
    ) -> Done:
        in_case.set(True)
        try:
            turn = self._runner.start(self._scope, await self._read(), given)
            for _ in range(MAX_RESUMES):
                done, is_parked = await _see_through(turn, seen)
                if done.error or not is_parked:
                    return done
                before = await self._read()
                answers = self._answers(before.waiting, unused, seen, result)
                if answers is None:
                    return done
                rules = [rule for each in before.waiting for rule in rules_to_save(each, answers)]
                if rules:
                    await asyncio.to_thread(self._app.rules.allow, rules)
                turn = self._runner.resume(self._scope, before)(answers)
        except B4Error as error:
            return Done(error=error_text(error))
        return Done(error=f"The turn was still asking after {MAX_RESUMES} rounds of prompts.")

    def _answers(
        self,
        waiting: Sequence[ParkedCall],
        unused: list[PromptAnswer],
        seen: Observation,
        result: RunResult,
    ) -> dict[str, FullAnswer] | None:
        """An answer for each request, or None if one of them is unexpected."""
        placeholders, entries = self._substitutes.placeholders, []
        for parked in waiting:
            request = ApprovalRequest.from_envelope(parked["envelope"])
            assert request is not None
            call = seen.calls.get(request.tool_call_id or "")
            tool, about = call.tool if call else "", placeholders.portable(prompt_subject(request))
            found = _take_answer(unused, tool, about, takes_value=request.takes_value)
            choice = found.answer if found else None
            result.prompts.append(RaisedPrompt(tool, request.kind, about, choice))
            if found is None:
                wanted = [_shown(each.tool, each.about) for each in unused if not each.optional]
                problem = f"{tool or 'The route'} raised a prompt that the case does not answer."
                result.differences.append(
                    Difference("prompt", problem, wanted, [_shown(tool, about)])
                )
                continue
            gives_value = request.takes_value and found.answer != "deny"
            payload = placeholders.filled(found.value) if gives_value else found.answer
            args, declines = placeholders.filled_arguments(found.args), found.answer == "deny"
            entries.append(
                ResumeEntry(request.id, found.answer, None, found.reason, args, payload, declines)
            )
        if len(entries) < len(waiting):
            return None
        answers = read_answers(entries, [parked["envelope"] for parked in waiting])
        for parked in waiting:
            require_allowed(parked["envelope"], answers[parked["envelope"]["interruptId"]])
        return self._caller.limit(answers)

    def _left_over(self, unused: Sequence[PromptAnswer]) -> Iterator[Difference]:
        for answer in unused:
            # A tool that gives its recorded result asks no question.
            is_moot = answer.has("value") and answer.tool not in ("", *self._substitutes.run)
            if not answer.optional and not is_moot:
                problem = f"{answer.tool or 'The route'} did not raise the expected prompt."
                yield Difference("prompt", problem, [_shown(answer.tool, answer.about)], [])
        queues = (self._substitutes.replies or {}).values()
        if left := [reply.to_json() for queue in queues for reply in queue]:
            yield Difference("reply", "The turn ended before these replies were used.", left, [])

    def _as_input(self, given: Any) -> Any:
        """A text as the user's message, for a route that takes messages."""
        kind, target = self._route.route.kind, self._route.target
        is_factory = kind == "graph" and not hasattr(target, "ainvoke")
        takes_messages = kind == "agent" or is_factory or (kind != "workflow" and is_chat(target))
        if isinstance(given, str) and takes_messages:
            return {"messages": [{"role": "user", "content": given}]}
        return given

    async def _read(self) -> StoredThread:
        if isinstance(self._runner, TranscribingRunner):
            return await self._runner.read(self._scope.thread_id)
        assert isinstance(self._runner, AgentRunner)
        return await self._runner.engine.state(self._scope.thread_id)


async def _see_through(turn: Turn, seen: Observation) -> tuple[Done, bool]:
    """How a run ended, and whether it left requests waiting."""
    error = ""
    try:
        await turn.run(seen.emit)
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        await turn.abandon(seen.emit, None)  # A graph's question was declined.
    except Exception as raised:
        error = error_text(raised)
        await turn.abandon(seen.emit, error)
    output, is_parked = await turn.conclude(seen.emit)
    if isinstance(turn, AgentTurn):
        output = {key: value for key, value in (output or {}).items() if key != "messages"}
    return Done(None if error else output, error), is_parked


def _take_answer(
    unused: list[PromptAnswer], tool: str, about: str, *, takes_value: bool
) -> PromptAnswer | None:
    """The answer that says most about the prompt. One that is not optional is used up."""
    fitting = [
        answer
        for answer in unused
        if answer.tool == tool
        and (answer.about is None or fits(answer.about, about))
        and (answer.has("value") == takes_value or answer.answer == "deny")
    ]
    found = min(fitting, key=lambda each: (each.optional, each.about is None), default=None)
    if found and not found.optional:
        unused.remove(found)
    return found


def _shown(tool: str, about: str | None) -> JsonObject:
    return {name: value for name, value in (("tool", tool), ("about", about)) if value}


def _seed(runner: RouteRunner[Any], scope: RunScope, memories: Sequence[SeededMemory]) -> None:
    current_params.set(scope.params)
    for each in memories:
        if not isinstance(runner, AgentRunner) or not isinstance(runner.route.memory, CopiedMemory):
            raise B4Error("The case has `memories`, but its route has no memory.py.")
        runner.route.memory.seed(each)


def missing_keys(app: App, env_file: Path | None = None) -> dict[str, str]:
    """A dummy for each provider's key that is not set, since clients refuse to be made without."""
    file = env_path(app, env_file) if env_file else env_file_in_source(app)
    variables = {**readable_variables(app, file), **os.environ}
    unset = (names for names in PROVIDER_KEYS.values() if not any(map(variables.get, names)))
    return {names[0]: "unused" for names in unset if names}


def agents_of(route: LoadedRoute) -> Iterator[LoadedRoute]:
    yield route
    for child in route.subagents.values():
        yield from agents_of(child)


def _tool_names(route: LoadedRoute, named: Collection[str]) -> list[str]:
    return [*route.tools, *route.servers.possible_names(named), *WORKSPACE_TOOL_NAMES]
