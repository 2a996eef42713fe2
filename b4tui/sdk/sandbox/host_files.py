"""A sandbox's files in a folder of the host, reached so that no link leads out of it.

Commands may change the folder during any call. So each name is opened from its parent's
descriptor and never followed, and a link's target is only ever read as a path of the sandbox.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from b4tui.core.storage.files import folder_below, require_regular
from b4tui.sdk.backends.boundary.reach import MAX_LINKS
from b4tui.sdk.sandbox.provider import WORKSPACE, FileEntry, Seed, SeedFile

MAX_DEPTH = 200

Owner = tuple[int, int]
"""A uid and a gid of the host."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_KINDS: dict[int, Literal["file", "folder", "link"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
}


class HostFiles:
    """`SandboxFiles` for a folder that a sandbox mounts as its workspace.

    `draft_path` gives an unused path on the same disk that no command can reach.
    """

    def __init__(self, folder: Path, draft_path: Callable[[], Path]) -> None:
        self._root = folder
        self._draft_path = draft_path

    def real_path(self, path: Path) -> Path:
        place, names, links = Path("/"), list(reversed((WORKSPACE / path).parts)), 0
        while names:
            place = Path(os.path.normpath(place / names.pop()))
            target = None
            with suppress(OSError):
                target = self.stat(place).target
            if target is not None:
                names += reversed(Path(target).parts)
                place, links = place.parent, links + 1
            if links > MAX_LINKS:
                raise OSError(errno.ELOOP, "It leads through a loop of symbolic links", str(path))
        return place

    def read_file(self, path: Path, max_bytes: int) -> bytes:
        with self._parent(path) as (folder, name), _open_regular(name, folder) as stream:
            return stream.read(max_bytes)

    def write_file(self, path: Path, content: bytes) -> None:
        draft = self._draft_path()
        with self._parent(path, create=True) as (folder, name):
            mode = 0o644
            with suppress(FileNotFoundError):
                require_regular(status := os.lstat(name, dir_fd=folder))
                mode = _mode(status)
            if not mode & stat.S_IWUSR:
                raise OSError(errno.EACCES, "It is read-only")
            try:
                with self._create(str(draft), mode) as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream)
                os.replace(draft, name, dst_dir_fd=folder)
            finally:
                draft.unlink(missing_ok=True)

    def list_dir(self, path: Path) -> Iterable[str]:
        with self._parent(path) as (folder, name), _opened(name, folder) as listed:
            return _names(listed)

    def stat(self, path: Path) -> FileEntry:
        with self._parent(path) as (folder, name):
            return _describe(path, name, folder)

    def walk(self, path: Path, skip: Iterable[Path] = ()) -> Iterator[FileEntry]:
        with self._parent(path) as (folder, name), _opened(name, folder) as top:
            yield from (entry for entry, _ in _walk(path, top, frozenset(skip)))

    def remove(self, path: Path) -> None:
        with self._parent(path) as (folder, name):
            if path == WORKSPACE:
                raise OSError(errno.EBUSY, "The workspace itself cannot be removed")
            remove_tree(name, folder)

    # The methods below are for `SandboxStorage`. Only `copy_to` is safe while commands run.

    def add(self, seed: Seed) -> None:
        for entry in seed:
            with self._parent(WORKSPACE / entry.path, create=True) as (folder, name):
                if isinstance(entry, SeedFile):
                    with self._create(name, 0o755 if entry.executable else 0o644, folder) as stream:
                        stream.write(entry.content)
                else:
                    os.symlink(entry.target, name, dir_fd=folder)
                    self._give_to_owner(name, folder)

    def copy_to(self, copy: HostFiles) -> None:
        """Copy files, folders and links, with their modes. Pipes and sockets hold no data."""
        room = shutil.disk_usage(self._root).free
        with _opened(str(self._root)) as top:
            for entry, source in _walk(WORKSPACE, top, (), strict=True):
                with copy._parent(entry.path) as (folder, name):
                    if entry.kind == "folder":
                        os.mkdir(name, _mode(os.lstat(name, dir_fd=source)) | 0o700, dir_fd=folder)
                    elif entry.target is not None:
                        os.symlink(entry.target, name, dir_fd=folder)
                    elif entry.kind == "file":
                        # A sparse file can claim any size, and would fill the disk.
                        if (room := room - entry.size) < 0:
                            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                        copy._copy_file(name, source, folder)

    def hand_to(self, owner: Owner) -> None:
        """Give every file to another user. The top goes last, so a kill leaves the work to do."""
        with _opened(str(self._root)) as top:
            for entry, folder in _walk(WORKSPACE, top, ()):
                os.chown(entry.path.name, *owner, dir_fd=folder, follow_symlinks=False)
            os.chown(top, *owner)

    @contextmanager
    def _parent(self, path: Path, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The folder that holds a path, and its name there. An OSError inside names the path."""
        if not path.is_relative_to(WORKSPACE) or ".." in path.parts:
            raise OSError(errno.EACCES, f"In a sandbox, only {WORKSPACE} is in reach", str(path))
        *above, last = path.relative_to(WORKSPACE).parts or (".",)
        make = self._make_folder if create else None
        with folder_below(self._root, above, os.O_RDONLY, shown_as=path, make=make) as folder:
            yield folder, last

    def _make_folder(self, name: str, folder: int) -> None:
        os.mkdir(name, 0o755, dir_fd=folder)
        self._give_to_owner(name, folder)

    def _copy_file(self, name: str, source: int, folder: int) -> None:
        with _open_regular(name, source) as original:
            status = os.fstat(original.fileno())
            with self._create(name, _mode(status), folder) as stream:
                shutil.copyfileobj(original, stream)
        os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=folder)

    @contextmanager
    def _create(self, name: str, mode: int, folder: int | None = None) -> Iterator[BinaryIO]:
        with os.fdopen(os.open(name, _NEW_FILE, 0o600, dir_fd=folder), "wb") as stream:
            os.fchmod(stream.fileno(), mode)
            self._give_to_owner(name, folder)
            yield stream

    def _give_to_owner(self, name: str, folder: int | None) -> None:
        """Give what root has made to the workspace's owner, so that commands can change it."""
        if os.geteuid() == 0:
            top = self._root.stat()
            os.chown(name, top.st_uid, top.st_gid, dir_fd=folder, follow_symlinks=False)


def remove_tree(name: str, parent: int | None = None) -> None:
    """Remove a name with all below it. Unlike `shutil.rmtree`, at any depth and with any modes."""
    if not _unlink_or_unlock(name, parent):
        return
    with _opened(name, parent) as top:
        while names := _names(top):
            for child in (each for each in names if _unlink_or_unlock(each, top)):
                with _opened(child, top) as folder:
                    for inner in _names(folder):
                        if _unlink_or_unlock(inner, folder):  # Moved up, for the next pass.
                            os.rename(inner, os.urandom(8).hex(), src_dir_fd=folder, dst_dir_fd=top)
                os.rmdir(child, dir_fd=top)
    os.rmdir(name, dir_fd=parent)


def _unlink_or_unlock(name: str, folder: int | None) -> bool:
    """Unlink a name, unless it is a folder. Then give its owner every right, and return True."""
    mode = os.lstat(name, dir_fd=folder).st_mode
    if not stat.S_ISDIR(mode):
        os.unlink(name, dir_fd=folder)
    elif mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=folder, follow_symlinks=False)
    return stat.S_ISDIR(mode)


