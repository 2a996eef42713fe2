"""What an approval will do, as it is drawn."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rich.style import Style

from b4tui.console.memory import change_wording
from b4tui.console.memory.views.memory_model import MemoryModel
from b4tui.console.memory.views.queue import QueuedCandidate
from b4tui.core.clock import now_iso
from b4tui.core.memory.identity import identity_label, missing_keys
from b4tui.core.memory.records import Record
from b4tui.core.memory.review import Approval, Effect
from b4tui.core.text.quantities import count
from b4tui.ui.panels.memory.detail_page import DetailPage
from b4tui.ui.rendering.styles import ThemeStyles


def verdict(record: Record, effect: Effect | None, styles: ThemeStyles) -> tuple[str, Style]:
    if record.kind == "procedural":
        return "refused", styles.error
    if effect is None:
        return "…", styles.faint
    style = {"activated": styles.success, "deduped": styles.muted, "superseded": styles.warning}
    return change_wording.EFFECTS[effect.action], style[effect.action]


def describe_candidate(
    sheet: DetailPage, waiting: QueuedCandidate, effect: Effect | None, memory: MemoryModel
) -> None:
    record, styles = waiting.record, sheet.styles
    title, consequence = _in_words(record, effect, local=memory.local)
    sheet.heading(title, verdict(record, effect, styles)[1] if effect else None)
    sheet.text(consequence, styles.muted)
    if effect and effect.other:
        sheet.diff(effect.other, record)
    else:
        sheet.body(record)
    if record.expired(now_iso()):
        sheet.gap()
        sheet.text("It has expired, so it will not be recalled. Edit it first.", styles.warning)
    if rivals := waiting.rivals:
        sheet.heading(f"{count(len(rivals), 'rival')} about the same thing", styles.warning)
        for rival in rivals[: change_wording.LISTED]:
            order = "newer" if rival.created_at > record.created_at else "older"
            sheet.field(order, rival.content)
        sheet.text("Of these, the last that you approve stays active.", styles.muted)
    sheet.about(record)
    if memory.memory_service and record.kind == "semantic":
        definitions = memory.memory_service.definitions
        keys = definitions.keys(record.namespace)
        whose = "" if definitions.of(record.namespace) else "; the default, as no route defines it"
        if missing := missing_keys(record, keys):
            text = f"it lacks {', '.join(missing)}, so it replaces nothing{whose}"
            sheet.field("identity", text, styles.warning)
        else:
            text = f"{identity_label(record, keys)} ({', '.join(keys)}{whose})"
            sheet.field("identity", text, styles.muted)


def combined_effect(approvals: Sequence[Approval], brief: Callable[[Record], str]) -> str:
    """Only what would be lost is spelt out."""
    among = {approval.candidate.id for approval in approvals}
    replaced = [(a.effect.other, a) for a in approvals if a.effect.action == "superseded"]
    rivals = sum(old.id in among for old, _ in replaced if old)
    lines = [f"{change_wording.tally(approvals)}."]
    if rivals:
        lines.append(f"{count(rivals, 'rival')} among them will give way to a newer one.")
    for old, approval in replaced[: change_wording.LISTED // 2]:
        lines += ["", f"- {old and brief(old)}", f"+ {brief(approval.candidate)}"]
    if (rest := len(replaced) - change_wording.LISTED // 2) > 0:
        lines.append(f"… and {rest:,} more")
    return "\n".join(lines)


def _in_words(record: Record, effect: Effect | None, *, local: bool) -> tuple[str, str]:
    if record.kind == "procedural":
        return "Cannot be approved", "B4 stores procedural memories, but has no use for them."
    if not local:
        return "Candidate", "The server decides whether it replaces a fact. There is no undo."
    if effect is None:
        return "Candidate", "Working out what approving it will do…"
    if effect.other is None:
        return "New", "Approving makes it active. It replaces nothing."
    if effect.action == "deduped":
        return (
            f"Duplicate of {effect.other.id}",
            "Approving drops it, and that fact stays as it is.",
        )
    return (
        f"Replaces {effect.other.id}",
        "Approving makes it active, and that fact is kept as history.",
    )
