"""Running evals: each case on an isolated thread, side by side, and then their scores."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from b4tui.core.errors import AppError, B4Error
from b4tui.core.evals import judging
from b4tui.core.evals.cases import Case, CaseTurn, JudgeVerdict
from b4tui.core.evals.drift import digest
from b4tui.core.evals.expectations import differences_from, recording_of
from b4tui.core.evals.report import (
    EXPECTATIONS,
    CaseReport,
    CaseScore,
    Difference,
    EvalOptions,
    EvalReport,
    PlannedEval,
)
from b4tui.core.evals.run_result import RunResult
from b4tui.core.evals.scorers import DEFAULT_THRESHOLD, JudgeQuestion, Scorer, as_case_score, mean
from b4tui.core.text.error_text import error_text
from b4tui.core.text.quantities import count
from b4tui.runtime.evals.eval_loader import LoadedCase, LoadedEval, load_eval
from b4tui.runtime.evals.graph_replay import in_case
from b4tui.runtime.evals.isolated_app import IsolatedApp, IsolatedThread, agents_of
from b4tui.runtime.evals.recording_writer import RecordingWriter
from b4tui.runtime.evals.worker_processes import Deliver, WorkerProcesses
from b4tui.runtime.models.reply import whole_text
from b4tui.runtime.tools.tool import call_app, preview
from b4tui.sdk.auth import Principal

_REWORDED = "The final text is not the recorded one. Add a scorer to judge a real model's words."
_NO_PRINCIPAL = "The app has users, but this case has none. Add `principal: {id: NAME}` to it."
JUDGE_TRIES = 2

Report = Callable[[PlannedEval | CaseReport | EvalReport], None]
_Attempt = tuple[LoadedEval, LoadedCase, int]


class NoVerdictError(B4Error):
    """A judge has not graded the case, which therefore cannot pass."""


class EvalRunner:
    def __init__(self, isolated: IsolatedApp, options: EvalOptions, report: Report) -> None:
        self._isolated = isolated
        self._options = options
        self._report = report
        self._is_live = options.mode in ("live", "record")
        self._slots = asyncio.Semaphore(options.jobs)
        self._portable = isolated.placeholders().portable
        self._writer = RecordingWriter(isolated.loaded.app)
        self._cases_left = 0

    async def run(self, workers: WorkerProcesses | None = None) -> None:
        """Raises `AppError`, before any case runs if the fault is in a file or a model's setup."""
        evals, numbers = self._load(), itertools.count()
        for each in evals:
            names = [loaded.case.name for loaded in each.cases]
            self._report(PlannedEval(each.file, each.name, each.route.route.id, names))
        self._cases_left = sum(len(self._attempts(each)) for each in evals)
        if workers:
            workers.listen(self._cases_left)

        async def report_of(number: int, attempt: _Attempt) -> CaseReport:
            elsewhere = workers.report_of(number) if workers else None
            report = await (self._run_case(*attempt) if elsewhere is None else elsewhere)
            self._report(report)
            return report

        async def run_eval(loaded: LoadedEval, own: list[tuple[int, _Attempt]]) -> None:
            cases = await asyncio.gather(*itertools.starmap(report_of, own))
            self._report(self._verdict(loaded, list(cases)))

        await asyncio.gather(
            *(run_eval(e, [(next(numbers), each) for each in self._attempts(e)]) for e in evals)
        )

    async def run_share(self, index: int, shares: int, deliver: Deliver) -> None:
        """As one of `shares` processes, run the cases that are this one's."""
        attempts = [attempt for each in self._load() for attempt in self._attempts(each)]

        async def run_one(number: int) -> None:
            deliver(number, await self._run_case(*attempts[number]))

        await asyncio.gather(*map(run_one, range(index, len(attempts), shares)))

    def _load(self) -> list[LoadedEval]:
        evals = [self._selected(load_eval(self._isolated, file)) for file in self._options.files]
        evals = [each for each in evals if each.cases]
        names = {loaded.case.name for each in evals for loaded in each.cases}
        for name in (name for name in self._options.cases if name not in names):
            raise AppError(f'There is no case "{name}" in these evals.')
        for each in evals:
            self._check(each)
        return evals

    def _attempts(self, loaded: LoadedEval) -> list[_Attempt]:
        return [(loaded, case, n + 1) for case in loaded.cases for n in range(self._options.repeat)]

    def _selected(self, loaded: LoadedEval) -> LoadedEval:
        wanted = self._options.cases
        return replace(
            loaded, cases=[c for c in loaded.cases if not wanted or c.case.name in wanted]
        )

    def _check(self, loaded: LoadedEval) -> None:
        route, model = loaded.route, self._options.model
        if route.route.kind != "agent":
            if model:
                problem = f"--model works only for an agent, and {route.route.id} is none."
                raise AppError(problem, loaded.file)
        elif self._is_live and not all(map(self._replays, loaded.cases)):
            for agent in agents_of(route):
                self._isolated.chat_model(model or agent.target.model, asyncio.get_running_loop())
        elif not self._is_live:
            for each in loaded.cases:
                if not all(turn.replies for turn in each.case.each_turn):
                    raise each.fault("a turn has no `replies`. Use --record or --live.")

    def _replays(self, loaded: LoadedCase) -> bool:
        return not self._is_live or (self._options.mode == "record" and loaded.keeps_replies)

    def _verdict(self, loaded: LoadedEval, cases: list[CaseReport]) -> EvalReport:
        definition = loaded.definition
        thresholds = {s.name: s.threshold for s in definition.scorers if s.threshold is not None}
        report = EvalReport(loaded.file, loaded.name, cases, thresholds)
        gate = definition.gate
        if gate is None and definition.threshold is not None:
            gate = mean(definition.threshold)
        # A real model may miss now and then, and a gate says how often. A replay must be exact.
        differing = sum(bool(case.differences) for case in cases)
        failed = sum(not case.passed for case in cases)
        reason = None
        if differing and not (gate and self._is_live):
            reason = f"{differing} of {len(cases)} did not go as expected"
        elif gate:
            reason = self._portable(_gate_failure(gate, report))
        elif EXPECTATIONS not in report.by_scorer:
            return replace(report, reason="informational (no gate)")
        elif failed:
            reason = f"{failed} of {len(cases)} scored too low"
        return replace(report, gated=True, passed=not reason, reason=reason)

    async def _run_case(self, loaded: LoadedEval, each: LoadedCase, attempt: int) -> CaseReport:
        in_case.set(True)
        async with self._slots:
            began, case = time.monotonic(), each.case
            turns: list[RunResult] = []
            problems: list[Difference] = []
            try:
                is_whole = await self._converse(loaded, each, turns)
            except Exception as error:
                problem = self._portable(error_text(error))
                is_whole, problems = False, [Difference("error", problem, turn=len(turns) + 1)]
            whole, verdicts = _as_one(turns), list(case.verdicts if not self._is_live else ())
            scorers = loaded.definition.scorers if self._options.mode != "stamp" else ()
            # Many a scorer, and a lenient judge, would reward a run for having done nothing.
            scores = [CaseScore(scorer.name, 0) for scorer in scorers]
            for index, scorer in enumerate(scorers if is_whole else ()):
                try:
                    scores[index] = await self._score(scorer, whole, case, verdicts)
                except NoVerdictError as error:
                    problem = self._portable(f"{scorer.name} gave no verdict. {error}")
                    problems.append(Difference("error", problem, turn=len(turns)))
        seconds = time.monotonic() - began
        self._cases_left -= 1
        if not self._cases_left:
            self._writer.stop_resting()
        notes: list[str] = []
        if self._options.mode in ("record", "stamp"):
            case, notes = await self._save(each, turns if is_whole else None, verdicts)
        if not self._replays(each):
            case, reworded = _free_to_reword(case, turns)
            notes += [_REWORDED] if reworded and not scorers else []
        differences = [*_differences(case, turns), *problems]
        if differences and self._options.mode != "stamp":
            notes += self._notes_on_caller(case, whole)
        bars = (DEFAULT_THRESHOLD if s.threshold is None else s.threshold for s in scorers)
        passed = not differences and all(s.score >= b for s, b in zip(scores, bars, strict=True))
        if differences or not scores or any(map(_expects, case.each_turn)):
            scores.insert(0, CaseScore(EXPECTATIONS, float(not differences)))
        return CaseReport(
            loaded.file,
            case.name,
            passed,
            scores,
            differences,
            notes if self._options.mode == "stamp" else [*whole.drift, *notes],
            attempt,
            seconds,
            whole.transcript() if not passed or self._options.mode == "stamp" else [],
            [] if passed else recording_of(case, turns),
            preview(whole.text) if not passed and not differences else "",
        )

    def _notes_on_caller(self, case: Case, run: RunResult) -> Iterator[str]:
        """For a case that may have failed for want of what the app's hooks would have given."""
        hooks = self._isolated.loaded.hooks
        errors = f"{run.error} {[call.result for call in run.calls if call.status == 'failed']}"
        if hooks.auth and not case.principal:
            yield _NO_PRINCIPAL
        elif hooks.auth and "has no claim" in errors:
            yield "An eval does not call auth.py. Add the claim to the case's `principal`."
        if hooks.middleware and "KeyError" in errors:
            yield "An eval does not call the middleware. Add its values to the case's `middleware`."

    async def _converse(self, loaded: LoadedEval, each: LoadedCase, turns: list[RunResult]) -> bool:
        """Add each turn's result to `turns`. Returns whether they all ran to their end."""
        case, replays = each.case, self._replays(each)
        # The path through a graph may depend on what its tools do, so there the trial runs them.
        is_dry = self._options.mode == "stamp" and loaded.route.route.kind == "agent"
        opening = self._isolated.thread(
            loaded.route.route.id,
            run=() if is_dry else case.run,
            results=case.results,
            params=case.params,
            context=case.context,
            configurable=case.configurable,
            files=case.files,
            memories=case.memories,
            model=self._options.model or None,
            principal=Principal(**case.principal) if case.principal else None,
            middleware=case.middleware,
            fills_caller=True,
            offline=replays,
            reads_mcp_lists=self._options.mode == "stamp",
        )
        thread = None
        try:
            async with asyncio.timeout(self._options.timeout), opening as thread:
                for turn in case.each_turn:
                    replies = turn.replies if replays else None
                    turns.append(await thread.send(turn.input, turn.answers, replies))
                    if thread.is_cut_short:
                        return False
        except TimeoutError:
            late = f"The case took over {self._options.timeout:g} s{_calls_so_far(thread)}."
            raise B4Error(f"{late} --timeout allows more.") from None
        return True

    async def _save(
        self, loaded: LoadedCase, turns: Sequence[RunResult] | None, verdicts: list[JudgeVerdict]
    ) -> tuple[Case, list[str]]:
        """The case as it is now on disk, with a note if that is as it was."""
        if turns is None:
            return loaded.case, ["Nothing was recorded, since the case did not run to its end."]
        case = loaded.case.model_copy(update={"verdicts": verdicts})
        if not loaded.keeps_replies:
            case = case.with_turns(map(partial(self._renewed, loaded), case.each_turn, turns))
        has_replies = any(turn.replies for each in (loaded.case, case) for turn in each.each_turn)
        if verdicts or (not loaded.keeps_replies and has_replies):
            await self._writer.write(loaded, case)
        kept = ["Its replies are written out with the case, so they were not recorded."]
        return case, kept if loaded.keeps_replies else []

    def _renewed(self, loaded: LoadedCase, turn: CaseTurn, result: RunResult) -> CaseTurn:
        """The turn with new replies. An expected text that came from a recording follows them."""
        follows = _expects_recording(turn)
        if self._options.mode == "stamp":  # Only a graph's draft has digests. Its text is checked.
            follows = turn.expects_last_reply and not follows
        if loaded.place and follows:
            turn = turn.expecting_text(result.text)
        return turn.model_copy(update={"replies": result.replies})

    async def _score(
        self, scorer: Scorer, run: RunResult, case: Case, verdicts: list[JudgeVerdict]
    ) -> CaseScore:
        try:
            async with asyncio.timeout(self._options.timeout):
                given = await call_app(partial(scorer.score, run, case))
        except (Exception, SystemExit) as error:
            given = {"score": 0, "reason": error_text(error)}
        if isinstance(given, JudgeQuestion):
            given = (await self._judge(given, run.text, verdicts)).model_dump()
        return CaseScore(**self._portable(vars(as_case_score(scorer.name, given))))

    async def _judge(
        self, question: JudgeQuestion, answer: str, verdicts: list[JudgeVerdict]
    ) -> JudgeVerdict:
        request = digest([question.text, question.model if isinstance(question.model, str) else ""])
        if known := next((each for each in verdicts if each.request == request), None):
            return known
        if not self._is_live:
            raise NoVerdictError("None is recorded for these criteria and this text. Use --record.")
        try:
            async with asyncio.timeout(self._options.timeout):
                score, reason = await self._ask_judge(question, answer)
        except TimeoutError:
            raise NoVerdictError(f"It took over {self._options.timeout:g} s.") from None
        except Exception as error:
            raise NoVerdictError(error_text(error)) from error
        verdicts.append(JudgeVerdict(request=request, score=score, reason=self._portable(reason)))
        return verdicts[-1]

    async def _ask_judge(self, question: JudgeQuestion, answer: str) -> tuple[float, str]:
        loop, env_file = asyncio.get_running_loop(), self._isolated.loaded.env_file
        chat = await asyncio.to_thread(self._isolated.chat_model, question.model, loop)
        asking = f"{judging.INSTRUCTIONS}\n\n{question.text}\n\n{judging.FORMAT}"
        messages: list[BaseMessage] = [HumanMessage(asking)]
        for _ in range(JUDGE_TRIES):
            said = await whole_text(chat, messages, env_file)
            if verdict := judging.read_verdict(said, answer):
                return verdict
            messages += AIMessage(said), HumanMessage(judging.FORMAT)
        raise B4Error(f"Its model replied: {preview(' '.join(said.split()))}")


