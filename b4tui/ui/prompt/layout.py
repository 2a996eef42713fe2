"""What a prompt card shows, from top to bottom."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.segment import Segment
from rich.style import Style

from b4tui.console.approvals.wording import PromptText, RuleText
from b4tui.ui.styles import ThemeStyles
from b4tui.ui.widgets.documents import Line, Section, TextDocument, paragraph


def request_sections(text: PromptText, warning: str, styles: ThemeStyles) -> list[Section]:
    parts = (
        _labelled(f"{number:>3}  ", TextDocument(part, styles.text, "bash"), styles)
        for number, part in enumerate(text.parts, 1)
    )
    return [
        paragraph(warning and f"! {warning}", styles.warning),
        Section(TextDocument(text.subject, styles.text + Style(bold=True))),
        Section(TextDocument(text.body, styles.text, text.language)),
        paragraph("That is several commands:" if text.parts else "", styles.muted),
        *parts,
        *(paragraph(note, styles.muted) for note in text.notes),
    ]


def rule_sections(
    rules: Sequence[RuleText], notes: Sequence[str], styles: ThemeStyles
) -> list[Section]:
    return [*_rules(rules, styles), *(paragraph(note, styles.muted) for note in notes)]


def _rules(rules: Sequence[RuleText], styles: ThemeStyles) -> Iterator[Section]:
    for rule in rules:
        pattern = TextDocument(f'"{rule.pattern}"', styles.accent + Style(bold=True))
        yield _labelled(f"allow {rule.key} ", pattern, styles)
        yield paragraph(rule.coverage, styles.text)
        yield Section(Line())


def _labelled(label: str, document: TextDocument, styles: ThemeStyles) -> Section:
    return Section(document, (Segment(" " * len(label), Style()),), (Segment(label, styles.muted),))
