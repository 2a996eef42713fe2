"""An app's evals and their latest results, which can be renewed on each save."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

from b4tui.console.background.latest_task import LatestTask
from b4tui.console.background.signals import Signal
from b4tui.console.session.services import Services

if TYPE_CHECKING:
    from b4tui.console.evals.eval_results import CaseResult


class LiveEvals:
    """The console's eval results. The runner is imported on first use, to keep launch quick."""

    def __init__(self, services: Services) -> None:
        self.results: dict[str, Sequence[CaseResult]] = {}
        """By source, which is what `find_sources` lists."""
        self.waiting: list[str] = []
        """The sources that the run in progress has yet to report on."""
        self.failures = 0
        self.finished: Signal[[]] = Signal()
        self.running = LatestTask(services)
        self.watching = LatestTask(services)
        self._services = services

    def sources(self) -> list[str]:
        """Reads the disk."""
        from b4tui.console.evals.eval_results import find_sources

        return find_sources(self._services.target.local_app)

    def run(self, source: str | None = None) -> None:
        """Run one source, with any that were waiting, or else all. An earlier run is stopped."""
        self.running.start(partial(self._run, source))

    def stop(self) -> None:
        self.running.cancel()
        self.waiting = []
        self._services.changed.emit()

    def forget(self, source: str) -> None:
        """Drop the results of a source that has been written anew."""
        self._keep({each: cases for each, cases in self.results.items() if each != source})
        if self.watching.busy:
            self.run(source)

    def toggle_watching(self) -> None:
        if self.watching.busy:
            self.watching.cancel()
        else:
            self.watching.start(self._watch)

    async def _run(self, source: str | None) -> None:
        sources = await asyncio.to_thread(self.sources)
        from b4tui.console.evals.eval_results import run_sources

        self.waiting = [each for each in sources if source in (None, each) or each in self.waiting]
        self._keep({each: self.results[each] for each in sources if each in self.results})
        try:
            async with aclosing(run_sources(self._services.target, self.waiting)) as reports:
                async for done, results in reports:
                    self.waiting = [each for each in self.waiting if each != done]
                    self._keep(self.results | {done: results})
        except Exception:
            self.waiting = []
            raise
        self.finished.emit()

    def _keep(self, results: dict[str, Sequence[CaseResult]]) -> None:
        self.results = results
        self.failures = sum(not case.passed for cases in results.values() for case in cases)
        self._services.changed.emit()

    async def _watch(self) -> None:
        """Watch apart from the runtime, whose reloads wait for runs and leave out eval files."""
        from b4tui.supervisor.watch.watcher import Watcher

        app, saved = self._services.target.local_app, asyncio.Event()
        watcher = Watcher(app.root, lambda _: saved.set(), self._services.connection.note, app.kind)
        try:
            await watcher.start(app.root / name for name in await asyncio.to_thread(self.sources))
            while True:
                self.run()
                await saved.wait()
                saved.clear()
                sources = await asyncio.to_thread(self.sources)
                watcher.include_all((app.root / name for name in sources), time.time_ns())
        finally:
            await watcher.stop()
            self._services.changed.emit()