def _walk(
    path: Path, folder: int, skip: Collection[Path], *, strict: bool = False
) -> Iterator[tuple[FileEntry, int]]:
    """Each entry with its folder. Unless `strict`, what vanishes or is locked is passed over."""
    if len(path.parts) > MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"Its folders are nested over {MAX_DEPTH} deep")
    passed_over = () if strict else (FileNotFoundError, NotADirectoryError, PermissionError)
    for name in sorted(_names(folder)):
        if path / name not in skip:
            with suppress(*passed_over):
                entry = _describe(path / name, name, folder)
                yield entry, folder
                if entry.kind == "folder":
                    with _opened(name, folder) as inner:
                        yield from _walk(entry.path, inner, skip, strict=strict)


def _describe(path: Path, name: str, folder: int) -> FileEntry:
    status = os.lstat(name, dir_fd=folder)
    kind = _KINDS.get(stat.S_IFMT(status.st_mode))
    executable = kind == "file" and bool(status.st_mode & stat.S_IXUSR)
    target = os.readlink(name, dir_fd=folder) if kind == "link" else None
    return FileEntry(path, kind or "other", status.st_size, executable, status.st_mtime_ns, target)


def _open_regular(name: str, folder: int) -> BinaryIO:
    # Checked before, since opening a device can act on it, and after, since it may be swapped.
    require_regular(os.lstat(name, dir_fd=folder))
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        require_regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return os.fdopen(descriptor, "rb")


def _mode(status: os.stat_result) -> int:
    """The permissions, less set-user-ID and its kin, which the host never writes for a sandbox."""
    return status.st_mode & 0o777


def _names(folder: int) -> list[str]:
    return os.listdir(folder)


@contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)
