"""`eval`: run a Python app's evals. In a Node app, the command is B4's."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from b4tui.cli.support.options import Cwd, EnvFile, find_target
from b4tui.cli.support.printing import json_text, say, warn
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.evals.file_names import find_eval_files
from b4tui.core.evals.report import (
    DEFAULT_JOBS,
    DEFAULT_TIMEOUT_S,
    CaseReport,
    EvalMode,
    EvalOptions,
    EvalReport,
    PlannedEval,
)
from b4tui.core.text import safe
from b4tui.core.text.quantities import count

_DEFAULT_FILES = {"--json": "eval-report.json", "--junit": "eval-report.xml"}
_IN_STATE_DIR = "\0"  # No argument can hold this.

commands = typer.Typer()


class _OptionalFiles(TyperCommand):
    """Lets `--json` and `--junit` go without a file, as B4's `--json` does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [
            f"{word}={_IN_STATE_DIR}" if word in _DEFAULT_FILES and following[:1] == "-" else word
            for word, following in zip(args, [*args[1:], "--"], strict=False)
        ]
        return super().parse_args(ctx, given)


@commands.command("eval", cls=_OptionalFiles)
def run_eval(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Run only the evals in these files or folders."),
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Run only this case. May be repeated.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Ask the real model.")] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Ask the real model, and save its replies.")
    ] = False,
    model: Annotated[
        str, typer.Option(metavar="NAME", help="Ask this model in place of each agent's own.")
    ] = "",
    repeat: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Run each case N times.")
    ] = 1,
    jobs: Annotated[
        int, typer.Option(min=1, max=64, metavar="N", help="Run N cases side by side.")
    ] = DEFAULT_JOBS,
    timeout: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="The time that a case may take.")
    ] = DEFAULT_TIMEOUT_S,
    json_file: Annotated[
        str | None,
        typer.Option("--json", metavar="[FILE]", help="Write B4's report. Default: in .b4/."),
    ] = None,
    junit: Annotated[
        str | None, typer.Option(metavar="[FILE]", help="Write JUnit XML. Default: in .b4/.")
    ] = None,
    cwd: Cwd = None,
    env_file: EnvFile = None,
) -> None:
    """Replay the app's evals, with no model. Exits with 1 if one fails, and 2 for a fault."""
    import asyncio

    if record and (live or repeat > 1):
        other = "--live" if live else "--repeat"
        raise typer.BadParameter(f"it cannot go with {other}", param_hint="--record")
    for option, file in (("--json", json_file), ("--junit", junit)):
        if file and file != _IN_STATE_DIR and (".eval." in file.lower() or Path(file).is_dir()):
            problem = f"{file} cannot take the report. Put the evals' paths before {option}."
            raise typer.BadParameter(problem, param_hint=option)
    mode: EvalMode = "record" if record else "live" if live or model else "replay"
    try:
        app = find_target(cwd, env_file=env_file).local_app
        if not (files := _files(app, paths or [])):
            warn("There are no evals here. Save a thread as one with `b4tui threads save-eval`.")
            raise typer.Exit(1)
        options = EvalOptions(files, tuple(case or ()), mode, model, repeat, jobs, timeout)
        reports = asyncio.run(_run(app, options, env_file))
        if json_file is not None:
            _write(app, "--json", json_file, f"{json_text([r.to_b4() for r in reports])}\n")
        if junit is not None:
            from b4tui.core.evals.junit import junit_xml

            _write(app, "--junit", junit, junit_xml(reports))
    except B4Error as error:
        warn(f"error: {error}")
        raise typer.Exit(2) from error
    raise typer.Exit(int(not all(report.passed for report in reports)))


def _files(app: App, paths: list[Path]) -> tuple[str, ...]:
    """The eval files under the paths, which start at the current folder or else the app's root."""
    places = []
    for path in paths:
        if not (found := [place for place in (path, app.root / path) if place.exists()]):
            raise B4Error(f"There is no file or folder {path}.")
        places.append(found[0].resolve())
    return tuple(
        file
        for file in find_eval_files(app)
        if not places or any(map((app.root / file).is_relative_to, places))
    )


async def _run(app: App, options: EvalOptions, env_file: Path | None) -> list[EvalReport]:
    from b4tui.console.evals.eval_process import run_evals

    printer, reports = _Printer(options), []
    items = run_evals(app, options, env_file=env_file, secrets=safe.SECRETS)
    try:
        async with aclosing(items):
            async for item in items:
                printer.show(item)
                if isinstance(item, EvalReport):
                    reports.append(item)
    finally:
        printer.clear_progress()
    return sorted(reports, key=lambda report: report.file)


class _Printer:
    """B4's lines on stdout as the cases end. On a terminal, a count stays below them."""

    def __init__(self, options: EvalOptions) -> None:
        self._options = options
        self._names: dict[str, str] = {}
        self._total = self._done = self._failed = 0

    def show(self, item: PlannedEval | CaseReport | EvalReport) -> None:
        self.clear_progress()
        if isinstance(item, PlannedEval):
            self._names[item.file] = item.name
            self._total += len(item.cases) * self._options.repeat
        elif isinstance(item, CaseReport):
            self._done += 1
            self._failed += not item.passed
            self._show_case(item)
        else:
            self._show_eval(item)
        if sys.stderr.isatty():
            progress = f"{self._done} of {count(self._total, 'case')}, {self._failed} failed"
            warn(progress, newline=False)

    def clear_progress(self) -> None:
        if sys.stderr.isatty():
            typer.echo("\r\x1b[K", nl=False, err=True)

    def _show_case(self, case: CaseReport) -> None:
        attempt = f" #{case.attempt}" if self._options.repeat > 1 else ""
        scores = " ".join(f"{each.scorer}={each.score:.2f}" for each in case.scores)
        title = f"{self._names[case.file]} › {case.name}{attempt} mean={case.mean:.2f} [{scores}]"
        say(f"{'PASS' if case.passed else 'FAIL'} {safe.line(title)}")
        for line in (*(() if case.passed else case.explanation()), *case.drift):
            is_note = line in case.drift
            say("  " + safe.prose(f"note: {line}" if is_note else line, 2000).replace("\n", "\n  "))

    def _show_eval(self, report: EvalReport) -> None:
        passes = Counter(case.name for case in report.cases if case.passed)
        names = dict.fromkeys(case.name for case in report.cases)
        for name in names if self._options.repeat > 1 else ():
            rate = f"{passes[name]}/{self._options.repeat}"
            share = passes[name] / self._options.repeat
            say(safe.line(f"RATE {report.name} › {name} passed {rate} ({share:.0%})"))
        verdict = "INFO" if not report.gated else "PASS" if report.passed else "FAIL"
        reason = f" ({report.reason})" if report.reason else ""
        say(safe.line(f"{verdict} {report.name} mean={report.mean:.2f}{reason}"))


def _write(app: App, option: str, given: str, text: str) -> None:
    file = Path(given)
    if given == _IN_STATE_DIR:
        app.make_state_dirs()
        file = app.state_dir / _DEFAULT_FILES[option]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise B4Error(f"Cannot write the report to {file}: {error.strerror}.") from error
    say(f"Wrote report: {file}")
