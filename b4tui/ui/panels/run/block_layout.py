"""How each block of a transcript looks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style

from b4tui.console.threads.export import confinement, tool_outcome, usage_text
from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NextStep,
    NodeBlock,
    NoticeBlock,
    OutputBlock,
    PlanBlock,
    ReasoningBlock,
    ToolBlock,
    UsageBlock,
    UserBlock,
)
from b4tui.core.text import safe
from b4tui.core.text.quantities import count
from b4tui.protocol.diagnostics import Diagnostics
from b4tui.ui.key_names import with_user_keys
from b4tui.ui.rendering.documents import Document, Line, Section, TextDocument
from b4tui.ui.rendering.status_marks import NODE_MARKS, TOOL_MARKS
from b4tui.ui.rendering.styles import ThemeStyles

PREVIEW_LINES = 4
PREVIEW_CHARS = 400
THOUGHT_PIECES = 40

_BOLD = Style(bold=True)
_INDENT = (Segment("  ", Style()),)
_TODO_MARKS = {"completed": ("✓", "muted"), "in_progress": ("●", "primary")}
_NOTICE_MARKS = {"info": ("·", "muted"), "warning": ("!", "warning"), "error": ("✗", "error")}
_NEXT_STEPS: dict[NextStep | None, str] = {
    None: "",
    "fork_at_node": " Press Ctrl+↑, choose the node, and press r.",
    "retry_thread": " Ctrl+Y sends this one's messages to it.",
    "review_memory": " F5 reviews it.",
    "see_notes_change": " F6 shows the change.",
    "revert_notes": " F6 can revert it.",
}


def can_unfold(block: Block) -> bool:
    return isinstance(block, ToolBlock | NodeBlock | ReasoningBlock)


def needs_gap(above: Block | None, block: Block) -> bool:
    """Whether a blank row goes above the block. One-row calls and a turn's cost get none."""
    if isinstance(above, NodeBlock):  # It is the heading of what the node says and calls.
        return bool(above.children) or isinstance(block, UserBlock | OutputBlock | NoticeBlock)
    if isinstance(above, ToolBlock) and isinstance(block, ToolBlock):
        return bool(above.result or above.children or above.diagnostics.printed)
    return above is not None and not isinstance(block, UsageBlock)


