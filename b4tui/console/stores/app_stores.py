"""Keeping the reading of an app current, and a bridge open to its custom stores."""

from __future__ import annotations

import os
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from b4tui.console.stores.summary_cache import Kept, Stamp, environment_digest
from b4tui.core.app.description import AppDescription, StoreName
from b4tui.core.app.folder import App
from b4tui.core.app.summary import AppSummary
from b4tui.core.env.env_file import secrets_in
from b4tui.core.errors import AppError, StoreError
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

if TYPE_CHECKING:
    from b4tui.console.stores.bridge_client import BridgeClient

# A config that fails may be waiting for a package or a database, which no stamp shows.
RETRY_S = 30.0


@dataclass(frozen=True)
class CustomStore:
    """A store that the config names, under B4's method names and JSON shapes in either language."""

    name: StoreName
    _stores: Stores

    def has(self, method: str) -> bool:
        return method in self._stores.reading().stores.get(self.name, ())

    def call(self, method: str, *arguments: Any) -> Any:
        """Raises `StoreError`. A call that fails is not repeated, since it may have written."""
        if not self.has(method):
            raise StoreError(f"The app's {self.name} store has no method {method}. Add one.")
        return self._stores.link().call(self.name, method, arguments)

    def close(self) -> None:
        """End the process, which all the custom stores share. The next call starts another."""
        self._stores.release()


@dataclass(frozen=True)
class _Failure:
    error: AppError
    stamp: Stamp
    retry_at: float


class Stores:
    """Every call but `adopt` may block, and any thread may make it."""

    def __init__(
        self, app: App, secrets: Secrets | None = None, env_file: Path | None = None
    ) -> None:
        self.app = app
        self._secrets = secrets or Secrets()
        self._env_option = str(env_file) if env_file else None
        self._lock = threading.RLock()
        self._kept: Kept | None = None
        self._description: AppDescription | None = None
        self._failure: _Failure | None = None
        self._link: BridgeClient | None = None
        self._linked: Kept | None = None
        self._opening: BridgeClient | None = None
        self._trusted = False
        self._closed = False
        self._offered: list[AppDescription] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reading(self) -> AppSummary:
        """Of the app as it is now, or else with a `notice`."""
        with self._lock:
            try:
                return self._current().reading
            except AppError as error:
                used = "its last good reading is" if self._kept else "the files in .b4/ are"
                notice = f"The config cannot be evaluated, so {used} in use. {error}"
                return replace(self._kept.reading if self._kept else AppSummary(), notice=notice)

    def describe(self) -> AppDescription:
        """All that is known of the app as it is now, with any `fault`. Raises `AppError`."""
        with self._lock:
            self._current()
            return self._description or self._evaluate()

    def custom(self, name: StoreName) -> CustomStore | None:
        """With one, the file in `.b4/` is stale and must not be shown."""
        return CustomStore(name, self) if name in self.reading().stores else None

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

    def link(self) -> BridgeClient:
        """A bridge to the app as it is now or, if that cannot be evaluated, as it last was."""
        with self._lock:
            try:
                if self._current() is not self._linked or not (self._link and self._link.running):
                    self._evaluate()
            except AppError as error:
                if not (self._link and self._link.running):
                    raise StoreError(
                        f"The app's stores are out of reach until its config is fixed. {error}"
                    ) from error
            if self._link is None:
                raise StoreError("The config no longer names this store. Try again.")
            return self._link

    def release(self) -> None:
        with self._lock:
            link, self._link = self._link, None
        if link is not None:
            link.close(patient=True)

    def close(self) -> None:
        """End the bridge for good, and with it any call in progress."""
        self._closed = True
        for link in (self._opening, self._link):
            if link is not None:
                link.close()
        with self._lock:
            self._take_offers()

    def _current(self) -> Kept:
        self._take_offers()
        if self._kept and self._kept.stamp.files_unchanged() and self._trusted:
            return self._kept
        if saved := Kept.load(self.app):
            self._secrets.add(secrets_in(self.app, Path(saved.env_file)))
        if saved and self._holds(saved):
            self._kept, self._description, self._trusted = saved, None, True
            return saved
        if self._kept is None and saved:
            self._kept, self._trusted = saved, False
        failure = self._failure
        if failure and time.monotonic() < failure.retry_at and failure.stamp.files_unchanged():
            raise failure.error.with_traceback(None)
        self._evaluate()
        assert self._kept
        return self._kept

    def _holds(self, saved: Kept) -> bool:
        """The running console's reading holds for all who share its runtime, whatever their env."""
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
            self._keep(self._offered.pop(0), self._env_option)

    def _evaluate(self) -> AppDescription:
        from b4tui.console.stores.bridge_client import BridgeClient, ClosedError

        posting = OwnershipLock(self.app).read()
        option = self._env_option or (posting and posting.env_option) or None
        began_ns = time.time_ns()
        link = self._opening = BridgeClient(
            self.app, Path(option) if option else None, self._secrets
        )
        spent: BridgeClient | None = link
        try:
            if self._closed:
                raise ClosedError
            description = link.open()
        except AppError as error:
            sources = [*(self._kept.stamp.files if self._kept else ()), *_suspects(self.app, error)]
            stamp = Stamp.take(self.app, sources, began_ns)
            self._failure = _Failure(error, stamp, time.monotonic() + RETRY_S)
            raise
        else:
            self._linked = self._keep(description, option)
            if description.stores.keys() - {"checkpoints"}:
                spent, self._link = self._link, link
            return description
        finally:
            if spent is not None:
                spent.close(patient=True)

    def _keep(self, description: AppDescription, env_option: str | None) -> Kept:
        reading = AppSummary.of(description)
        sources = [*description.sources, str(description.env_file)]
        if description.fault:
            error = description.fault.error()
            sources += _suspects(self.app, error)
            reading = self._despite(error, reading)
        stamp = Stamp.take(self.app, sources, description.read_at_ns)
        self._kept = Kept(reading, stamp, env_option, str(description.env_file), os.getpid())
        self._description, self._failure, self._trusted = description, None, True
        self._kept.save(self.app)
        return self._kept

    def _despite(self, error: AppError, reading: AppSummary) -> AppSummary:
        """The stores are known even so, and to take them for the files could lose data."""
        last = self._kept or Kept.load(self.app)
        notice = f"The app does not load. {error}"
        if last is None:
            return replace(reading, notice=notice)
        if self.app.kind == "python" and error.file == self.app.config_file.name:
            return replace(last.reading, stores=reading.stores, notice=notice)
        return replace(reading, routes=last.reading.routes, notice=notice)


def _suspects(app: App, error: AppError) -> list[str]:
    """The files whose change may mend a fault, besides those that were read."""
    names = (error.file, ".env", "node_modules", ".venv")
    return [str(app.root / name) for name in names if name]
