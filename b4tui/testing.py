"""Running an app's routes from a test, in its process. The `b4_app` fixture gives this."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self
from unittest import mock

from anyio.from_thread import BlockingPortal, start_blocking_portal

from b4tui.core.app.folder import find_app
from b4tui.core.approvals.requests import Answer
from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import PromptAnswer, RecordedCall, RecordedReply, SeededMemory
from b4tui.core.evals.run_result import MadeCall, RaisedPrompt, RunResult
from b4tui.runtime.evals.isolated_app import IsolatedApp, IsolatedThread, missing_keys
from b4tui.sdk import Principal, Reply

__all__ = [
    "AppUnderTest",
    "MadeCall",
    "PromptAnswer",
    "RaisedPrompt",
    "RunResult",
    "ThreadUnderTest",
    "TurnError",
]

Answers = Mapping[str, Answer] | Sequence[PromptAnswer]


class TurnError(AssertionError):
    """A turn failed, raised a prompt that has no answer, or called a tool that may not run."""

    def __init__(self, result: RunResult) -> None:
        problems = [difference.message for difference in result.differences]
        super().__init__("\n".join(problems or [result.error]))
        self.result = result


class ThreadUnderTest:
    """A thread with stores of its own, and its own copy of the workspace."""

    def __init__(
        self, portal: BlockingPortal, thread: IsolatedThread, keys: Mapping[str, str]
    ) -> None:
        self._missing_keys = keys
        self._portal = portal
        self._thread = thread

    @property
    def workspace(self) -> Path:
        """The copy. It is removed when the test ends."""
        return self._thread.workspace

    def send(
        self, message: Any, *, answers: Answers = (), replies: Sequence[Reply | str] | None = None
    ) -> RunResult:
        """Run one turn, to its end. Raises `TurnError`.

        Args:
            message: Text for an agent, or the input of another kind of route.
            answers: One for each prompt that the turn must raise, by tool or in full.
            replies: What the model says, in order. Without them the thread's model is asked.
        """
        __tracebackhide__ = True
        if isinstance(answers, Mapping):
            answers = [PromptAnswer(tool=tool, answer=answer) for tool, answer in answers.items()]
        recorded = None if replies is None else list(map(_recorded, replies))
        send = partial(self._thread.send, message, answers=answers, replies=recorded)
        with _dummy_keys({} if replies is None else self._missing_keys):
            result = self._portal.call(send)
        if result.differences or result.error:
            raise TurnError(result)
        return result


class AppUnderTest:
    """An app, loaded on entering. Its event loop has a thread, so a test may be async or not."""

    def __init__(self, folder: Path | str) -> None:
        self._app = find_app(Path(folder))
        if self._app.traits.run_by_b4:
            raise B4Error(f"{self._app.root} is a Node app. Test it with B4's @b4run/testing.")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(mock.patch.dict(os.environ))  # Loading exports the env file.
            self._missing_keys = missing_keys(self._app)
            with _dummy_keys(self._missing_keys):
                self._isolated = stack.enter_context(IsolatedApp(self._app))
            self._portal = stack.enter_context(start_blocking_portal())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def thread(
        self,
        route: str,
        *,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        run: Collection[str] = (),
        model: Any = None,
        params: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        configurable: Mapping[str, Any] | None = None,
        files: Mapping[str, str | None] | None = None,
        memories: Sequence[Mapping[str, Any]] = (),
        principal: Principal | None = None,
        middleware: Mapping[str, Any] | None = None,
    ) -> ThreadUnderTest:
        """A new thread on a route.

        Args:
            route: Such as `/chat`.
            tools: Functions that run in place of the app's tools, by name.
            run: The app's tools that really run. Any other fails the turn if it is called.
            model: In place of each agent's own: a `ScriptedModel`, a chat model or a name.
            params: The values of the route's dynamic segments.
            context: A graph's context.
            configurable: The `configurable` values of a graph or a chain.
            files: Changes to the copy of the workspace: a file's text, or None to remove it.
            memories: The data of the memories that the route starts with.
            principal: The caller, in place of what `auth.py` would give.
            middleware: The context, in place of what `middleware.py` would give.
        """
        listed, found = [run] if isinstance(run, str) else [*run], self._isolated.route(route).route
        if found.kind != "agent":  # A test that names a workflow or a graph means its code to run.
            listed.append(found.id)
        opening = self._isolated.thread(
            route,
            run=listed,
            tools=dict(tools or {}),
            model=model,
            params=dict(params or {}),
            context=dict(context or {}),
            configurable=dict(configurable or {}),
            files=dict(files or {}),
            memories=[SeededMemory(data=dict(data)) for data in memories],
            principal=principal,
            middleware=dict(middleware or {}),
            offline=True,
        )
        thread = self._stack.enter_context(self._portal.wrap_async_context_manager(opening))
        return ThreadUnderTest(self._portal, thread, self._missing_keys)

    def run(
        self,
        route: str,
        message: Any,
        *,
        answers: Answers = (),
        replies: Sequence[Reply | str] | None = None,
        **options: Any,
    ) -> RunResult:
        """One turn on a new thread. `options` are those of `thread`."""
        __tracebackhide__ = True
        return self.thread(route, **options).send(message, answers=answers, replies=replies)


@contextmanager
def _dummy_keys(keys: Mapping[str, str]) -> Iterator[None]:
    """They are set only for a while, so that a turn with a real model says which key it lacks."""
    added = {name: value for name, value in keys.items() if not os.environ.get(name)}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _recorded(reply: Reply | str) -> RecordedReply:
    if isinstance(reply, str):
        return RecordedReply(text=reply)
    calls = [RecordedCall(tool=call.name, args=dict(call.args)) for call in reply.tool_calls]
    return RecordedReply(text=reply.text, calls=calls)