@dataclass(frozen=True)
class BlockLayout:
    styles: ThemeStyles
    unfolded: bool
    markdown: Callable[[AnswerBlock], Document]

    def sections(self, block: Block) -> Iterator[Section]:
        styles = self.styles
        match block:
            case UserBlock():
                yield from self._message(block)
            case AnswerBlock():
                yield Section(self.markdown(block), _INDENT)
            case ReasoningBlock():
                yield from self._reasoning(block)
            case ToolBlock():
                yield from self._tool(block)
            case NodeBlock():
                yield from self._node(block)
            case PlanBlock():
                yield from self._plan(block)
            case OutputBlock():
                yield Section(TextDocument(block.text, language="json"), _INDENT)
            case NoticeBlock():
                mark, role = _NOTICE_MARKS[block.level]
                text = TextDocument(
                    block.text + with_user_keys(_NEXT_STEPS[block.next_step]),
                    getattr(styles, role),
                    prose=True,
                )
                yield self._marked(text, mark, role)
            case UsageBlock():
                yield Section(Line(right=[Segment(usage_text(block), styles.muted)]))

    def _message(self, block: UserBlock) -> Iterator[Section]:
        text = TextDocument(block.text, self.styles.text + _BOLD, prose=True)
        yield self._marked(text, "❯", "accent")
        if block.summarized:
            note = Segment(
                with_user_keys("The model sees this turn only in a summary, which F6 shows."),
                self.styles.muted,
            )
            yield self._marked(Line([note]), "≈", "muted")

    def _reasoning(self, block: ReasoningBlock) -> Iterator[Section]:
        muted = self.styles.muted
        heading = [Segment("Thinking  " if block.streaming else "Thought  ", muted + _BOLD)]
        if self.unfolded:
            yield self._marked(Line(heading), "▾", "muted")
            yield self._quoted(TextDocument(block.text.strip(), muted, prose=True))
        else:
            opening = safe.line("".join(block.pieces[:THOUGHT_PIECES])[:PREVIEW_CHARS])
            yield self._marked(Line([*heading, Segment(opening, muted)]), "▸", "muted")

    def _plan(self, block: PlanBlock) -> Iterator[Section]:
        done = sum(todo.status == "completed" for todo in block.todos)
        progress = Segment(f"  {done} of {len(block.todos)} done", self.styles.muted)
        yield self._marked(Line([Segment("Plan", _BOLD), progress]), "≡", "primary")
        for todo in block.todos:
            mark, role = _TODO_MARKS.get(todo.status, ("○", "text"))
            text = TextDocument(todo.content, getattr(self.styles, role), prose=True)
            yield self._marked(text, mark, role).inside(_INDENT[0])

    def _tool(self, block: ToolBlock) -> Iterator[Section]:
        styles = self.styles
        mark, role = TOOL_MARKS["failed" if block.exit_code else block.status]
        name = f"{block.name} → {block.subagent}" if block.subagent else block.name
        outcome = [Segment(tool_outcome(block), styles.muted)]
        if how := confinement(block):
            style = styles.muted if block.confined else styles.warning
            outcome[:0] = (
                Segment(how, style),
                Segment(" · " if outcome[0].text else "", styles.muted),
            )
        heading = Line([Segment(name, _BOLD), Segment(f"  {block.summary}", styles.text)], outcome)
        yield self._marked(heading, mark, role)
        if block.caution:
            yield self._quoted(TextDocument(f"! {block.caution}", styles.warning, prose=True))
        if self.unfolded and block.arguments not in ("", "{}"):
            yield self._quoted(TextDocument(block.arguments, language="json"))
        yield from self._children(block)
        yield from self._result(block)
        yield from self._diagnostics(block.diagnostics)

    def _diagnostics(self, told: Diagnostics) -> Iterator[Section]:
        styles = self.styles
        if not self.unfolded:
            facts = (
                [f"at {told.file}:{told.line}"]
                if told.file
                else ["traceback"] * bool(told.traceback)
            )
            facts += [f"printed {count(len(told.printed.splitlines()), 'line')}"] * bool(
                told.printed
            )
            if facts:
                yield self._quoted(Line([Segment(f"▸ {' · '.join(facts)}", styles.muted)]))
            return
        if told.traceback:
            hint = Segment("  o opens the line in $EDITOR" * bool(told.file), styles.muted)
            yield self._quoted(Line([Segment("Traceback", _BOLD), hint]))
            for line in told.traceback.split("\n"):
                ink = {"→ ": styles.error, "  ": styles.muted}.get(line[:2], styles.text)
                yield self._quoted(
                    TextDocument(line, styles.muted if line.startswith("library ") else ink)
                )
        if told.printed:
            yield self._quoted(Line([Segment("Printed", _BOLD)]))
            yield self._quoted(TextDocument(told.printed, styles.muted))

    def _node(self, block: NodeBlock) -> Iterator[Section]:
        """A node that speaks gets one faint row. Any other lists what it changed."""
        styles, quiet = self.styles, block.wrote_messages
        mark, role = NODE_MARKS[block.status]
        listed = not quiet and len(block.changes) > 1
        summary = "" if listed or self.unfolded else f"  {block.summary}"
        name = Segment(block.name, styles.muted if quiet else styles.text + _BOLD)
        outcome = [Segment(tool_outcome(block), styles.faint if quiet else styles.muted)]
        heading = Line([name, Segment(summary, styles.faint if quiet else styles.muted)], outcome)
        yield self._marked(heading, mark, "faint" if quiet else role)
        yield from self._children(block)
        if self.unfolded:
            yield self._quoted(TextDocument(block.update, language="json"))
            yield self._quoted(TextDocument(block.error, styles.error))
        elif listed:
            yield from self._preview("\n".join(map(": ".join, block.changes.items())))
        yield from self._diagnostics(block.diagnostics)

    def _children(self, block: ToolBlock | NodeBlock) -> Iterator[Section]:
        for child in block.children:
            for section in self.sections(child):
                yield section.inside(self._bar)

    def _result(self, block: ToolBlock) -> Iterator[Section]:
        text, remark = block.result, block.remark + with_user_keys(_NEXT_STEPS[block.next_step])
        if stub := block.offload:
            text = stub.preview
            remark = (
                f"Offloaded: {stub.chars:,} chars. The model got only a preview; "
                + with_user_keys("Ctrl+S shows all.")
            )
        if text and self.unfolded:
            yield self._quoted(TextDocument(text, self.styles.muted))
        elif (
            text
            and not block.children
            and (block.name, block.status) != ("writeTodos", "completed")
        ):
            yield from self._preview(text)
        if remark:
            yield self._quoted(TextDocument(remark, self.styles.accent, prose=True))

    def _preview(self, result: str) -> Iterator[Section]:
        if result.startswith(("[\n", "{\n")):
            # The first lines of indented JSON are mostly brackets.
            result = safe.line(result[: PREVIEW_CHARS * PREVIEW_LINES])
        *lines, rest = result.rstrip().split("\n", PREVIEW_LINES)
        hidden = rest.count("\n")
        for line in lines if hidden else [*lines, rest]:
            text = Segment(line[:PREVIEW_CHARS].expandtabs(4), self.styles.muted)
            yield self._quoted(Line([text]))
        if hidden:
            more = Segment(f"… {count(hidden + 1, 'more line')}", self.styles.muted)
            yield self._quoted(Line([more]))

    @property
    def _bar(self) -> Segment:
        return Segment("  │ ", self.styles.faint)

    def _quoted(self, document: Document) -> Section:
        return Section(document, (self._bar,))

    def _marked(self, document: Document, mark: str, role: str) -> Section:
        return Section(document, _INDENT, (Segment(f"{mark} ", getattr(self.styles, role)),))
