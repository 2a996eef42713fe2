"""Loading an app in a process of its own, running the evals that are asked for, and reporting."""

from __future__ import annotations

import asyncio
import gc
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from b4tui.core.errors import B4Error
from b4tui.core.evals.report import CaseReport, EvalOptions, EvalReport, PlannedEval
from b4tui.runtime.evals.eval_runner import EvalRunner
from b4tui.runtime.evals.isolated_app import IsolatedApp, missing_keys
from b4tui.runtime.evals.worker_processes import Deliver, WorkerProcesses, process_count
from b4tui.runtime.loading.describe import describe_config, written_config
from b4tui.runtime.process.supervisor_channel import SupervisorChannel

MAX_THREADS = 256


def main() -> None:
    channel = SupervisorChannel()
    gc.freeze()
    gc.set_threshold(50_000)  # Each case makes many objects, and few of them form cycles.
    gc.enable()
    request = channel.receive()
    options = EvalOptions(**request["options"])
    with channel.loading(request) as (app, env_file):
        # For scorers, and for threads that the app starts. A turn turns off its own tracing.
        os.environ |= dict.fromkeys(("LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false")
        if options.mode in ("replay", "stamp"):
            os.environ |= missing_keys(app, env_file)
        count = process_count(app, options)
        options = replace(options, jobs=options.jobs // count)

        def work(index: int, deliver: Deliver) -> None:
            with IsolatedApp(app, env_file) as own:
                _run(EvalRunner(own, options, lambda _: None).run_share(index, count, deliver))

        workers = WorkerProcesses(count, work)
        isolated = IsolatedApp(app, env_file)
    loaded = isolated.loaded
    channel.report(describe_config(app, written_config(loaded.config), loaded.env_file))

    def report(item: PlannedEval | CaseReport | EvalReport) -> None:
        # The console has the cases already, and together they could be too long for a message.
        fields = vars(item) | {"cases": []} if isinstance(item, EvalReport) else _as_json(item)
        channel.send(type(item).__name__, **fields)

    try:
        with isolated:
            _run(EvalRunner(isolated, options, report).run(workers))
    except B4Error as error:
        channel.fail(error)
    channel.send("finished")
    os._exit(0)


def _as_json(item: PlannedEval | CaseReport) -> dict[str, Any]:
    """`asdict`, without its deep copy of the transcripts."""
    nested = ("scores", "differences") if isinstance(item, CaseReport) else ()
    return vars(item) | {name: list(map(vars, getattr(item, name))) for name in nested}


def _run(work: Coroutine[Any, Any, None]) -> None:
    loop = asyncio.new_event_loop()  # Unlike `asyncio.run`, it waits for no tool that hangs.
    loop.set_default_executor(ThreadPoolExecutor(MAX_THREADS))
    loop.run_until_complete(work)
