"""Stands in for a model when there is no API key. Its answers come from real tool results."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from b4tui.sdk import Reply, ToolCall

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

NOTES = {"path": "AGENTS.md"}
HELP = """\
I'm a **scripted model**, so I know only a few requests. The tools behind them are real:

- **Run the release checks**: a shell command, which asks you first
- **Copy the catalogue out of the workspace**: a command that the boundary stops
- **Which products are low on stock?**: a tool that needs no approval
- **Draft the release notes**: a command that the config allows
- **Deploy to staging**: a tool that needs your approval
- **Announce the release**: a plan, and a subagent whose own tool asks you
- **Export last month's orders**: an output too large for a model, so it goes to a file
- **Learn the supplier news**: three memories for you to review
- **What do you know about suppliers?**: recalls the ones that are approved
- **Remember that …**: a change to `AGENTS.md`, which every later thread is told
- **Show me around**: a model call, a fork, an eval and a graph

To ask anything else, switch to a real model: put this in a file named `.env` in the app's folder.

```sh
OPENAI_API_KEY=your-key
```
"""
TOUR = """\
Type each command in the message box. Esc comes back here.

1. **A model call.** `/inspect`, then Enter, opens all that I was sent for this reply.
2. **A fork.** `/fork` lets you edit your last message, in a copy of this thread.
3. **An eval.** `/evals`, then `a`, replays the saved threads as tests. F2 comes back.
4. **A graph.** `/route discount`, choose it, and send *vase*. It stops to ask you a question.
"""


def reply(messages: list[BaseMessage]) -> Reply:
    """Called for each step of a turn: first with the request, then after each round of tools."""
    asked = max((i for i, message in enumerate(messages) if message.type == "human"), default=0)
    request = str(messages[asked].text)
    results = []
    for message in messages[asked:]:
        if message.type == "tool":
            if problem := _problem(message):
                return Reply(problem)
            results.append(_value(message.text))
    if note := re.match(
        r"\W*(?:please )?remember\b[:,]?(?: that\b)?\s*(\S.*)", request, re.I | re.S
    ):
        return remember(" ".join(note[1].split()), results)
    request = request.lower()
    if not re.search(r"\b(don['’]?t|do not|never)\b", request):
        for pattern, task in TASKS.items():
            if re.search(pattern, request):
                return task(request, results)
    return Reply(HELP)


def run_checks(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply(
            "I'll run the shop's check script, which looks at prices, product codes and notes.",
            reasoning="AGENTS.md says that every release has to pass scripts/check.sh. "
            "It is a shell command, so the owner may be asked before it runs.",
            tool_calls=[ToolCall("runBash", {"command": "sh scripts/check.sh"})],
        )
    run = results[0]
    checks = [line.split(maxsplit=1) for line in run["stdout"].splitlines() if line.strip()]
    if run["exitCode"] == 0:
        verdict, advice = f"**All {len(checks)} checks pass.**", "You can *deploy to staging* now."
    else:
        verdict, advice = "**The checks failed.**", "Fix that, then ask me to check again."
    table = _table("| Result | Check |\n|---|---|", checks)
    return Reply(_paragraphs(verdict, table, _code("", run["stderr"]), advice))


def copy_out(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply(
            "I'll copy it to the folder above the workspace. Allow it, and see what happens.",
            tool_calls=[ToolCall("runBash", {"command": "cp products.csv ../products-copy.csv"})],
        )
    run = results[0]
    if run["exitCode"] == 0:
        return Reply("The copy was made, so commands are **not confined** here.")
    if "boundary" not in run["stderr"]:
        return Reply(_paragraphs("**The copy failed.**", _code("", run["stderr"])))
    return Reply(
        "**The boundary stopped it.** You allowed the command, but the system still lets it "
        "write only inside `workspace/`."
    )


def show_around(request: str, results: list[Any]) -> Reply:
    return Reply(TOUR)


def report_stock(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply(
            "Let me look at the catalogue.",
            reasoning="My notes say that low means 5 or fewer.",
            tool_calls=[ToolCall("low_stock", {"at_most": 5})],
        )
    products = results[0]
    if not products:
        return Reply("Nothing is low on stock.")
    rows = [(p["name"], f"`{p['sku']}`", f"€{p['price']}", p["stock"]) for p in products]
    table = _table("| Product | Code | Price | Left |\n|---|---|--:|--:|", rows)
    return Reply(_paragraphs(f"Restock the **{products[0]['name']}** first.", table))


def draft_notes(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply(
            "Each change has a note in `changes/`. I'll list them.",
            reasoning="The config allows ls, so this needs no prompt.",
            tool_calls=[ToolCall("runBash", {"command": "ls changes"})],
        )
    listing, *files = results
    if not listing["stdout"]:
        return Reply(_paragraphs("I found no notes in `changes/`.", _code("", listing["stderr"])))
    if not files:
        paths = ["VERSION", *(f"changes/{name}" for name in listing["stdout"].splitlines())]
        return Reply(tool_calls=[ToolCall("readFile", {"path": path}) for path in paths])
    version, *notes = (text.strip() for text in files)
    draft = _paragraphs(f"## Fern & Kiln {version}", "\n".join(f"- {note}" for note in notes))
    return Reply(_paragraphs("Here is a draft, ready to copy:", _code("markdown", draft)))


def deploy(request: str, results: list[Any]) -> Reply:
    if not results:
        live = re.search(r"\b(prod|production|live)\b", request) and "staging" not in request
        environment = "production" if live else "staging"
        return Reply(
            f"I'll deploy the current version to **{environment}**.",
            reasoning="Deploys go to staging unless the owner names production.",
            tool_calls=[ToolCall("deploy", {"environment": environment})],
        )
    done = results[0]
    summary = (
        f"Version **{done['version']}** is on {done['environment']}. This shop is only a sample, "
        "so all that changed is a new line in `deployments.txt`:"
    )
    return Reply(_paragraphs(summary, _code("", done["record"])))


def announce(request: str, results: list[Any]) -> Reply:
    def plan(*statuses: str) -> ToolCall:
        steps = zip(("Collect the changes", "Have the newsletter sent"), statuses, strict=True)
        return ToolCall("writeTodos", {"todos": [{"content": c, "status": s} for c, s in steps]})

    if not results:
        return Reply("That takes two steps.", tool_calls=[plan("in_progress", "pending")])
    _, *results = results
    if not results:
        return Reply(tool_calls=[ToolCall("listDir", {"path": "changes"})])
    names, *results = results
    if not names:
        return Reply("There is nothing to announce: `changes/` is empty.")
    notes, later = results[: len(names)], results[len(names) :]
    if not notes:
        return Reply(tool_calls=[ToolCall("readFile", {"path": f"changes/{n}"}) for n in names])
    facts = "\n".join(f"- {note.strip()}" for note in notes)
    match later:
        case []:
            return Reply(tool_calls=[plan("completed", "in_progress")])
        case [_]:
            return Reply(tool_calls=[ToolCall("task", {"subagent": "newsletter", "input": facts})])
        case [_, answer]:
            sent = answer.startswith("Sent")
            return Reply(tool_calls=[plan("completed", "completed" if sent else "pending")])
    return Reply(later[1])


def write_newsletter(messages: list[BaseMessage]) -> Reply:
    """The subagent's script."""
    last = messages[-1]
    if last.type == "human":
        letter = {"subject": "New at Fern & Kiln", "body": f"Fresh from the studio:\n\n{last.text}"}
        return Reply("The letter is ready.", tool_calls=[ToolCall("send_newsletter", letter)])
    return Reply(_problem(last) or "Sent. This shop is only a sample, so it went to `outbox.txt`.")


