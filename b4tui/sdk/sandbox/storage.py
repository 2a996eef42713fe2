"""The folders of one scope's sandboxes on the host. Every method blocks.

    threads/HASH/      a thread's workspace
    runtimes/ID/       what one provider is using: drafts, and each live sandbox's own files

A workspace is built and removed in `runtimes/ID`, and enters or leaves `threads` by one rename,
so no kill leaves half of one. A provider holds a lock on its folder, which marks it as alive.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from b4tui.core.errors import B4Error
from b4tui.sdk.sandbox.host_files import HostFiles, Owner, remove_tree
from b4tui.sdk.sandbox.provider import Seed


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class SandboxStorage:
    def __init__(self, scope: str, base: str | Path | None) -> None:
        self._scope = scope
        self._given_base = base
        self._own: Path | None = None
        self._claiming = threading.Lock()

    @cached_property
    def base(self) -> Path:
        """The folder that holds every scope's."""
        from platformdirs import user_data_path

        base = self._given_base or user_data_path("b4tui") / "sandboxes"
        return Path(base).expanduser().resolve()

    @cached_property
    def folder(self) -> Path:
        readable = re.sub(r"[^A-Za-z0-9]+", "-", self._scope)[:40]
        return self.base / f"{readable}-{short_hash(self._scope)[:12]}"

    def workspace(self, thread_id: str) -> Path:
        return self.folder / "threads" / short_hash(thread_id)

    def files(self, thread_id: str) -> HostFiles | None:
        workspace = self.workspace(thread_id)
        return HostFiles(workspace, self.draft_path) if workspace.is_dir() else None

    def prepare(self, thread_id: str, seed: Seed, owner: Owner) -> HostFiles:
        """The thread's files, made from `seed` if it has none, and owned by `owner`."""
        workspace = self.workspace(thread_id)
        if not workspace.is_dir():
            self._publish(workspace, owner, lambda draft: draft.add(seed))
        files = HostFiles(workspace, self.draft_path)
        if os.geteuid() == 0 and _owner(workspace) != owner:
            files.hand_to(owner)
        return files

    def copy(self, thread_id: str, new_thread_id: str) -> None:
        if (files := self.files(thread_id)) is None:
            raise B4Error(f"The thread {thread_id} has no sandbox files to copy.")
        try:
            is_new = self._publish(self.workspace(new_thread_id), None, files.copy_to)
        except OSError as error:
            raise B4Error(f"Cannot copy {error.filename}: {error.strerror}.") from error
        if not is_new:
            raise B4Error(f"The thread {new_thread_id} already has sandbox files.")

    def remove(self, thread_id: str) -> None:
        workspace = self.workspace(thread_id)
        with suppress(FileNotFoundError):
            workspace.chmod(0o700)  # A folder cannot be moved without the right to write to it.
            remove_tree(str(workspace.rename(self.draft_path())))

    def own_folder(self) -> Path:
        """This provider's folder under `runtimes`, which is locked for as long as it lives."""
        with self._claiming:
            # Until it is locked, a new folder looks like a stray, and may be cleared.
            while self._own is None or not self._own.is_dir():
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                (self.folder / "threads").mkdir(exist_ok=True)
                self._own = self.folder / "runtimes" / os.urandom(8).hex()
                self._own.mkdir(parents=True)
                with suppress(FileNotFoundError):
                    descriptor = os.open(self._own, os.O_RDONLY)
                    weakref.finalize(self, os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
            return self._own

    def draft_path(self) -> Path:
        return self.own_folder() / os.urandom(8).hex()

    def clear_strays(self) -> set[str]:
        """Remove the folders of providers that have died, and return the ids of the others."""
        living = set()
        for folder in (self.folder / "runtimes").glob("*"):
            try:
                with suppress(FileNotFoundError), _locked(folder, fcntl.LOCK_NB):
                    remove_tree(str(folder))
            except BlockingIOError:
                living.add(folder.name)
        return living

    def _publish(
        self, workspace: Path, owner: Owner | None, fill: Callable[[HostFiles], None]
    ) -> bool:
        """Make a workspace. False if another process was first."""
        draft = self.draft_path()
        draft.mkdir(0o755)
        try:
            if owner is not None and os.geteuid() == 0:
                os.chown(draft, *owner)
            fill(HostFiles(draft, self.draft_path))
            with _locked(workspace.parent):  # A rename would replace an empty workspace.
                if is_new := not workspace.exists():
                    draft.rename(workspace)
            return is_new
        finally:
            with suppress(FileNotFoundError):
                remove_tree(str(draft))


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def _owner(path: Path) -> Owner:
    status = path.stat()
    return status.st_uid, status.st_gid
