"""Running a Python app's evals in a child process, so that app code stays out of this one."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.core.evals.file_names import find_eval_files
from b4tui.core.evals.report import (
    CaseReport,
    CaseScore,
    Difference,
    EvalOptions,
    EvalReport,
    PlannedEval,
)
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import Secrets, secret_values
from b4tui.supervisor.process.child import Child, OnOutput, masked_faults
from b4tui.supervisor.python.child_command import load, python_command
from b4tui.supervisor.reporting.env_secrets import fit_to_show, learn_secrets


async def run_evals(
    app: App,
    options: EvalOptions,
    *,
    env_file: Path | None = None,
    secrets: Secrets,
    on_output: OnOutput | None = None,
) -> AsyncGenerator[PlannedEval | CaseReport | EvalReport]:
    """Every plan, then each case as it ends, and each eval after its last case.

    Raises `AppError` for a fault in the app or in an eval file. Closing it stops the cases.
    `on_output` gets what the app prints, unmasked.
    """
    options = replace(options, files=options.files or await asyncio.to_thread(_all_files, app))
    secrets.add(secret_values(os.environ))
    command = await asyncio.to_thread(python_command, app, "b4tui.runtime.evals")
    # The cases' folders go here, so that they are removed however the child ends.
    folder = await asyncio.to_thread(TemporaryDirectory, ignore_cleanup_errors=True)
    command = replace(command, environment={**command.environment, "TMPDIR": folder.name})
    child = Child(command, on_output)
    try:
        with masked_faults(secrets, "running the evals"):
            on_env_file = partial(learn_secrets, secrets, app)
            described = await load(child, app, env_file, on_env_file, options=asdict(options))
            await fit_to_show(described, app, secrets)  # It learns the secrets in the config.
            plans: dict[str, PlannedEval] = {}
            cases: list[CaseReport] = []
            while (event := (message := await child.receive()).pop("event")) != "finished":
                if event == "failed":
                    raise AppError(message["message"], message["file"], message["line"])
                if event == "PlannedEval":
                    yield plans.setdefault(message["file"], PlannedEval(**message))
                elif event == "CaseReport":
                    cases.append(_case_report(message))
                    yield cases[-1]
                else:
                    in_order = _in_order(plans[message["file"]], cases)
                    yield replace(EvalReport(**message), cases=in_order)
    finally:
        await child.stop()
        await asyncio.to_thread(folder.cleanup)


def _all_files(app: App) -> tuple[str, ...]:
    return tuple(find_eval_files(app))


def _case_report(fields: JsonObject) -> CaseReport:
    scores = [CaseScore(**each) for each in fields.pop("scores")]
    differences = [Difference(**each) for each in fields.pop("differences")]
    return CaseReport(**fields, scores=scores, differences=differences)


def _in_order(plan: PlannedEval, cases: Iterable[CaseReport]) -> list[CaseReport]:
    places = {name: place for place, name in enumerate(plan.cases)}
    own = (case for case in cases if case.file == plan.file)
    return sorted(own, key=lambda case: (places[case.name], case.attempt))
