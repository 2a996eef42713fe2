"""Changes to memory in words, the same for the screen and the command line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from b4tui.core.memory.lifecycle.retention import Due
from b4tui.core.memory.records import STATUSES, Record
from b4tui.core.memory.review import Approval
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.quantities import count

T = TypeVar("T")

LISTED = 8

EFFECTS = {"activated": "new", "deduped": "duplicate", "superseded": "replaces"}


class FieldDifference(NamedTuple):
    """One field of two records. A side is None where that record lacks the field."""

    field: str
    old: str | None
    new: str | None


def stranded(workspace: str) -> str:
    return (
        f'Some records are under the name "{workspace}", as after a rename of the app\'s folder, '
        "so the agent cannot recall them."
    )


def named(contents: Sequence[str], noun: str) -> str:
    return _quoted(contents[0]) if len(contents) == 1 else count(len(contents), noun)


def some_of(items: Sequence[T], spell: Callable[[T], str] = str) -> str:
    """The first few items, one a line."""
    rest = [f"… and {len(items) - LISTED:,} more"] if len(items) > LISTED else []
    return "\n".join([*(" ".join(spell(item).split()) for item in items[:LISTED]), *rest])


def by_status(counts: Mapping[str, int]) -> list[str]:
    return [
        count(counts[status], status) if status == "candidate" else f"{counts[status]:,} {status}"
        for status in STATUSES
        if status in counts
    ]


def tally(approvals: Sequence[Approval]) -> str:
    """Approvals counted by effect: `2 new, 1 duplicate, 1 replacement`."""
    found = Counter(approval.effect.action for approval in approvals)
    parts = (
        found["activated"] and f"{found['activated']:,} new",
        found["deduped"] and count(found["deduped"], "duplicate"),
        found["superseded"] and count(found["superseded"], "replacement"),
    )
    return ", ".join(part for part in parts if part)


def approved(approvals: Sequence[Approval]) -> str:
    if len(approvals) > 1:
        return f"Approved {len(approvals):,} candidates: {tally(approvals)}"
    return _activated("Approved", approvals[0])


def added(approval: Approval) -> str:
    return _activated("Added", approval)


def edited(record: Record) -> str:
    return f"Edited {_quoted(record.content)}"


def rejected(contents: Sequence[str]) -> str:
    return f"Rejected {named(contents, 'candidate')}"


def undone(summary: str) -> str:
    return f"Undone: {summary[:1].lower()}{summary[1:]}"


def pruned(due: Due) -> str:
    return f"{len(due.expired):,} expired, {len(due.over_cap):,} over-cap"


def differences(old: Record, new: Record) -> list[FieldDifference]:
    """Every field that a reviewer weighs, the equal ones too."""
    before, after = (_fields(record) for record in (old, new))
    names = dict.fromkeys([*old.data, *new.data])
    # A key of the data may be called "content" too.
    data = [FieldDifference(n, *_spelt(old.data.get(n, ...), new.data.get(n, ...))) for n in names]
    rest = [FieldDifference(name, before[name], after[name]) for name in before]
    return [rest[0], *data, *(d for d in rest[1:] if d.old or d.new)]


def value_text(value: Any) -> str:
    return value if isinstance(value, str) and value else dump_json(value)


def _activated(verb: str, approval: Approval) -> str:
    candidate, (action, other), _ = approval
    if action == "deduped":
        return f"Dropped the duplicate {_quoted(candidate.content)}"
    replacing = f", replacing {_quoted(other.content)}" if other else ""
    return f"{verb} {_quoted(candidate.content)}{replacing}"


def _quoted(content: str) -> str:
    return f'"{" ".join(content.split())}"'


def _spelt(old: Any, new: Any) -> list[str | None]:
    """Values as text, quoted where only that tells them apart, as with 5 and "5"."""
    alike = (
        ... not in (old, new) and old != new and value_text(old).strip() == value_text(new).strip()
    )
    return [None if v is ... else dump_json(v) if alike else value_text(v) for v in (old, new)]


def _fields(record: Record) -> dict[str, str | None]:
    return {
        "content": record.content,
        "tags": ", ".join(record.tags) or None,
        "confidence": f"{record.confidence:g}",
        "expires": record.expires_at,
    }
