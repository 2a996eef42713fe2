"""Putting each answer that the runtime takes into the decision log, whichever client gave it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from b4tui.core.app.folder import App
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.decision_log import Decision, DecisionLog
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import StoreError
from b4tui.core.permissions.rules import Rule
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import environment_secrets
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.runners.agent.state import ParkedCall

logger = logging.getLogger(__name__)


def rules_to_save(parked: ParkedCall, answers: Mapping[str, FullAnswer]) -> list[Rule]:
    if answers[parked["envelope"]["interruptId"]].choice != "always":
        return []
    return [Rule(parked["key"], pattern) for pattern in parked["suggestions"]]


def log_answers(
    app: App,
    thread_id: str,
    route: str,
    waiting: Sequence[ParkedCall],
    answers: Mapping[str, FullAnswer],
) -> None:
    """Log the answers, which blocks. As in the console, a broken journal holds up no answer."""
    decisions, principal = [], current_caller().principal
    for parked in waiting:
        if asked := ApprovalRequest.from_envelope(parked["envelope"]):
            rules, answer = rules_to_save(parked, answers), answers[asked.id]
            answer = FullAnswer("once") if answer.choice == "always" and not rules else answer
            decision = Decision.of(thread_id, route, asked, answer, rules)
            decisions.append(replace(decision, decided_by=principal.id if principal else ""))
    journal = JournalFile.of_app(app, environment_secrets())
    try:
        DecisionLog(journal).add_taken(decisions)
    except StoreError as error:
        logger.error("An answer is missing from the decision log: %s", error)
