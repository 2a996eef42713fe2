"""An app's current summary, and the one place that chooses between its files and its stores."""

from __future__ import annotations

import os
import threading
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from b4tui.console.stores.custom_store import CustomStore
from b4tui.console.stores.summary_cache import CachedSummary, Stamp, environment_digest
from b4tui.core.app.description import AppDescription, StoreName
from b4tui.core.app.folder import App
from b4tui.core.app.summary import AppSummary
from b4tui.core.env.env_file import secrets_in
from b4tui.core.errors import AppError, StoreError
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

if TYPE_CHECKING:
    from b4tui.console.stores.bridge_client import BridgeClient
    from b4tui.console.stores.stored_grants import StoredGrants
    from b4tui.console.stores.stored_rules import StoredRules
    from b4tui.console.stores.stored_threads import StoredThreads

# A config that fails may be waiting for a package or a database, which no stamp shows.
RETRY_S = 30.0


@dataclass(frozen=True)
class _Failure:
    error: AppError
    stamp: Stamp
    retry_at: float


class Stores:
    """An app's stores. Every call but `adopt` may block, and any thread may make it.

    A reload can change which store the config names, so ask again for each piece of work.
    Each store's module is imported on first use, so that a command pays only for its own.
    """

    def __init__(
        self, app: App, secrets: Secrets | None = None, env_file: Path | None = None
    ) -> None:
        self.app = app
        self.reloading = False
        """Whether a supervisor is reading the app now, and will hand it to `adopt`."""
        self._secrets = secrets or Secrets()
        self._env_option = str(env_file) if env_file else None
        self._lock = threading.RLock()
        self._cached: CachedSummary | None = None
        self._description: AppDescription | None = None
        self._failure: _Failure | None = None
        self._bridge: BridgeClient | None = None
        self._bridged: CachedSummary | None = None
        self._opening: BridgeClient | None = None
        self._trusted = False
        self._closed = False
        self._offered: list[AppDescription] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def summary(self) -> AppSummary:
        """The app's summary. If the config fails, it is the last good one, with a `notice`."""
        with self._lock:
            try:
                return self._current().summary
            except AppError as error:
                used = "its last good reading is" if self._cached else "the files in .b4/ are"
                notice = f"The config cannot be evaluated, so {used} in use. {error}"
                return replace(
                    self._cached.summary if self._cached else AppSummary(), notice=notice
                )

    def describe(self) -> AppDescription:
        """All that is known of the app as it is now, with any `fault`. Raises `AppError`."""
        with self._lock:
            self._current()
            return self._description or self._evaluate()

    def threads(self) -> StoredThreads:
        from b4tui.console.stores.stored_threads import CustomThreads, FileThreads

        in_file = self.custom("checkpoints") is None
        if store := self.custom("threads"):
            return CustomThreads(self.app, in_file, store)
        return FileThreads(self.app, in_file)

    def grants(self) -> StoredGrants:
        from b4tui.console.stores.stored_grants import CustomGrants
        from b4tui.core.approvals.grants import SqliteGrantStore

        store = self.custom("grants")
        return CustomGrants(store, self.threads()) if store else SqliteGrantStore(self.app)

    def rules(self) -> StoredRules:
        from b4tui.console.stores.stored_rules import CustomRules, EditableRules, FileRules

        summary, store = self.summary(), self.custom("permissions")
        if store is None:
            return FileRules(self.app, summary)
        kind = EditableRules if all(map(store.has, EditableRules.METHODS)) else CustomRules
        return kind(self.app, summary, store)

    def custom(self, name: StoreName) -> CustomStore | None:
        """The config's own store, if any. Its file in `.b4/` is then stale, and is not shown."""
        if name not in self.summary().stores:
            return None
        return CustomStore(name, partial(self._has, name), self._open_bridge, self._release)

    def embed(self, text: str, *, query: bool = False) -> tuple[list[float], str] | None:
        """A vector for the text and the id of its embedder, if the config has one."""
        embedder = self.custom("embedder")
        if embedder is None:
            return None
        if query and embedder.has("embedQuery"):
            return embedder.call("embedQuery", text), embedder.call("id")
        return embedder.call("embed", [text])[0], embedder.call("id")

    def adopt(self, description: AppDescription) -> None:
        """Take the description of the runtime that serves, which saves evaluating the app."""
        self._offered.append(description)

    def close(self) -> None:
        """End the bridge for good, and with it any call in progress."""
        self._closed = True
        for bridge in (self._opening, self._bridge):
            if bridge is not None:
                bridge.close()
        with self._lock:
            self._take_offers()

    def _has(self, name: StoreName, method: str) -> bool:
        return method in self.summary().stores.get(name, ())

    def _open_bridge(self) -> BridgeClient:
        """A bridge to the app as it is now or, if that cannot be evaluated, as it last was."""
        with self._lock:
            try:
                if self._current() is not self._bridged or not (
                    self._bridge and self._bridge.running
                ):
                    self._evaluate()
            except AppError as error:
                if not (self._bridge and self._bridge.running):
                    raise StoreError(
                        f"The app's stores are out of reach until its config is fixed. {error}"
                    ) from error
            if self._bridge is None:
                raise StoreError("The config no longer names this store. Try again.")
            return self._bridge

    def _release(self) -> None:
        with self._lock:
            bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close(patient=True)

    def _current(self) -> CachedSummary:
        self._take_offers()
        # Evaluating the app beside a reload would only slow that down.
        if (
            self._cached
            and self._trusted
            and (self.reloading or self._cached.stamp.files_unchanged())
        ):
            return self._cached
        if saved := CachedSummary.load(self.app):
            self._secrets.add(secrets_in(self.app, Path(saved.env_file)))
        if saved and self._holds(saved):
            self._cached, self._description, self._trusted = saved, None, True
            return saved
        if self._cached is None and saved:
            self._cached, self._trusted = saved, False
        failure = self._failure
        if failure and time.monotonic() < failure.retry_at and failure.stamp.files_unchanged():
            raise failure.error.with_traceback(None)
        self._evaluate()
        assert self._cached
        return self._cached

    def _holds(self, saved: CachedSummary) -> bool:
        """Whether the cache is current. A console's holds for all who share its runtime."""
        posting = OwnershipLock(self.app).read()
        if posting and posting.pid == saved.pid and self._env_option in (None, saved.env_option):
            return saved.stamp.files_unchanged()
        same = (saved.env_option, saved.stamp.environment) == (
            self._env_option,
            environment_digest(),
        )
        return same and saved.stamp.files_unchanged()

    def _take_offers(self) -> None:
        while self._offered:
            self._cache(self._offered.pop(0), self._env_option)

    def _evaluate(self) -> AppDescription:
        from b4tui.console.stores.bridge_client import BridgeClient, ClosedError

        posting = OwnershipLock(self.app).read()
        option = self._env_option or (posting and posting.env_option) or None
        began_ns = time.time_ns()
        bridge = self._opening = BridgeClient(
            self.app, Path(option) if option else None, self._secrets
        )
        spent: BridgeClient | None = bridge
        try:
            if self._closed:
                raise ClosedError
            description = bridge.open()
        except AppError as error:
            sources = [
                *(self._cached.stamp.files if self._cached else ()),
                *_suspects(self.app, error),
            ]
            stamp = Stamp.take(self.app, sources, began_ns)
            self._failure = _Failure(error, stamp, time.monotonic() + RETRY_S)
            raise
        else:
            self._bridged = self._cache(description, option)
            if description.stores.keys() - {"checkpoints"}:
                spent, self._bridge = self._bridge, bridge
            return description
        finally:
            if spent is not None:
                spent.close(patient=True)

    def _cache(self, description: AppDescription, env_option: str | None) -> CachedSummary:
        summary = AppSummary.of(description)
        sources = [*description.sources, str(description.env_file)]
        if description.broken_routes:
            summary = self._with_last_memories(summary)
        elif description.fault:
            error = description.fault.error()
            sources += _suspects(self.app, error)
            summary = self._despite(error, summary)
        stamp = Stamp.take(self.app, sources, description.read_at_ns)
        self._cached = CachedSummary(
            summary, stamp, env_option, str(description.env_file), os.getpid()
        )
        self._description, self._failure, self._trusted = description, None, True
        self._cached.save(self.app)
        return self._cached

    def _with_last_memories(self, summary: AppSummary) -> AppSummary:
        """Give each broken route the memory definitions that it had, which reviews depend on."""
        last = self._cached or CachedSummary.load(self.app)
        known = {route.id: route for route in (last.summary.routes if last else ())}
        routes = tuple(
            replace(known[route.id], fault=route.fault)
            if route.fault and route.id in known
            else route
            for route in summary.routes
        )
        notice = next((route.refusal for route in routes if route.has_unread_memory()), "")
        return replace(summary, routes=routes, notice=notice)

    def _despite(self, error: AppError, summary: AppSummary) -> AppSummary:
        """The summary of an app that fails to load. Using files for its stores could lose data."""
        last = self._cached or CachedSummary.load(self.app)
        notice = f"The app does not load. {error}"
        if last is None:
            return replace(summary, notice=notice)
        if not self.app.traits.run_by_b4 and error.file == self.app.config_file.name:
            return replace(last.summary, stores=summary.stores, notice=notice)
        return replace(summary, routes=last.summary.routes, notice=notice)


def _suspects(app: App, error: AppError) -> list[str]:
    """The files whose change may mend a fault, besides those that were read."""
    names = (error.file, ".env", "node_modules", ".venv")
    return [str(app.root / name) for name in names if name]
