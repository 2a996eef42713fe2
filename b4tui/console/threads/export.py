"""A transcript as Markdown or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import asdict
from textwrap import indent

from b4tui.console.transcript.blocks import (
    AnswerBlock,
    Block,
    NodeBlock,
    NoticeBlock,
    OutputBlock,
    PlanBlock,
    ProseBlock,
    ReasoningBlock,
    ToolBlock,
    UsageBlock,
    UserBlock,
)
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import duration

_FOR_VIEWS = ("version", "next_step")
_STATES = {
    "completed": "",
    "waiting": "waiting for you",
    "held": "runs after your answer",
    "with_client": "waiting for the client",
}


def to_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_markdown, blocks)))


def to_json(block: Block) -> JsonObject:
    fields = {key: value for key, value in vars(block).items() if key not in _FOR_VIEWS}
    match block:
        case ProseBlock():
            fields = {"text": block.text}
        case PlanBlock():
            fields = {"todos": [asdict(todo) for todo in block.todos]}
        case ToolBlock():
            del (
                fields["summary"],
                fields["remark"],
                fields["writes_notes"],
                fields["exact_arguments"],
            )
            fields["diagnostics"] = block.diagnostics.to_json() or None
            fields["offload"] = block.offload and block.offload.path
            fields["children"] = [to_json(child) for child in block.children]
        case NodeBlock():
            del fields["changes"], fields["wrote_messages"]
            fields["diagnostics"] = block.diagnostics.to_json() or None
            fields["children"] = [to_json(child) for child in block.children]
    kind = type(block).__name__.removesuffix("Block").lower()
    return {"type": kind} | {_camel_case(key): value for key, value in fields.items()}


def plain_text(block: Block) -> str:
    """What copying a block gives."""
    match block:
        case UserBlock() | ProseBlock() | OutputBlock() | NoticeBlock():
            return block.text
        case ToolBlock():
            return block.arguments if block.result is None else block.result
    return _markdown(block)


def usage_text(usage: UsageBlock) -> str:
    parts = [] if usage.seconds is None else [duration(usage.seconds)]
    if usage.input_tokens or usage.output_tokens:
        parts += [f"{usage.input_tokens:,} in", f"{usage.output_tokens:,} out"]
    return " · ".join(parts)


def tool_outcome(block: ToolBlock | NodeBlock) -> str:
    """How a call or node stands, where its mark alone does not say, and how long it took."""
    state = _STATES.get(block.status, block.status)
    took = duration(block.seconds) if block.seconds is not None and block.status != "denied" else ""
    if isinstance(block, ToolBlock) and block.exit_code:
        state = f"exit {block.exit_code}"
    return " · ".join(filter(None, (state, took)))


def confinement(block: ToolBlock) -> str:
    """How a command ran, or nothing if the runtime did not say."""
    if block.sandboxed:
        return "in the sandbox"
    return "" if block.confined is None else "confined" if block.confined else "unconfined"


def literal(text: str) -> str:
    """One line of text that Markdown will not read as markup."""
    return re.sub(r"[][\\`*_<>&!#|~]", r"\\\g<0>", text)


def _markdown(block: Block) -> str:
    match block:
        case UserBlock():
            return f"## You\n\n{_quoted(block.text)}"
        case AnswerBlock():
            return block.text.strip()
        case ReasoningBlock():
            return f"Reasoning:\n\n{_quoted(block.text)}"
        case ToolBlock():
            return _tool_markdown(block)
        case NodeBlock():
            return _node_markdown(block)
        case PlanBlock():
            marks = {"completed": "x"}
            return "\n".join(f"- [{marks.get(t.status, ' ')}] {t.content}" for t in block.todos)
        case OutputBlock():
            return _fenced(block.text, "json")
        case NoticeBlock():
            return f"**{block.level.capitalize()}:**\n\n{_quoted(block.text)}"
        case UsageBlock():
            return f"*{usage_text(block)}*"
    return ""


def _tool_markdown(block: ToolBlock) -> str:
    state = ", ".join(filter(None, (block.status, confinement(block))))
    parts = [
        f"**{literal(block.name)}** ({state})",
        block.caution,
        _fenced(block.arguments, "json"),
        _quoted(to_markdown(block.children)),
        _fenced(block.result or ""),
        _fenced(block.diagnostics.traceback),
        block.diagnostics.printed and f"Printed:\n\n{_fenced(block.diagnostics.printed)}",
    ]
    return "\n\n".join(filter(None, parts))


def _node_markdown(block: NodeBlock) -> str:
    only_messages = block.wrote_messages and len(block.changes) == 1
    parts = [
        f"Node **{literal(block.name)}** ({block.status})",
        _quoted(to_markdown(block.children)),
        "" if only_messages else _fenced(block.update, "json"),
        _fenced(block.error),
        _fenced(block.diagnostics.traceback),
    ]
    return "\n\n".join(filter(None, parts))


def _quoted(text: str) -> str:
    return indent(text.strip(), "> ", lambda _: True)


def _fenced(text: str, language: str = "") -> str:
    """The text in a code fence that nothing inside can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}" if text else ""


def _camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)
