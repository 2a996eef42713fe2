"""What a prompt card shows, from top to bottom."""

from __future__ import annotations

from rich.segment import Segment
from rich.style import Style

from b4tui.console.approvals.request_wording import PromptText, ProposalText
from b4tui.ui.rendering.documents import Section, TextDocument, paragraph
from b4tui.ui.rendering.styles import ThemeStyles


def request_sections(text: PromptText, warning: str, styles: ThemeStyles) -> list[Section]:
    parts = (
        _labelled(f"{number:>3}  ", TextDocument(part, styles.text, "bash"), styles)
        for number, part in enumerate(text.parts, 1)
    )
    return [
        paragraph(warning and f"! {warning}", styles.warning),
        paragraph(text.warning and f"! {text.warning}", styles.warning),
        Section(TextDocument(text.subject, styles.text + Style(bold=True))),
        Section(TextDocument(text.body, styles.text, text.language)),
        paragraph("That is several commands:" if text.parts else "", styles.muted),
        *parts,
        *(paragraph(note, styles.muted) for note in text.notes),
    ]


def rule_sections(proposal: ProposalText, note: str, styles: ThemeStyles) -> list[Section]:
    bold = styles.accent + Style(bold=True)
    rules = (
        _labelled(f"allow {rule.key} ", TextDocument(f'"{rule.pattern}"', bold), styles)
        for rule in proposal.shown
    )
    return [
        *rules,
        paragraph(proposal.admits, styles.text),
        paragraph(proposal.warning and f"! {proposal.warning}", styles.warning),
        paragraph(note, styles.muted),
    ]


def _labelled(label: str, document: TextDocument, styles: ThemeStyles) -> Section:
    return Section(document, (Segment(" " * len(label), Style()),), (Segment(label, styles.muted),))
