"""The Evals panel."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from b4tui.console.evals.eval_results import CaseResult, compare_with_recording, source_title
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import count
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.panels.base_panel import Panel
from b4tui.ui.panels.inspect.compare import CompareView
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.shell.external_editor import edit_file
from b4tui.ui.widgets.bar import Bar, Span, joined
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail
from b4tui.ui.widgets.reading_screen import ReadingScreen


class EvalRow(NamedTuple):
    source: str
    place: int = 0
    result: CaseResult | None = None
    """None until the source has been run."""

    @property
    def title(self) -> str:
        return self.result.name if self.result else source_title(self.source)


class EvalList(ListWithDetail[EvalRow]):
    DEFAULT_CSS = "EvalList > PageView { height: 3fr; }"

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model.services, self._matching)
        self._evals = model.evals
        self._is_node = model.services.target.traits.run_by_b4

    def name_of(self, item: EvalRow) -> Hashable:
        return item.source, item.place

    def when_empty(self) -> str:
        if self._is_node:
            return "This app has no evals. B4 reads them from a route's evals/*.eval.ts."
        return with_user_keys(
            "This app has no evals. In the Run panel, Alt+V saves a thread as one."
        )

    def draw(self, item: EvalRow, width: int, styles: ThemeStyles) -> Line:
        result = item.result
        if item.source in self._evals.waiting:
            verdict, ink = "…", styles.muted
        elif result is None:
            verdict, ink = "·", styles.muted
        else:
            verdict, ink = ("✓ pass", styles.success) if result.passed else ("✗ fail", styles.error)
        summary = safe.line(result.summary if result else "")
        title = column(item.title, width * 2 // 5, styles.text)
        return Line([column(verdict, 6, ink), title, Segment(summary, styles.muted)])

    def describe(self, item: EvalRow, styles: ThemeStyles) -> Sequence[Section]:
        def ink(line: str) -> Style:
            return {"  -": styles.error, "  +": styles.success}.get(line[:3], styles.text)

        if item.result is None:
            lines: Sequence[str] = ["It has not been run yet."]
        else:
            lines = item.result.lines or ["It went as recorded."]
        return [paragraph(item.source, styles.muted), *(paragraph(t, ink(t)) for t in lines)]

    def _matching(self, query: str, limit: int) -> list[EvalRow]:
        rows: list[EvalRow] = []
        for source in self._evals.sources():
            results = enumerate(self._evals.results.get(source, ()))
            rows += [EvalRow(source, *each) for each in results] or [EvalRow(source)]
        return [row for row in rows if has_words(f"{row.source} {row.title}", query)]


class EvalsPanel(Panel):
    DEFAULT_CSS = "EvalsPanel > Bar { margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "compare", "compare", tooltip="Open a failure beside its recording"),
        Binding("r", "run_one", "run", tooltip="Run the chosen eval"),
        Binding("a", "run_all", "run all", tooltip="Run every eval"),
        Binding("w", "watch", "on save", tooltip="Run every eval on each save, or no longer"),
        Binding("s", "stop", "stop", tooltip="Stop the evals that are running"),
        Binding("e", "edit", "edit", tooltip="Open the chosen eval in $EDITOR"),
    ]

    def __init__(self, model: ConsoleModel) -> None:
        super().__init__(model)
        self._evals = model.evals
        self._heading = Bar()
        self._view = EvalList(model)
        self._listed: object = None
        self._told_failures = 0

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._view)

    def key_groups(self) -> Sequence[tuple[str, Widget]]:
        return [("Evals", self), ("List", self._view)]

    def on_mount(self) -> None:
        self._evals.finished.connect(self._on_finished)

    def on_unmount(self) -> None:
        self._evals.finished.disconnect(self._on_finished)

    def enter(self) -> None:
        self._view.enter()

    def sync(self) -> None:
        evals = self._evals
        if self._listed != (state := (evals.results, evals.waiting)):
            self._listed = state
            self._view.rows.refresh()
            self._view.redraw()
        on_save = "runs on each save" if evals.watching.busy else ""
        by_b4 = "b4 eval runs these, with real tools" * self.model.services.target.traits.run_by_b4
        notes = joined((on_save, "$text-accent"), (by_b4, "$foreground-muted"))
        self._heading.show(self._tally(), notes, keep="left")
        self._view.sync()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        chosen = self._view.list.chosen
        match action:
            case "compare":
                report = chosen and chosen.result and chosen.result.report
                return bool(report and report.recording)
            case "stop":
                return bool(self._evals.waiting)
            case "edit" if self.model.services.target.traits.run_by_b4:
                return False
        return chosen is not None or (action == "watch" and self._evals.watching.busy)

    def on_item_list_moved(self) -> None:
        self.refresh_bindings()

    def action_run_one(self) -> None:
        if chosen := self._view.list.chosen:
            self._evals.run(chosen.source)

    def action_run_all(self) -> None:
        self._evals.run()

    def action_watch(self) -> None:
        self._evals.toggle_watching()

    def action_stop(self) -> None:
        self._evals.stop()

    def action_edit(self) -> None:
        if chosen := self._view.list.chosen:
            services = self.model.services
            services.spawn(edit_file(self.app, services.target.local_app.root / chosen.source))

    def action_compare(self) -> None:
        chosen = self._view.list.chosen
        if chosen and chosen.result and (report := chosen.result.report):
            read = partial(asyncio.to_thread, compare_with_recording, report)
            view = CompareView(self.model.services, read, at_difference=True)
            self.app.push_screen(ReadingScreen(f"Compare · {chosen.title}", view))

    def _tally(self) -> list[Span]:
        evals = self._evals
        if problem := evals.running.problem:
            return [(safe.line(problem), "$text-error")]
        if evals.waiting:
            return [(f"Running {count(len(evals.waiting), 'eval')}…", "$text-warning")]
        passed = sum(map(len, evals.results.values())) - evals.failures
        return joined(
            (f"{evals.failures} failed" * bool(evals.failures), "$text-error"),
            (f"{passed} passed" * bool(passed), "$text-success"),
        ) or [("Nothing has been run yet.", "$foreground-muted")]

    def _on_finished(self) -> None:
        """Tell someone who works in another panel of failures, and of their end."""
        failures, before = self._evals.failures, self._told_failures
        self._told_failures = failures
        if not self.display and failures:
            message = f"{count(failures, 'eval case')} failed. " + with_user_keys("F10 shows why.")
            self.notify(message, severity="warning")
        elif not self.display and before:
            self.notify("The evals pass again.")
