"""What a prompt card shows, from top to bottom."""

from __future__ import annotations

from collections.abc import Iterator

from rich.segment import Segment
from rich.style import Style

from b4tui.console.wording import PromptText
from b4tui.ui.styles import ThemeStyles
from b4tui.ui.widgets.documents import Line, Section, TextDocument


def request_sections(text: PromptText, styles: ThemeStyles) -> list[Section]:
    body = TextDocument(text.body, styles.text, text.language)
    return [Section(body), *(_note(note, styles.muted) for note in text.notes)]


def rule_sections(text: PromptText, styles: ThemeStyles) -> list[Section]:
    return [*_rules(text, styles), _note(text.rule_note, styles.muted)]


def _rules(text: PromptText, styles: ThemeStyles) -> Iterator[Section]:
    for rule in text.rules:
        label = Segment(f"allow {rule.key}  ", styles.muted)
        pattern = TextDocument(rule.pattern, styles.accent + Style(bold=True))
        yield Section(pattern, (Segment(" " * label.cell_length, Style()),), (label,))
    yield Section(Line())
    yield _note(f"From now on this admits {text.rules[0].admits}, unasked.", styles.text)


def _note(note: str, style: Style) -> Section:
    return Section(TextDocument(note, style, prose=True))
