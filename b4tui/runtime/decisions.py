"""Putting each answer that the runtime takes into the decision log, whichever client gave it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

from b4tui.core import prompts
from b4tui.core.app import App
from b4tui.core.decisions import Decision, DecisionWriter
from b4tui.core.errors import StoreError
from b4tui.core.journal_file import JournalFile
from b4tui.core.permissions.rules import Rule
from b4tui.core.secrets import environment_secrets
from b4tui.runtime.agent.state import Prompt

logger = logging.getLogger(__name__)


def rules_to_save(prompt: Prompt, answers: Mapping[str, prompts.Answer]) -> list[Rule]:
    if answers[prompt["envelope"]["interruptId"]] != "always":
        return []
    return [Rule(prompt["key"], pattern) for pattern in prompt["suggestions"]]


def log_answers(
    app: App,
    thread_id: str,
    route: str,
    waiting: Sequence[Prompt],
    answers: Mapping[str, prompts.Answer],
) -> None:
    """It blocks. As in the console, a journal that is out of order holds up no answer."""
    decisions = []
    for prompt in waiting:
        if asked := prompts.Prompt.from_envelope(prompt["envelope"]):
            rules, answer = rules_to_save(prompt, answers), answers[asked.id]
            answer = "once" if answer == "always" and not rules else answer
            decisions.append(Decision.of(thread_id, route, asked, answer, rules))
    journal = JournalFile.of_app(app, environment_secrets())
    try:
        DecisionWriter(journal).add_taken(decisions)
    except StoreError as error:
        logger.error("An answer is missing from the decision log: %s", error)
