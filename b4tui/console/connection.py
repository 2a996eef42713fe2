"""A way to the runtime, whether we supervise it or attach to it."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from b4tui.client.address import Address
from b4tui.client.errors import ClientError, UnreachableError
from b4tui.console.signals import Signal
from b4tui.console.target import Target
from b4tui.core.app import App
from b4tui.core.description import AppDescription
from b4tui.core.errors import B4Error
from b4tui.core.secrets import Secrets
from b4tui.supervisor.status import RuntimeStatus

if TYPE_CHECKING:
    from b4tui.client.client import AgentClient
    from b4tui.supervisor.log import LogLine
    from b4tui.supervisor.supervisor import Supervisor

HEALTH_INTERVAL_S = 10
RETRY_INTERVAL_S = 1


class Connection:
    """The heavy modules are imported in a thread, once `run` starts, so no first frame waits."""

    def __init__(self, target: Target, secrets: Secrets, *, watch: bool = True) -> None:
        self.status = RuntimeStatus("starting")
        self.description: AppDescription | None = None
        self.changed: Signal[[]] = Signal()
        self.logged: Signal[[LogLine]] = Signal()
        self._target = target
        self._secrets = secrets
        self._watch = watch
        self._supervisor: Supervisor | None = None
        self._clients: dict[str, AgentClient] = {}
        self._opening = asyncio.Lock()
        self._next_change = asyncio.Event()
        self._retry = asyncio.Event()

    async def run(self) -> None:
        """Keep the runtime available until cancelled."""
        app, address = self._target.app, self._target.address
        try:
            if address is not None:
                await self._attach(address, app)
            elif app is not None:
                await self._supervise(app)
        finally:
            for client in self._clients.values():
                await client.close()

    def reload_now(self) -> None:
        self._retry.set()
        if self._supervisor is not None:
            self._supervisor.reload_now()

    async def client(self, *, patient: bool = False) -> AgentClient:
        """Wait out a start or a reload. Only a patient caller also waits out a failure."""
        while self.status.phase != "ready" or self.status.url is None:
            if self.status.phase in ("failed", "crashed") and not patient:
                raise UnreachableError(self.status.detail)
            await self._next_change.wait()
        return await self._client_for(self._target.address or Address(self.status.url))

    async def described(self) -> AppDescription | None:
        """The app's description once it is known. A bare server has none."""
        attached = self._target.address is not None
        while self.description is None and not (attached and self.status.phase == "ready"):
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
            watch=self._watch,
            secrets=self._secrets,
            on_status=self._set_status,
            on_description=self._set_description,
            on_log=self.logged.emit,
        )

    async def _attach(self, address: Address, app: App | None) -> None:
        client = await self._client_for(address)
        if app is not None:
            await self._describe(app)
        while True:
            self._retry.clear()
            try:
                await client.check_health()
                self._set_status(RuntimeStatus("ready", str(address)))
            except ClientError as error:
                self._set_status(RuntimeStatus("failed", detail=self._secrets.mask(str(error))))
            interval = HEALTH_INTERVAL_S if self.status.phase == "ready" else RETRY_INTERVAL_S
            with suppress(TimeoutError):
                await asyncio.wait_for(self._retry.wait(), interval)

    async def _describe(self, app: App) -> None:
        from b4tui.supervisor.bridge import describe_app

        # The server runs without our reading of its app; the route can still be typed.
        with suppress(B4Error):
            self._set_description(await describe_app(app, self._target.env_file))

    async def _client_for(self, address: Address) -> AgentClient:
        async with self._opening:
            if address.url not in self._clients:
                self._clients[address.url] = await asyncio.to_thread(_make_client, address)
        return self._clients[address.url]

    def _set_status(self, status: RuntimeStatus) -> None:
        if status != self.status:
            self.status = status
            self._announce()

    def _set_description(self, description: AppDescription) -> None:
        self.description = description
        self._announce()

    def _announce(self) -> None:
        self._next_change.set()
        self._next_change = asyncio.Event()
        self.changed.emit()


def _make_client(address: Address) -> AgentClient:
    from b4tui.client.client import AgentClient

    return AgentClient(address)
