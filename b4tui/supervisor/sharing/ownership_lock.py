"""One runtime for an app: the lock that makes a process its owner, and the state it publishes.

A second lock is shared by those who use the runtime without owning it. Whoever is about to end
the runtime takes that one alone, so that nobody can begin to use it meanwhile.

Every method blocks, unless it says otherwise. The kernel releases the locks, so a file left behind
never holds one.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.storage.files import replace_file
from b4tui.supervisor.reporting.status import Phase


@dataclass(frozen=True)
class PublishedState:
    """The state of the owner's runtime. It holds no config, which may embed secrets."""

    pid: int
    phase: Phase
    url: str | None
    detail: str
    reload_waiting: bool
    port: int | None
    # When the process that serves began. A run from before then is over, whatever its row says.
    started_at: str
    # How many times the app has loaded, and what the owner's options and environment decided.
    loads: int
    env_option: str | None
    env_file: str | None
    permissions_mode: str | None
    mode_source: str | None
    # False if the runtime ends as soon as it has no user.
    lasting: bool = True
    # The process that keeps the runtime, now that its owner has quit.
    keeper: int | None = None
    debug_port: int | None = None


class OwnershipLock:
    """An app's two locks, and `runtime.json`."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._state_file = app.console_dir / "runtime.json"
        # The owner watches this file as it does the app's code.
        self.reload_file = app.console_dir / "reload" / "request"
        self.lock: int | None = None
        self._users: int | None = None
        self._handed_on = False

    def acquire(self) -> bool:
        self._app.make_state_dirs()
        path = self._app.console_dir / "runtime.lock"
        lock = None
        try:
            self.open_users_lock()
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._state_file.unlink(missing_ok=True)
            self.reload_file.parent.mkdir(exist_ok=True)
        except BlockingIOError:
            return False
        except OSError as error:
            raise StoreError(
                f"Cannot lock {path}: {error.strerror}. Check the folder's permissions."
            ) from error
        else:
            self.lock, lock = lock, None
            return True
        finally:
            if lock is not None:
                os.close(lock)

    def release(self) -> None:
        if self.lock is not None and not self._handed_on:
            self.withdraw()
        for descriptor in (self.lock, self._users):
            if descriptor is not None:
                os.close(descriptor)
        self.lock = self._users = None

    def withdraw(self) -> None:
        with suppress(OSError):
            self._state_file.unlink()

    def hand_on(self, state: PublishedState) -> None:
        """Publish a last state for the keeper, which `release` leaves in place."""
        self.publish(state)
        self._handed_on = True

    def open_users_lock(self) -> None:
        if self._users is None:
            path = self._app.console_dir / "users.lock"
            self._users = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def set_in_use(self, in_use: bool) -> bool:
        """Count as a user, or cease to. False if the runtime is being ended. Never blocks."""
        return self._lock_users(fcntl.LOCK_SH if in_use else fcntl.LOCK_UN)

    def shut_out_users(self) -> bool:
        """Keep new users out until `release`. False if there is one already. Never blocks."""
        return self._lock_users(fcntl.LOCK_EX)

    def has_users(self) -> bool:
        """Whether another process uses the runtime. Only the owner may ask. Never blocks."""
        free = self.shut_out_users()
        self.set_in_use(False)
        return not free

    def _lock_users(self, operation: int) -> bool:
        try:
            if self._users is not None:
                fcntl.flock(self._users, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def publish(self, state: PublishedState) -> None:
        replace_file(self._state_file, json.dumps(asdict(state)).encode())

    def read(self) -> PublishedState | None:
        """The state that the owner last published, unless it has died since."""
        try:
            state = PublishedState(**json.loads(self._state_file.read_bytes()))
            with suppress(PermissionError):
                os.kill(state.keeper or state.pid, 0)
        except (OSError, ValueError, TypeError):
            return None
        return state

    def request_reload(self) -> None:
        self.reload_file.write_text(str(time.time_ns()))
