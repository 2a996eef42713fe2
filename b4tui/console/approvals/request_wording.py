"""An approval request in words, the same for the screen and the command line."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from b4tui.console.approvals.file_diffs import Files, app_on_this_disk, file_diff
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.session.services import Services
from b4tui.console.transcript.call_cards import PREVIEW_ELLIPSIS, TurnCalls
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.approvals.rule_widening import RuleProposal, proposals_for
from b4tui.core.permissions.rule_wording import coverage
from b4tui.core.permissions.rules import Dialect, Effect, Entry, Rule
from b4tui.core.text import safe
from b4tui.core.text.characters import text_diff
from b4tui.core.text.json_text import dump_json
from b4tui.protocol.messages import as_object, json_or_text

MAX_LISTED_PARTS = 50

NOT_CONFINED = "It can read and change any of your files, and use the network."
MAYBE_SANDBOXED = "Unless the app has a sandbox, nothing confines it."
UNANSWERABLE = "This takes no answer. Send a new message to move on."
SERVER_SAVES = (
    "The server saves this rule. If .gitignore lacks the line .b4/, `b4 dev` adds it and restarts, "
    "which ends the run: add that line first."
)

_ANSWER_NAMES = {"question": ("answer…", "decline"), "breakpoint": ("go on", "stop here")}
_WRITERS = ("writeFile", "editFile")
_PATH_VERBS = {"readFile": "read", "writeFile": "write", "listDir": "list"}


@dataclass(frozen=True)
class RuleText:
    key: safe.Text
    pattern: safe.Text
    coverage: safe.Text


@dataclass(frozen=True)
class ProposalText:
    """The rules that "always" could save, in words. Every field but `rules` is safe to show."""

    rules: tuple[Rule, ...]
    shown: tuple[Rule, ...]
    admits: safe.Text
    warning: safe.Text
    """Why saving it asks twice, if it does."""

    @property
    def line(self) -> str:
        return " and ".join(str(Entry("allow", rule.key, rule.pattern)) for rule in self.shown)


@dataclass(frozen=True)
class RequestText:
    """A request in words. Every field is safe to show, with hidden characters spelt out."""

    title: safe.Text
    body: safe.Text
    language: str
    subject: str = ""
    """The file that a diff is of."""
    parts: tuple[safe.Text, ...] = ()
    """The commands of a line that has several."""
    notes: tuple[safe.Text, ...] = ()
    warning: str = ""
    """A warning that goes above the body, so that a long body cannot push it out of sight."""
    proposals: tuple[ProposalText, ...] = ()
    """What "always" could save, from the narrowest, the default. With none, it is not offered."""
    yes: str = "once"
    no: str = "deny"
    """What the two plain answers are called."""


class _Wording(NamedTuple):
    title: str
    body: str
    language: str = ""
    subject: str = ""


def word_rule(effect: Effect, rule: Rule, dialect: Dialect) -> RuleText:
    texts = (rule.key, rule.pattern, coverage(effect, rule, dialect))
    return RuleText(*(safe.revealed_line(text) for text in texts))


def word_overruling(entries: Sequence[Entry]) -> str:
    rules = safe.revealed_line(" and ".join(map(str, entries)))
    return rules and f"Since this was asked, {rules} was saved. With it, B4 runs a denied call."


def word_proposal(proposal: RuleProposal) -> ProposalText:
    return ProposalText(
        proposal.rules,
        tuple(Rule(rule.key, safe.revealed_line(rule.pattern)) for rule in proposal.rules),
        safe.revealed_line(proposal.admits),
        safe.revealed_line(proposal.warning),
    )


def offered_keys(request: ApprovalRequest, text: RequestText) -> dict[str, str]:
    """The keys that answer the request, each with its label."""
    keys = [
        ("y", text.yes, "once" in request.choices),
        ("a", "always", bool(text.proposals)),
        ("e", "edit", request.takes_edit),
        ("n", text.no, "deny" in request.choices),
        ("r", f"{text.no}, say why", request.takes_reason),
    ]
    return {key: label for key, label, is_offered in keys if is_offered}


def saves_rules(services: Services) -> bool:
    """Whether the console saves the rule of an "always", and so can choose it. It blocks."""
    rule_service = RuleService.of(services)
    return rule_service is not None and rule_service.state().console_saves


def word_requests(
    services: Services,
    requests: Sequence[ApprovalRequest],
    calls: TurnCalls,
    sandbox: Mapping[str, bytes] | None = None,
) -> dict[str, RequestText]:
    """Each request's words, by id. It blocks, since it reads the rules and the files to diff.

    A thread that has a sandbox gives `sandbox`, with what it could read of `paths_to_diff`.
    """
    dialect, console_saves = services.target.traits.dialect, saves_rules(services)
    files = app_on_this_disk(services) if sandbox is None else sandbox
    choices = partial(proposals_for, console_saves=console_saves, sandboxed=sandbox is not None)
    return {r.id: _word_request(r, calls, files, choices(r, dialect)) for r in requests}


def paths_to_diff(requests: Sequence[ApprovalRequest], calls: TurnCalls) -> set[str]:
    """The files that the requests would write, as their calls name them."""
    made = (_call_of(request, calls) for request in requests)
    paths = (as_object(arguments).get("path") for tool, arguments in made if tool in _WRITERS)
    return {path for path in paths if isinstance(path, str)}


def _call_of(request: ApprovalRequest, calls: TurnCalls) -> tuple[str, Any]:
    """The tool behind a path or tool request, and its arguments if they are known."""
    match request.kind, request.detail:
        case "path", {"operation": str(operation)}:
            tool, arguments = calls.file_call(request) or (operation, None)
            return tool, arguments if request.args is None else request.args
        case "tool", {"toolName": str(name), "argsPreview": str(preview)}:
            return name, _whole(request, calls) if _is_cut(request) else json_or_text(preview)
    return "", None


def _is_in_sandbox(request: ApprovalRequest, files: Files) -> bool:
    return isinstance(files, Mapping) and request.confined is not False


def _word_request(
    request: ApprovalRequest,
    calls: TurnCalls,
    files: Files,
    proposals: Sequence[RuleProposal],
) -> RequestText:
    wording = _wording(request, calls, files)
    asker = calls.asking_subagent(request)
    unstated = request.kind == "command" and request.confined is None
    unstated = unstated and not _is_in_sandbox(request, files)
    notes = [MAYBE_SANDBOXED if unstated else "", request.reason]
    if _is_cut(request) and _whole(request, calls) is None:
        notes.append("The runtime sent only the start of this.")
    return RequestText(
        safe.revealed_line(f"{asker} › {wording.title}" if asker else wording.title),
        safe.revealed(wording.body),
        wording.language,
        safe.revealed_line(wording.subject),
        tuple(safe.revealed_line(part) for part in _parts(request)),
        tuple(safe.revealed_line(note) for note in notes if note),
        NOT_CONFINED if request.confined is False else "",
        tuple(word_proposal(proposal) for proposal in proposals),
        *_ANSWER_NAMES.get(request.kind, ()),
    )


def _wording(request: ApprovalRequest, calls: TurnCalls, files: Files) -> _Wording:
    match request.kind, request.detail:
        case "command", {"command": str(command)}:
            how = {True: ", confined", False: ", NOT confined", None: ""}[request.confined]
            how = " in the sandbox" if _is_in_sandbox(request, files) else how
            return _Wording(f"runBash wants to run{how}", command, "bash")
        case "path", {"operation": str(operation), "path": str(path)}:
            tool, arguments = _call_of(request, calls)
            whose = "sandbox's " if _is_in_sandbox(request, files) else ""
            where = request.protected or f"outside the {whose}workspace"
            title = f"{tool} wants to {_PATH_VERBS.get(operation, 'reach')} {where}"
            if tool not in _WRITERS or arguments is None:
                return _Wording(title, path)
            return _with_arguments(title, files, tool, arguments)._replace(subject=path)
        case "tool", {"toolName": str(name), "argsPreview": str(preview)}:
            _, arguments = _call_of(request, calls)
            title = f"{name} wants to run with"
            if isinstance(arguments, dict):
                return _with_arguments(title, files, name, arguments)
            return _Wording(title, preview, "json")
        case "subagent", {"subagentName": str(name), "inputPreview": str(preview)}:
            whole = _whole(request, calls) if _is_cut(request) else None
            return _Wording(f"The agent wants to ask its subagent {name}", str(whole or preview))
        case "memory", {"identity": identity, "oldContent": old, "newContent": new}:
            change = text_diff(str(old), str(new)).partition("\n")[2] or str(new)
            return _Wording(f"remember wants to replace {identity}", change, "diff")
    return _app_wording(request)


def _app_wording(request: ApprovalRequest) -> _Wording:
    """The words for a request that the app's own code made, and no gate."""
    match request.kind, request.detail:
        case "other", {"value": str(question)} if len(request.detail) == 1:
            return _Wording("The app asks", question)
        case "question", {"value": value}:
            asker = request.detail.get("node") or request.detail.get("toolName") or "The app"
            if isinstance(value, str):
                return _Wording(f"{asker} asks", value)
            return _Wording(f"{asker} asks", dump_json(value, indent=2), "json")
        case "breakpoint", _:
            return _Wording("The graph is at a breakpoint", f"It has {request.summary}.")
    return _Wording("The app is waiting for approval", dump_json(request.detail, indent=2), "json")


