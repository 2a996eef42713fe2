"""Building the page beside a list. Every text that goes in is masked and made safe."""

from __future__ import annotations

from rich.segment import Segment
from rich.style import Style

from b4tui.console.memory.change_wording import differences, value_text
from b4tui.core.clock import now_iso
from b4tui.core.memory.records import Record
from b4tui.core.text import safe
from b4tui.core.text.quantities import age
from b4tui.ui.rendering.documents import Line, Section, TextDocument, spread
from b4tui.ui.rendering.styles import ThemeStyles

LABEL_CELLS = 12
BOLD = Style(bold=True)


class DetailPage:
    def __init__(self, styles: ThemeStyles) -> None:
        self.styles = styles
        self.sections: list[Section] = []

    def text(self, text: str, style: Style | None = None) -> None:
        self.sections.append(Section(self._document(text, style)))

    def gap(self) -> None:
        if self.sections:
            self.sections.append(Section(Line()))

    def heading(self, text: str, style: Style | None = None) -> None:
        self.gap()
        self.text(text, (style or self.styles.text) + BOLD)

    def field(self, label: str, value: str, style: Style | None = None, sign: str = "") -> None:
        name = spread([Segment(label, self.styles.muted)], [], LABEL_CELLS - 1)
        first = (*name.adjust_cell_length(LABEL_CELLS, Style()), Segment(sign, style or Style()))
        indent = (Segment(" " * (LABEL_CELLS + len(sign)), Style()),)
        self.sections.append(Section(self._document(value or " ", style), indent, first))

    def item(self, label: str, text: str, style: Style | None = None) -> None:
        """Add a field that is cut to one row."""
        name = Segment(f"{label:{LABEL_CELLS}}", self.styles.muted)
        self.sections.append(Section(Line([name, Segment(text, style or Style())])))

    def body(self, record: Record) -> None:
        """Add the record's content, data, tags and confidence."""
        self.gap()
        self.text(record.content or "(no content)")
        self.gap()
        for key, value in record.data.items():
            listed = key == "derivedFrom" and record.derived_from
            self.field(key, ", ".join(record.derived_from) if listed else value_text(value))
        if record.tags:
            self.field("tags", ", ".join(record.tags))
        self.field("confidence", f"{record.confidence:g}")

    def diff(self, old: Record, new: Record) -> None:
        self.gap()
        for name, was, now in differences(old, new):
            if was == now:
                self.field(name, now or "", sign="  ")
                continue
            if was is not None:
                self.field(name, was, self.styles.error, "- ")
            if now is not None:
                self.field(name if was is None else "", now, self.styles.success, "+ ")

    def about(self, record: Record) -> None:
        """Add the record's id, namespace, source and times."""
        muted = self.styles.muted
        self.gap()
        self.field("id", record.id, muted)
        self.field("namespace", record.namespace, muted)
        self.field("kind", f"{record.kind}, from {record.source.type} {record.source.id}", muted)
        self.field("created", moment(record.created_at), muted)
        if record.updated_at != record.created_at:
            self.field("updated", moment(record.updated_at), muted)
        if record.effective_at:
            self.field("happened", moment(record.effective_at), muted)
        if record.expires_at and record.expired(now_iso()):
            self.field("expired", moment(record.expires_at), self.styles.warning)
        elif record.expires_at:
            self.field("expires", moment(record.expires_at), muted)

    def _document(self, text: str, style: Style | None) -> TextDocument:
        return TextDocument(safe.revealed(text), style, prose=True)


def moment(time: str) -> str:
    ago = age(time)
    return f"{time[:19].replace('T', ' ')} UTC" + ("" if ago in ("", "now") else f", {ago} ago")