def _calls_so_far(thread: IsolatedThread | None) -> str:
    """For a case that ran out of time. A weak model may call one tool without end."""
    calls = thread.latest_turn.calls.values() if thread and thread.latest_turn else ()
    made = (f"{count(n, 'call')} of {tool}" for tool, n in Counter(c.tool for c in calls).items())
    return f", with {', '.join(made)}" if calls else ""


def _gate_failure(gate: Callable[[EvalReport], Any], report: EvalReport) -> str | None:
    try:
        reason = gate(report)
    except Exception as error:
        return f"the gate failed: {error_text(error)}"
    if isinstance(reason, bool):
        return None if reason else "the gate gave False"
    return None if reason is None else str(reason)


def _expects_recording(turn: CaseTurn) -> bool:
    """Whether the expected text is a model's own wording, and not what a person asked for."""
    return turn.expects_last_reply and bool(turn.replies[-1].request)


def _free_to_reword(case: Case, results: Sequence[RunResult]) -> tuple[Case, bool]:
    """The case as a real model must meet it, and whether that model used other words."""
    turns, reworded = list(case.each_turn), False
    for index, (turn, result) in enumerate(zip(turns, results, strict=False)):
        if _expects_recording(turn) and result.text.strip():
            reworded |= turn.expect.text != result.text
            turns[index] = turn.expecting_text(result.text)
    return case.with_turns(turns), reworded


def _expects(turn: CaseTurn) -> bool:
    return bool(turn.answers or turn.expect.model_fields_set)


def _differences(case: Case, results: Sequence[RunResult]) -> list[Difference]:
    return [
        replace(difference, turn=number)
        for number, (turn, result) in enumerate(zip(case.each_turn, results, strict=False), 1)
        for difference in (*result.differences, *differences_from(turn.expect, result))
    ]


def _as_one(turns: Sequence[RunResult]) -> RunResult:
    """The last turn, with what all of them did."""
    whole = replace(turns[-1] if turns else RunResult())
    for name in ("calls", "prompts", "replies", "differences"):
        setattr(whole, name, [item for turn in turns for item in getattr(turn, name)])
    whole.transcript = lambda: [entry for turn in turns for entry in turn.transcript()]
    whole.drift = list(dict.fromkeys(note for turn in turns for note in turn.drift))
    whole.input_tokens = sum(turn.input_tokens for turn in turns)
    whole.output_tokens = sum(turn.output_tokens for turn in turns)
    return whole
