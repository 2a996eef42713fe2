"""A way to the runtime, whether we supervise it or attach to it."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from b4tui.client.address import Address
from b4tui.client.errors import UnreachableError
from b4tui.console.background.pause import pause
from b4tui.console.background.signals import Signal
from b4tui.console.session.headers import RequestHeaders
from b4tui.console.session.target import Target
from b4tui.console.stores import Stores
from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error
from b4tui.core.text import safe
from b4tui.core.text.safe import SECRETS
from b4tui.supervisor.reporting.log import LogLine, RuntimeLog
from b4tui.supervisor.reporting.status import RuntimeStatus

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient
    from b4tui.supervisor.supervisor import Supervisor

HEALTH_INTERVAL_S = 10
RETRY_INTERVAL_S = 1


class Connection:
    """The runtime's status and clients. `run` imports heavy modules off the screen's thread."""

    def __init__(self, target: Target, stores: Stores | None, *, watch: bool) -> None:
        self.status = RuntimeStatus("starting")
        self.description: AppDescription | None = None
        self.earlier: AppDescription | None = None
        """The description before the last reload."""
        self.reload_cause = ""
        self.changed: Signal[[]] = Signal()
        self.logged: Signal[[LogLine]] = Signal()
        self.log = RuntimeLog()
        """The runtime's output, and the events of the supervisor and the console."""
        self.headers = RequestHeaders(target, SECRETS)
        self.sent_headers: Mapping[str, str] = target.given_headers
        """Those of the latest client."""
        self.unauthorized: Signal[[]] = Signal()
        """The runtime answered 401. Reads, which the console repeats unasked, tell it once."""
        self._told_unauthorized = False
        self._headers_stale = True
        self._stores = stores
        self._target = target
        self._watch = watch
        self._supervisor: Supervisor | None = None
        self._clients: dict[tuple[object, ...], AgentClient] = {}
        self._opening = asyncio.Lock()
        self._next_change = asyncio.Event()
        self._retry = asyncio.Event()

    async def run(self) -> None:
        """Keep the runtime available until cancelled."""
        app, address = self._target.app, self._target.address
        try:
            if address is not None:
                await self._attach(address)
            elif app is not None:
                await self._supervise(app)
        finally:
            for client in self._clients.values():
                await client.close()

    def reload_now(self) -> None:
        self._retry.set()
        if self._supervisor is not None:
            self._supervisor.reload_now()

    async def change_header(self, name: str, value: str, variable: str) -> None:
        """Call `RequestHeaders.change`. A run in progress keeps the headers it began with."""
        await asyncio.to_thread(self.headers.change, name, value, variable)
        self._take_new_headers()

    async def identity(self) -> str:
        """The name of the identity in use, or "". It is read now if no request has needed it."""
        if self.headers.identity is None:
            async with self._opening:
                await self._read_headers()
        return self.headers.identity or ""

    async def use_identity(self, name: str) -> None:
        async with self._opening:  # So that no client mixes old and new settings.
            await asyncio.to_thread(self.headers.use_identity, name)
            self._take_new_headers()

    def set_in_use(self, in_use: bool) -> None:
        if self._supervisor is not None:
            self._supervisor.set_in_use(in_use)

    def runs_ended_by_leaving(self, ours: int, others: int) -> int:
        return self._supervisor.runs_ended_by_leaving(ours, others) if self._supervisor else 0

    def note(self, text: str) -> None:
        """Add an event of the console's own to the log. Call it on the event loop."""
        for line in safe.prose(text).split("\n"):
            self.logged.emit(self.log.add("console", line))

    async def client(self, *, patient: bool = False) -> AgentClient:
        """The client, after any start or reload. A patient caller also waits out a failure."""
        while self.status.phase != "ready" or self.status.url is None:
            if self.status.phase in ("failed", "crashed") and not patient:
                raise UnreachableError(self.status.detail)
            await self._next_change.wait()
        return await self._client_for((self._target.address or Address(self.status.url)).url)

    async def described(self) -> AppDescription | None:
        """The app's description once it is known. A bare server has none."""
        while self.description is None and self.status.phase != "ready":
            if self.status.phase in ("failed", "crashed"):
                raise UnreachableError(self.status.detail)
            await self._next_change.wait()
        return self.description

    async def _supervise(self, app: App) -> None:
        self._supervisor = await asyncio.to_thread(self._make_supervisor, app)
        await self._supervisor.run()

    def _make_supervisor(self, app: App) -> Supervisor:
        from b4tui.supervisor.supervisor import Supervisor

        return Supervisor(
            app,
            env_file=self._target.env_file,
            port=self._target.port,
            allow_other_users=self._target.allow_other_users,
            debug_port=self._target.debug_port,
            watch=self._watch,
            secrets=SECRETS,
            on_status=self._set_status,
            log=self.log,
            on_description=self._adopt_description,
            on_log=self.logged.emit,
        )

    async def _attach(self, address: Address) -> None:
        if self._stores is not None:
            await self._describe(self._stores)
        while True:
            self._retry.clear()
            try:
                await (await self._client_for(address.url)).check_health()
                status = RuntimeStatus("ready", str(address))
            except B4Error as error:
                status = RuntimeStatus("failed", detail=safe.prose(str(error)))
            if status != self.status:
                self.note(status.detail or f"Attached to {address}")
                self._set_status(status)
            interval = HEALTH_INTERVAL_S if self.status.phase == "ready" else RETRY_INTERVAL_S
            await pause(interval, unless=self._retry)

    async def _describe(self, stores: Stores) -> None:
        try:
            self._set_description(await asyncio.to_thread(stores.describe))
        except B4Error as error:
            # The server runs without our summary of its app; the route can still be typed.
            self.note(f"Cannot read the app: {error}")

    async def _client_for(self, url: str) -> AgentClient:
        async with self._opening:
            if self._headers_stale:
                self.sent_headers = await self._read_headers()
                self._headers_stale = False
            if (key := (url, *self.sent_headers.items())) not in self._clients:
                address = Address(url, self.sent_headers)
                self._clients[key] = await asyncio.to_thread(_make_client, address, self._stores)
                self._clients[key].on_unauthorized = self._on_unauthorized
                self._clients[key].may_pause = lambda: bool(self.status.debug_port)
        return self._clients[key]

    async def _read_headers(self) -> Mapping[str, str]:
        was_unknown = self.headers.identity is None
        headers = await asyncio.to_thread(self.headers.read)
        if was_unknown and self.headers.identity:
            self._announce()
        return headers

    def _take_new_headers(self) -> None:
        self._headers_stale, self._told_unauthorized = True, False
        self._retry.set()
        self._announce()

    def _on_unauthorized(self, method: str) -> None:
        self._headers_stale = True  # The user may be about to mend the env file.
        if method != "GET" or not self._told_unauthorized:
            self._told_unauthorized = True
            self.unauthorized.emit()

    def _set_status(self, status: RuntimeStatus) -> None:
        if status != self.status:
            self.status = status
            if self._stores is not None:
                self._stores.reloading = status.phase == "reloading"
            self.reload_cause = status.detail if status.phase == "reloading" else self.reload_cause
            self._announce()

    def _adopt_description(self, description: AppDescription) -> None:
        if self._stores is not None:
            self._stores.adopt(description)
        self._set_description(description)

    def _set_description(self, description: AppDescription) -> None:
        self.earlier, self.description = self.description, description
        self.headers.env_file, self._headers_stale = description.env_file, True
        self._announce()

    def _announce(self) -> None:
        self._next_change.set()
        self._next_change = asyncio.Event()
        self.changed.emit()


def _make_client(address: Address, stores: Stores | None) -> AgentClient:
    from b4tui.console.session.console_client import make_client

    return make_client(address, stores)
