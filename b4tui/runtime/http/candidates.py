"""The three endpoints that review memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.clock import now_iso
from b4tui.core.memory import review
from b4tui.core.memory.changes import Draft, commit
from b4tui.core.memory.custom_stores.plain_store import transactional
from b4tui.core.memory.definitions import Definitions
from b4tui.core.memory.store import NotFoundError
from b4tui.runtime.errors import RequestError
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.loading.app_loader import LoadedApp

T = TypeVar("T")


class Candidates:
    def __init__(self, loaded: LoadedApp) -> None:
        self._store = loaded.memory.store
        self._keys = Definitions([each.route for each in loaded.routes]).keys

    def routes(self) -> list[Route]:
        return [
            Route("/memory/candidates", self.waiting),
            Route("/memory/candidates/{id}/approve", self.approve, methods=["POST"]),
            Route("/memory/candidates/{id}/reject", self.reject, methods=["POST"]),
        ]

    async def waiting(self, request: Request) -> Response:
        records = await asyncio.to_thread(self._store.list_candidates)
        return json_response({"candidates": [record.to_json() for record in records]})

    async def approve(self, request: Request) -> Response:
        ids = [request.path_params["id"]]
        [approval] = await self._commit(lambda d: review.approve(d, ids, self._keys, now_iso()))
        return json_response(approval.to_json())

    async def reject(self, request: Request) -> Response:
        """Unlike B4's, it refuses a record that has been approved meanwhile."""
        await self._commit(lambda d: review.reject(d, [request.path_params["id"]], now_iso()))
        return json_response({"ok": True})

    async def _commit(self, action: Callable[[Draft], T]) -> T:
        try:
            return await asyncio.to_thread(commit, transactional(self._store), action)
        except NotFoundError as error:
            raise RequestError(404, str(error)) from error
        except review.NotCandidateError as error:
            raise RequestError(409, str(error)) from error
