"""Routes that are closed by default: none is served unless it checks what its caller may do."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Iterable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.runtime.auth.caller import calling_as
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError

Handler = Callable[[Request, RequestAccess], Awaitable[Response]]

PROBES = ("/healthz", "/readyz")

logger = logging.getLogger(__name__)


class GuardedRoute(Route):
    """Authenticates, then hands the handler the `RequestAccess` that it must ask."""

    def __init__(self, method: str, path: str, handler: Handler) -> None:
        async def serve(request: Request) -> Response:
            access = await RequestAccess.authenticate(request.app.state.service, request)
            with calling_as(access.caller):
                response = await handler(request, access)
            if not access.checked:
                logger.error("%s %s made no access check, so its reply is withheld", method, path)
                raise RequestError(500, "This endpoint made no access check")
            await access.confirm_reads()
            return response

        super().__init__(path, serve, methods=[method])


def guarded(*table: tuple[str, str, Handler]) -> list[Route]:
    """A route for each method, path and handler."""
    return [GuardedRoute(*row) for row in table]


async def authenticated_first(request: Request, error: Exception) -> Exception:
    """The error to answer with. A 401 comes before a 404, so that strangers learn no paths."""
    if isinstance(error, HTTPException):
        try:
            await RequestAccess.authenticate(request.app.state.service, request)
        except RequestError as refusal:
            return refusal
    return error


def require_guarded(routes: Iterable[Route]) -> list[Route]:
    """Raise if a route would skip authentication, so that the server does not start."""
    listed = list(routes)
    for route in listed:
        if not isinstance(route, GuardedRoute) and route.path not in PROBES:
            raise TypeError(f"{route.path} must be a GuardedRoute")
    return listed