def export_orders(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply("I'll export them.", tool_calls=[ToolCall("export_orders")])
    export, note = results[0], ""
    if isinstance(export, str):  # Offloaded: this is the stub, which holds the first lines.
        note = (
            "The export was too large for my context. I saw its first lines; it is all in a file."
        )
        fields = re.findall(r'^  "(\w+)": "?(.*?)"?,$', export, re.M)
        export = dict(fields)
    totals = [(name.title(), str(export[name])) for name in export if name != "orders"]
    return Reply(_paragraphs(_table("| Last month | |\n|---|--:|", totals), note))


def learn_news(request: str, results: list[Any]) -> Reply:
    if not results:
        reading = ToolCall("readFile", {"path": "suppliers.csv"})
        return Reply("I'll read what they sent.", tool_calls=[reading])
    if len(results) > 1:
        return Reply(
            "I proposed those. I recall a new one only once you **approve** it, with F5. "
            "Then ask: *What do you know about suppliers?*"
        )
    calls = []
    for row in csv.DictReader(results[0].splitlines()):
        data = {"subject": row["supplier"], "predicate": row["topic"], "value": row["news"]}
        content = "The {predicate} of {subject} is {value}".format_map(data)
        calls.append(ToolCall("remember", {"data": data, "content": content, "tags": ["supplier"]}))
    return Reply("" if calls else "There is no news.", tool_calls=calls)


def recall_suppliers(request: str, results: list[Any]) -> Reply:
    if not results:
        return Reply(tool_calls=[ToolCall("recall", {"query": "supplier"})])
    facts = "\n".join(f"- {fact}" for fact in re.findall(r"^\S+: (.*)", results[0], re.M))
    return Reply(_paragraphs("This is what I remember:", facts) if facts else "Nothing yet.")


def remember(note: str, results: list[Any]) -> Reply:
    if not results:
        return Reply("I'll add that to my notes.", tool_calls=[ToolCall("readFile", NOTES)])
    if len(results) == 1:
        content = f"{results[0].rstrip()}\n- {note[0].upper()}{note[1:].rstrip('.')}.\n"
        return Reply(tool_calls=[ToolCall("writeFile", {**NOTES, "content": content})])
    return Reply("Noted in `AGENTS.md`. From now on, every thread is told.")


# The first pattern that the request matches wins.
TASKS: dict[str, Callable[[str, list[Any]], Reply]] = {
    r"\b(show me around|tour|model calls?|forks?|evals?|graphs?)\b": show_around,
    r"\b(out of|outside) the workspace\b|\b(boundary|back ?up)\b": copy_out,
    r"\b(learn|supplier news)\b": learn_news,
    r"\b(suppliers?|recall)\b": recall_suppliers,
    r"\b(announce(ment)?|newsletter)\b": announce,
    r"\b(export|orders|sales)\b": export_orders,
    r"\b(stock|restock|inventory|products?|sold out|running (low|out))\b": report_stock,
    r"\b(notes?|change(s|d|log)?|draft|what['’]?s new)\b": draft_notes,
    r"\b(checks?|tests?|verify|validate|ready)\b": run_checks,
    r"\b(deploy|ship|publish|roll out|go live|staging|production)\b": deploy,
}


def _value(result: str) -> Any:
    """A result is JSON, unless it is a subagent's or memory's answer, or an offloaded output."""
    try:
        return json.loads(result)
    except ValueError:
        return result


def _problem(result: BaseMessage) -> str:
    """What to say of a call that was denied or failed; nothing if it ran."""
    if re.match(r"\W*(Error: )?(\[?B4_E3001\] )?Permission denied", result.text):
        opening = "That was **denied**, so it did not run. Ask again whenever you like."
    elif getattr(result, "status", "") == "error":
        opening = f"The `{result.name}` tool **failed**:"
    else:
        return ""
    return _paragraphs(opening, _code("", result.text))


def _paragraphs(*blocks: str) -> str:
    return "\n\n".join(block for block in blocks if block)


def _table(header: str, rows: Iterable[Iterable[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([header, *lines]) if lines else ""


def _code(language: str, text: str) -> str:
    return f"```{language}\n{text.strip()}\n```" if text.strip() else ""
