"""JSON, error and event-stream responses in B4's form."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.responses import Response

from b4tui.core.errors import B4Error
from b4tui.core.text.error_text import error_text
from b4tui.core.text.json_text import dump_json
from b4tui.runtime.errors import RequestError
from b4tui.runtime.runs.run import STOP_GRACE_S

DRAIN_S = 30
"""How long the runs in flight get to finish when a deployed runtime stops."""

logger = logging.getLogger(__name__)


def json_response(value: Any, status: int = 200) -> Response:
    return Response(dump_json(value), status, media_type="application/json")


def event_stream(frames: AsyncIterator[bytes] | bytes) -> Response:
    if isinstance(frames, bytes):
        return Response(frames, media_type="text/event-stream")
    return EventSourceResponse(
        frames,
        ping_message_factory=lambda: ServerSentEvent(comment="ping", sep="\n"),
        # On a signal, leave the run time to finish and to send its `done`.
        shutdown_grace_period=DRAIN_S + STOP_GRACE_S + 1,
    )


def error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):  # B4 answers a wrong method as it does a wrong path.
        error = RequestError(404, "Not found")
    elif isinstance(error, B4Error):
        logger.error("%s", error_text(error))
        error = RequestError(500, error_text(error))
    elif not isinstance(error, RequestError):
        error = RequestError(500, "Unexpected runtime server failure")
    response = json_response(error.to_json(), error.status)
    if error.status == 429:
        response.headers["retry-after"] = "1"
    return response
