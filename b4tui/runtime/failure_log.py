"""Logging the failure of housekeeping, which must not fail the run or request around it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from b4tui.core.text.error_text import error_text


@contextmanager
def failure_logged(logger: logging.Logger, task: str) -> Iterator[None]:
    """Suppress an error, and warn "Could not `task`" with its cause."""
    try:
        yield
    except Exception as error:
        logger.warning("Could not %s: %s", task, error_text(error))
