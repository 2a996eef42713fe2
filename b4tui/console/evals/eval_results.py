"""The result of each case, in one form for both kinds of app, and how each kind is run."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from b4tui.console.evals.eval_process import run_evals
from b4tui.console.session.target import Target
from b4tui.console.threads.comparison import ComparedTurn, Comparison, turns_of
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.core.evals.file_names import EVALS_FOLDER, eval_name, find_eval_files
from b4tui.core.evals.report import EXPECTATIONS, CaseReport, EvalOptions, EvalReport
from b4tui.core.text import safe
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.safe import SECRETS
from b4tui.protocol.decoder import decode_state
from b4tui.supervisor.node.own_cli import ask_b4


@dataclass(frozen=True, eq=False)
class CaseResult:
    name: str
    passed: bool
    summary: str = ""
    """Why it failed, or else its scores, on one line."""
    lines: Sequence[str] = ()
    """The whole account. A line of a diff starts with two spaces."""
    report: CaseReport | None = None
    """What Compare shows. B4's report has no such thing."""


SourceResults = tuple[str, Sequence[CaseResult]]


def find_sources(app: App) -> list[str]:
    """What can be run alone, from the app's root: a file, or in a Node app a folder. Blocks."""
    if not app.traits.run_by_b4:
        return find_eval_files(app)
    found = []
    for folder, folders, names in os.walk(app.root / "src"):
        folders[:] = [name for name in folders if name != "node_modules"]
        if Path(folder).name == EVALS_FOLDER and any(name.endswith(".eval.ts") for name in names):
            found.append(Path(folder).relative_to(app.root).as_posix())
    return sorted(found)


def source_title(source: str) -> str:
    return source.removeprefix("src/app/") if source.endswith(EVALS_FOLDER) else eval_name(source)


async def run_sources(target: Target, sources: Sequence[str]) -> AsyncGenerator[SourceResults]:
    """Replay them. One that does not load fails, and the others still run."""
    app, left = target.local_app, list(sources)
    while left and app.traits.run_by_b4:
        source = left.pop(0)
        yield source, await _run_by_b4(app, source)
    while left:
        options = EvalOptions(files=tuple(left))
        try:
            reports = run_evals(app, options, env_file=target.env_file, secrets=SECRETS)
            async with aclosing(reports):
                async for report in reports:
                    if isinstance(report, EvalReport):
                        left.remove(report.file)
                        yield report.file, list(_results(report.to_b4(), report.cases))
            return
        except AppError as error:
            for source in [error.file] if error.file in left else list(left):
                left.remove(source)
                yield source, [_broken(source, str(error))]


def compare_with_recording(report: CaseReport) -> Comparison:
    """Blocks. A difference that neither side's calls or text can show is added as a sentence."""
    recorded, made = _turns(report.recording), _turns(report.transcript)
    for difference in report.differences:
        if difference.kind in ("prompt", "reply", "state") and difference.turn <= len(made):
            made[difference.turn - 1].output.append(safe.line(difference.message))
    return Comparison(("recorded", "this run"), recorded, made)


def _turns(entries: Sequence[JsonObject]) -> list[ComparedTurn]:
    history = decode_state({"transcript": entries}).history
    return turns_of(Transcript(history).blocks, with_results=True)


async def _run_by_b4(app: App, folder: str) -> list[CaseResult]:
    """Run `b4 eval`. Its report does not name the files, so each folder is run by itself."""
    with tempfile.TemporaryDirectory(prefix="b4tui-") as scratch:
        file = Path(scratch, "report.json")
        said = await ask_b4(app, "eval", folder, "--json", str(file), time_limit_s=None)
        try:
            reports = json.loads(await asyncio.to_thread(file.read_bytes))
            return [result for report in reports for result in _results(report)]
        except (OSError, ValueError, LookupError, TypeError):
            problem = "\n".join(said.stderr or said.stdout) or f"It exited with {said.code}."
            return [_broken(folder, f"`b4 eval` gave no report.\n{problem}")]


def _results(report: JsonObject, ours: Sequence[CaseReport] = ()) -> Iterator[CaseResult]:
    """The cases of a report in B4's form. A gate that fails though they all pass is one more."""
    name, cases = report["name"], report["cases"]
    verdict = "passes" if report["passed"] else f"fails: {report.get('reason')}"
    # With no scorer of the user's, the score and the gate only say again that a case passed.
    is_scored = not ours or any(each["scorer"] != EXPECTATIONS for each in report["byScorer"])
    gate = [f"The eval's gate {verdict}."] if report["gated"] and is_scored else []
    for place, case in enumerate(cases):
        own = ours[place] if ours else None
        scores = [f"{each['scorer']}={each['score']:.2f}" for each in case["scores"] if is_scored]
        reasons = [f"{s['scorer']}: {s['reason']}" for s in case["scores"] if s.get("reason")]
        problems = list(own.explanation()) if own else reasons
        drift = own.drift if own else []
        summary = problems[:1] if problems and not case["passed"] else drift[:1] or scores
        title = name if len(cases) == 1 and ours else f"{name} › {case['name']}"
        lines = [*problems, *drift, *scores, *gate]
        yield CaseResult(title, case["passed"], " ".join(summary), lines, own)
    if report["gated"] and not report["passed"] and all(case["passed"] for case in cases):
        yield CaseResult(name, False, f"Its gate {verdict}.", [f"Its gate {verdict}."])


def _broken(source: str, problem: str) -> CaseResult:
    lines = problem.split("\n")
    return CaseResult(source_title(source), False, lines[0], lines)
