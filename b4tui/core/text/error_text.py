"""Wording an exception for a client or the log."""

from __future__ import annotations

from b4tui.core.errors import B4Error
from b4tui.core.text.characters import well_formed
from b4tui.core.text.secrets import environment_secrets

MAX_CAUSES = 4


def error_text(error: BaseException) -> str:
    """An exception's message, fit for the wire: providers quote keys, and drivers quote URLs."""
    return well_formed(environment_secrets().mask(_with_causes(error, MAX_CAUSES)))


def _with_causes(error: BaseException, depth: int) -> str:
    """An error with its causes, since a wrapper such as a task group often says nothing itself."""
    if isinstance(error, B4Error):
        return str(error)
    if isinstance(error, BaseExceptionGroup) and depth:
        return "; ".join(_with_causes(one, depth - 1) for one in error.exceptions[:MAX_CAUSES])
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    cause = error.__cause__
    if depth and cause and not (str(cause) and str(cause) in text):
        return f"{text}, caused by {_with_causes(cause, depth - 1)}"
    return text
