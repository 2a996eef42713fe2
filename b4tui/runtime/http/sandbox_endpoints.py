"""B4's endpoints for a thread's workspace, and the debugger's for looking into its sandbox.

An app with no sandbox answers each with a 404, and never imports `runtime.sandboxes`.
"""

from __future__ import annotations

import asyncio
import copy
import re
from dataclasses import asdict
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from b4tui.core.config.deployment import MIB
from b4tui.core.text.json_text import JsonObject
from b4tui.core.threads.ownership import STAMP_KEY
from b4tui.core.threads.thread_store import Thread
from b4tui.runtime.auth.request_access import RequestAccess
from b4tui.runtime.errors import RequestError, thread_not_found
from b4tui.runtime.http.bodies import read_bytes, read_object
from b4tui.runtime.http.guarded_routes import guarded
from b4tui.runtime.http.responses import json_response
from b4tui.runtime.runs.thread_service import ThreadService

if TYPE_CHECKING:
    from b4tui.runtime.sandboxes.contents import SandboxContents
    from b4tui.runtime.sandboxes.lifecycle import Sandboxes

MAX_INSPECT_BODY_BYTES = 64 * 1024
MAX_INSPECTION_BYTES = 64 * MIB

_NO_STORE = {"cache-control": "no-store"}


class SandboxEndpoints:
    def __init__(self, service: ThreadService) -> None:
        self._service = service

    def routes(self) -> list[Route]:
        return guarded(
            ("POST", "/threads/{id}/workspace/inspect", self.inspect),
            ("PUT", "/workspace/sources/{digest}", self.upload),
        )

    def debug_routes(self) -> list[Route]:
        return guarded(
            ("GET", "/threads/{id}/sandbox", self.describe),
            ("GET", "/threads/{id}/sandbox/changes", self.changes),
            ("GET", "/threads/{id}/sandbox/file", self.file),
            ("POST", "/threads/{id}/sandbox/shell", self.shell),
        )

    async def describe(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.workspace", request.path_params["id"])
        info = await self._sandboxes().describe(await self._thread(request))
        return json_response(asdict(info))

    async def changes(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.workspace", request.path_params["id"])
        contents = await self._contents(request)
        return json_response(await asyncio.to_thread(lambda: asdict(contents.changes())))

    async def file(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.workspace", request.path_params["id"])
        contents = await self._contents(request)
        path, version = request.query_params.get("path"), request.query_params.get("version")
        if not path or version not in (None, "present", "seeded"):
            message = "Give a path, and present or seeded as its optional version"
            raise RequestError(400, message, "invalid_request")
        read = contents.seeded if version == "seeded" else contents.present
        headers = _NO_STORE | {"x-content-type-options": "nosniff"}
        data = await asyncio.to_thread(read, path)
        return Response(data, headers=headers, media_type="application/octet-stream")

    async def shell(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("update", "thread.workspace", request.path_params["id"])
        sandboxes, thread = self._sandboxes(), await self._thread(request)
        await sandboxes.contents(thread)  # Only a run makes a sandbox.
        async with sandboxes.in_use(thread) as sandbox:
            return json_response({"argv": list(await sandbox.handle.shell_argv())})

    async def inspect(self, request: Request, access: RequestAccess) -> Response:
        await access.thread("read", "thread.workspace", request.path_params["id"])
        if not (sandboxes := self._sandboxes()).block.workspace_read:
            raise _not_served()
        from b4tui.runtime.sandboxes.contents import Inspection

        thread = await self._thread(request)
        wanted = Inspection.parse(await read_object(request, limit=MAX_INSPECT_BODY_BYTES))
        try:
            async with (
                self._service.without_run(thread.thread_id),
                asyncio.timeout(sandboxes.block.workspace_read_timeout_ms / 1000),
            ):
                contents = await sandboxes.contents(thread)
                response = await asyncio.to_thread(lambda: json_response(contents.inspect(wanted)))
        except TimeoutError:
            message = "The read took longer than sandbox.workspaceReadTimeoutMs"
            raise RequestError(504, message, "workspace_read_timeout") from None
        if len(response.body) > MAX_INSPECTION_BYTES:
            message = "The answer would be over 64 MiB. Read less, with root or ignorePrefixes"
            raise RequestError(422, message, "workspace_response_too_large")
        response.headers.update(_NO_STORE)
        return response

    async def upload(self, request: Request, access: RequestAccess) -> Response:
        if not re.fullmatch("[0-9a-f]{64}", digest := request.path_params["digest"]):
            raise RequestError(400, "A digest is 64 lower-case hex digits", "invalid_request")
        stamp = (await access.may_create("workspace.source.put")).get(STAMP_KEY)
        if not (sandboxes := self._sandboxes()).block.staged_workspaces:
            raise _not_served()
        with sandboxes.uploads.uploading(stamp):
            try:
                async with asyncio.timeout(sandboxes.staging.upload_timeout_ms / 1000):
                    body = await read_bytes(request, sandboxes.staging.max_upload_bytes)
            except TimeoutError:
                message = "The upload took longer than sandbox.stagedWorkspaces.uploadTimeoutMs"
                raise RequestError(408, message, "upload_timeout") from None
            is_new = await asyncio.to_thread(sandboxes.uploads.keep, digest, body, stamp)
        answer = {"digest": digest, "status": "created" if is_new else "held"}
        return json_response(answer, 201 if is_new else 200)

    def _sandboxes(self) -> Sandboxes:
        if (sandboxes := self._service.workspaces.sandboxes) is None:
            raise _not_served()
        return sandboxes

    async def _thread(self, request: Request) -> Thread:
        if (thread := await self._service.find_thread(request.path_params["id"])) is None:
            raise thread_not_found()
        return thread

    async def _contents(self, request: Request) -> SandboxContents:
        return await self._sandboxes().contents(await self._thread(request))


async def create_staged_thread(
    service: ThreadService, access: RequestAccess, metadata: JsonObject, workspace: object
) -> Thread:
    """`POST /threads` with a `workspace`. The policy is asked before anything is given away."""
    sandboxes = service.workspaces.sandboxes
    if sandboxes is None or not sandboxes.block.staged_workspaces:
        raise RequestError(400, "This server takes no workspace", "workspace_not_accepted")
    from b4tui.runtime.sandboxes.uploads import WorkspaceRequest

    wanted, uploads = WorkspaceRequest.parse(workspace), sandboxes.uploads
    requested = wanted.model_dump(by_alias=True, exclude_unset=True)
    requested["uploadedBy"] = await uploads.uploaders(wanted) or []
    metadata = access.client_metadata(metadata)
    ownership = await access.may_create(
        "thread.create", requested_metadata=copy.deepcopy(metadata), requested_workspace=requested
    )
    await uploads.require_usable(wanted)
    thread = await asyncio.to_thread(service.threads.create_thread, None, metadata | ownership)
    try:
        await uploads.stage(thread, wanted)
    except Exception:
        await service.delete(thread.thread_id)
        raise
    await access.created("thread.create", thread)
    return thread


def _not_served() -> RequestError:
    return RequestError(404, "Not found")
