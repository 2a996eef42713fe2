"""The Config panel's lists: settings, findings, routes and the env file."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import ClassVar, TypeVar

from rich.segment import Segment

from b4tui.console.config.config_model import LiveConfig
from b4tui.console.config.setting_rows import DEFAULT, Setting, spell
from b4tui.console.session.console_model import ConsoleModel
from b4tui.core.app.findings import Finding
from b4tui.core.app.routes import Route
from b4tui.core.env.line_faults import EnvLine
from b4tui.core.memory.identity import DEFAULT_KEYS
from b4tui.core.text import safe
from b4tui.core.text.characters import has_words
from b4tui.core.text.quantities import count
from b4tui.core.text.secrets import MASK
from b4tui.ui.rendering.documents import Line, Section, paragraph
from b4tui.ui.rendering.styles import ThemeStyles
from b4tui.ui.widgets.item_list import column
from b4tui.ui.widgets.list_with_detail import ListWithDetail

T = TypeVar("T")

NO_APP = "The server does not tell its config. Name its app's folder with --cwd to see it."


class _ConfigView(ListWithDetail[T]):
    EMPTY: ClassVar[str]

    def __init__(self, model: ConsoleModel, config: LiveConfig) -> None:
        super().__init__(model.services, self._matching)
        self._model = model
        self._config = config
        self._listed: Sequence[T] = ()

    def everything(self) -> Sequence[T]:
        raise NotImplementedError

    def words_of(self, item: T) -> str:
        return str(self.name_of(item))

    def sync(self) -> None:
        if (everything := self.everything()) != self._listed:
            self._listed = everything
            self.rows.replace(everything)
        super().sync()

    def when_empty(self) -> str:
        if self._services.target.app is None:
            return NO_APP
        examined = self._config.examined
        if self._config.task.problem or examined is None or self._config.task.busy:
            return safe.prose(self._config.task.problem) or "Reading the config…"
        return self.EMPTY if examined.description else "The config does not load: see Findings."

    def _matching(self, query: str, limit: int) -> list[T]:
        return [item for item in self._listed if has_words(self.words_of(item), query)]


class SettingsView(_ConfigView[Setting]):
    DEFAULT_CSS = "SettingsView > PageView { height: 4; }"
    EMPTY = ""

    def everything(self) -> Sequence[Setting]:
        """The settings: first those that the app sets, and last those that are unused."""
        return sorted(self._config.settings, key=lambda s: (s.source == DEFAULT, not s.counts))

    def name_of(self, item: Setting) -> Hashable:
        return item.key.name

    def words_of(self, item: Setting) -> str:
        return f"{item.key.name} {item.text} {item.key.meaning}"

    def draw(self, item: Setting, width: int, styles: ThemeStyles) -> Line:
        ink = styles.text if item.counts else styles.muted
        value = Segment(safe.line(item.text), ink if item.source == DEFAULT else styles.accent)
        source = Segment(safe.line(item.source) if item.counts else "unused", styles.muted)
        return Line([column(item.key.name, 40, ink), value], [source])

    def describe(self, item: Setting, styles: ThemeStyles) -> Sequence[Section]:
        key = item.key
        unused = (
            f"It counts only in a {'.'.join(key.within)} block."
            if key.within
            else "The custom store decides instead."
        )
        return [
            paragraph(key.meaning, styles.text),
            paragraph(
                f"Default: {spell(key, key.default)}. {'' if item.counts else unused}", styles.muted
            ),
            paragraph("" if item.source == DEFAULT else f"Set to {item.text}", styles.accent),
        ]


class FindingsView(_ConfigView[Finding]):
    EMPTY = "✓ Nothing is wrong. Faults of the config, the env file and the saved rules show here."

    def everything(self) -> Sequence[Finding]:
        return self._config.findings

    def draw(self, item: Finding, width: int, styles: ThemeStyles) -> Line:
        mark = "✗" if item.level == "error" else "!"
        level = column(f"{mark} {item.level}", 9, getattr(styles, item.level))
        return Line([level, Segment(safe.line(str(item)), styles.text)])

    def describe(self, item: Finding, styles: ThemeStyles) -> Sequence[Section]:
        return [paragraph(str(item), styles.text)]


class RoutesView(_ConfigView[Route]):
    DEFAULT_CSS = "RoutesView > PageView { height: 4fr; }"
    EMPTY = "No routes. Each is a folder with an index file, under src/app."

    def everything(self) -> Sequence[Route]:
        return self._model.threads.routes

    def name_of(self, item: Route) -> Hashable:
        return item.key

    def draw(self, item: Route, width: int, styles: ThemeStyles) -> Line:
        has = [count(len(item.tools), "tool")] * bool(item.tools) + ["memory"] * bool(item.memory)
        name = column(item.key, width // 3, styles.text)
        about = Segment(safe.line(item.description), styles.muted)
        return Line([name, about], [Segment(" · ".join(has), styles.muted)])

    def describe(self, item: Route, styles: ThemeStyles) -> Sequence[Section]:
        file = os.path.relpath(item.entry_file, self._services.target.local_app.root)
        facts = {"file": file, "model": item.model, "subagents": ", ".join(item.subagents)}
        if memory := item.memory:
            identity = ", ".join(memory.identity or DEFAULT_KEYS)
            facts["memory"] = f"{memory.kind}, by {', '.join(memory.scope)}; identity: {identity}"
        rows = [(name, text, False, False) for name, text in facts.items() if text]
        rows += [(f"{t.name}()", t.description, t.needs_approval, t.built_in) for t in item.tools]
        width = min(max([18, *(len(row[0]) for row in rows)]), 40)  # MCP tools have long names.
        return [
            Section(
                Line(
                    [
                        column(name, width, styles.muted),
                        Segment(safe.line(text), styles.text),
                    ],
                    [
                        Segment("asks" * asks, styles.warning),
                        Segment(" built in" * built_in, styles.muted),
                    ],
                )
            )
            for name, text, asks, built_in in rows
        ]


class EnvView(_ConfigView[EnvLine]):
    DEFAULT_CSS = "EnvView > PageView { height: 4; }"
    EMPTY = "The env file sets nothing. Put API keys there, one NAME=value a line."

    def everything(self) -> Sequence[EnvLine]:
        return self._config.examined.env if self._config.examined else ()

    def name_of(self, item: EnvLine) -> Hashable:
        return item.name, item.line

    def draw(self, item: EnvLine, width: int, styles: ThemeStyles) -> Line:
        name = column(item.name or "(no name)", 26, styles.text)
        value = column("empty" if item.blank else MASK, 6, styles.muted)
        remark = Segment(_remark(item) and f"! {_remark(item)}", styles.warning)
        return Line(
            [name, value, remark], [Segment(f"line {item.line}" * bool(item.line), styles.muted)]
        )

    def describe(self, item: EnvLine, styles: ThemeStyles) -> Sequence[Section]:
        return [
            paragraph(_remark(item), styles.warning),
            paragraph("Values are never shown.", styles.muted),
        ]


def _remark(line: EnvLine) -> str:
    return line.surprise or "The environment sets this too, and wins." * line.overridden