def _with_arguments(title: str, files: Files, tool: str, arguments: Any) -> _Wording:
    if (diff := file_diff(files, tool, arguments)) is not None:
        return _Wording(title, diff, "diff", as_object(arguments)["path"])
    return _Wording(title, dump_json(arguments, indent=2), "json")


def _parts(request: ApprovalRequest) -> Iterator[str]:
    if request.kind != "command" or request.gate is None:
        return
    from b4tui.core.permissions.bash_parser import parse_line  # slow to import

    commands = parse_line(request.gate.pattern).commands
    if len(commands) > 1:
        yield from (command.text for command in commands[:MAX_LISTED_PARTS])
    if len(commands) > MAX_LISTED_PARTS:
        yield f"and {len(commands) - MAX_LISTED_PARTS:,} more"


def _whole(request: ApprovalRequest, calls: TurnCalls) -> Any:
    """What a preview was cut from. After an edit, the history no longer has it."""
    if request.args is None:
        return calls.full_arguments(request)
    return request.args.get("input") if request.kind == "subagent" else request.args


def _is_cut(request: ApprovalRequest) -> bool:
    preview = request.detail.get("argsPreview") or request.detail.get("inputPreview")
    return isinstance(preview, str) and preview.endswith(PREVIEW_ELLIPSIS)
