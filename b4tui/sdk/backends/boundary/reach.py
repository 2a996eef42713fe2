"""What a confined command may reach, and the folders of the system and its toolchains."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.permissions.path_comparison import real_path

# As in the kernel, a path that takes more links than this leads nowhere.
MAX_LINKS = 40

_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/etc", "/etc/resolv.conf"),
    *("/nix/store", "/gnu/store", "/snap", "/sys/devices/system/cpu", "/sys/fs/cgroup"),
    # Programs read /proc/self. Landlock closes other processes' memory, variables and files.
    *("/proc", "/sys/kernel/mm/transparent_hugepage"),
)
_MACOS_SYSTEM = (
    *("/bin", "/sbin", "/usr", "/etc", "/System/Library", "/System/Cryptexes", "/var/select"),
    *("/System/Volumes/Preboot/Cryptexes", "/var/db/timezone", "/var/db/dyld", "/nix/store"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    "/Applications/Xcode.app",
)
# Only root can read these, and it is not to read them through a command.
_SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"),
    *("/etc/ssh", "/etc/ssl/private"),
)
# Links and launchers on PATH lead here. These hold programs and no credentials.
_HOME_TOOLCHAINS = (
    *(".pyenv/versions", ".nvm/versions", ".rustup", ".local/pipx/venvs"),
    *(".local/share/pipx/venvs", ".local/share/uv/python", ".local/share/uv/tools"),
)
# One of these beside `bin` marks a prefix that holds a toolchain and nothing else.
_TOOLCHAIN_MARKS = ("pyvenv.cfg", "conda-meta", "include/node", "Cellar", "pkg/tool", "jmods")
# Of any other prefix, such as ~/.local or ~/.cargo, the rest may hold credentials.
_BESIDE_BIN = ("lib", "lib64", "libexec", "include")


@dataclass(frozen=True)
class Boundary:
    """What a command may reach. Paths are real, and each covers all that lies below it."""

    read: tuple[Path, ...]
    write: tuple[Path, ...]
    """What it can change, and also read."""
    private: Path
    """The command's HOME and TMPDIR, and the one place where it can reach a Unix socket."""
    network: bool = False
    closed_ports: tuple[int, ...] = ()
    needed_ports: range = range(65536)
    """The ports that must stay open. The probe needs few, which saves Landlock time."""
    hidden: tuple[Path, ...] = ()
    """What the engine must not open with a grant of its own, such as that of shared memory."""

    @property
    def writable(self) -> tuple[Path, ...]:
        return (*self.write, self.private)


def program_folders(write: Collection[Path]) -> list[Path]:
    """The folders on PATH whose contents a command that can change `write` did not choose."""
    folders = map(Path, dict.fromkeys(os.get_exec_path()))
    return [f for f in folders if f.is_absolute() and not passes_through(f / "program", write)]


def standard_reads(write: Collection[Path], hidden: Collection[Path] = ()) -> list[Path]:
    """The system and the toolchains, less the home folder and `hidden`, wherever those lie."""
    home = Path.home()
    hidden = [real_path(path) for path in (home, *hidden)]
    secrets = [real_path(Path(name)) for name in _SYSTEM_SECRETS if os.geteuid() == 0]
    found: list[Path] = []
    for name in _MACOS_SYSTEM if sys.platform == "darwin" else _SYSTEM:
        found += _without(real_path(Path(name)), [*hidden, *secrets])
    toolchains = [home / name for name in _HOME_TOOLCHAINS]
    for folder in (*program_folders(write), Path(sys.executable).parent):
        toolchains += _toolchain(folder, hidden)
    for path in dict.fromkeys(toolchains):
        if os.access(path, os.F_OK) and not passes_through(path, write):
            real = real_path(path)
            if not any(each.is_relative_to(real) for each in hidden):
                found.append(real)
    return outermost(path for path in found if os.access(path, os.F_OK))


def passes_through(path: Path, folders: Collection[Path]) -> bool:
    """Whether a name on the way to `path` lies in one of `folders`, and so can become a link."""
    place, names, links = Path("/"), list(reversed(path.parts)), 0
    while names and links <= MAX_LINKS:
        name = names.pop()
        if name != ".." and any(place.is_relative_to(folder) for folder in folders):
            return True
        place = Path(os.path.normpath(place / name))
        with suppress(OSError):
            names += reversed(place.readlink().parts)
            place, links = place.parent, links + 1
    return links > MAX_LINKS


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The paths in their order, less those that lie in another."""
    by_parts = {path.parts: path for path in paths}
    return [
        path
        for parts, path in by_parts.items()
        if not any(parts[:depth] in by_parts for depth in range(len(parts)))
    ]


def _without(folder: Path, holes: Collection[Path]) -> Iterator[Path]:
    """A folder less its holes, entry by entry, since Landlock can only grant."""
    inside = [hole for hole in holes if hole.is_relative_to(folder)]
    if not inside:
        yield folder
    elif folder not in inside:
        on_the_way = {hole.relative_to(folder).parts[0] for hole in inside}
        with suppress(OSError), os.scandir(folder) as entries:
            for name in sorted(entry.name for entry in entries if not entry.is_symlink()):
                yield from _without(folder / name, inside if name in on_the_way else ())


def _toolchain(folder: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """A folder of programs, and what those programs load."""
    yield folder
    prefix = folder.parent
    if real_path(prefix) in hidden:
        return
    if folder.name == "shims" or any(os.access(prefix / m, os.F_OK) for m in _TOOLCHAIN_MARKS):
        yield prefix
    elif folder.name == "bin":
        yield from (prefix / name for name in _BESIDE_BIN)
    # A virtual environment's Python is a link into the installation that it was made from.
    base = real_path(folder / "python").parent
    if base.name == "bin" and os.access(prefix / "pyvenv.cfg", os.F_OK):
        yield from (base, *(base.parent / name for name in _BESIDE_BIN))
