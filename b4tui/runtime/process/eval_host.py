"""Loading an app in a process of its own, running the evals that are asked for, and reporting."""

from __future__ import annotations

import asyncio
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.env.env_file import env_path, readable_variables
from b4tui.core.errors import B4Error
from b4tui.core.evals.report import CaseReport, EvalOptions, EvalReport, PlannedEval
from b4tui.core.models.providers import PROVIDER_KEYS
from b4tui.runtime.evals.eval_runner import EvalRunner
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.config_file import env_file_in_source
from b4tui.runtime.loading.describe import describe_config, written_config
from b4tui.runtime.process.supervisor_channel import SupervisorChannel

MAX_THREADS = 256


def main() -> None:
    channel = SupervisorChannel()
    gc.freeze()
    gc.enable()
    request = channel.receive()
    options = EvalOptions(**request["options"])
    with channel.loading(request) as (app, env_file):
        if options.mode in ("replay", "stamp"):
            _go_offline(app, env_file)
        loaded = load_app(app, env_file)
    channel.report(describe_config(app, written_config(loaded.config), loaded.env_file))

    def report(item: PlannedEval | CaseReport | EvalReport) -> None:
        # The console has the cases already, and together they could be too long for a message.
        fields = vars(item) | {"cases": []} if isinstance(item, EvalReport) else asdict(item)
        channel.send(type(item).__name__, **fields)

    runner = asyncio.Runner()  # Never closed: that would wait for a tool that hangs.
    runner.get_loop().set_default_executor(ThreadPoolExecutor(MAX_THREADS))
    try:
        with IsolatedApp(app, loaded=loaded) as isolated:
            runner.run(EvalRunner(isolated, options, report).run())
    except B4Error as error:
        channel.fail(error)
    channel.send("finished")
    os._exit(0)


def _go_offline(app: App, env_file: Path | None) -> None:
    """Turn tracing off, and let code that builds a model's client as it loads do so with no key."""
    os.environ |= dict.fromkeys(("LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"), "false")
    file = env_path(app, env_file) if env_file else env_file_in_source(app)
    variables = {**readable_variables(app, file), **os.environ}
    for names in PROVIDER_KEYS.values():
        if names and not any(map(variables.get, names)):
            os.environ[names[0]] = "unused"
