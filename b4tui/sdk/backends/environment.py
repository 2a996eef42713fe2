"""What a command inherits: a few harmless variables and, when confined, a private home."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from b4tui.core.errors import B4Error
from b4tui.sdk.backends.boundary.reach import passes_through, program_folders

HARMLESS_VARIABLES = (
    *("PATH", "HOME", "TMPDIR", "USER", "LOGNAME", "SHELL", "TERM", "NO_COLOR", "TZ"),
    *("LANG", "LANGUAGE", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR"),
    *("JAVA_HOME", "GOROOT", "RUSTUP_HOME", "DEVELOPER_DIR", "SDKROOT"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    *("LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME"),
)
# By this mark, the supervisor finds what a runtime leaves behind when it crashes.
_SUPERVISOR_MARK = "B4TUI_CHILD_"
_GIT_TIME_LIMIT_S = 2


def command_variables(
    extra: Collection[str] | Mapping[str, str], private: Path | None
) -> dict[str, str]:
    """A command's environment. `extra` is `shell.env`: names to pass on, or with values."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if name in HARMLESS_VARIABLES or name in extra or name.startswith(_SUPERVISOR_MARK)
    }
    if private is not None:
        variables |= {"HOME": str(private), "TMPDIR": str(private)}
        if (rustup := Path.home() / ".rustup").is_dir():  # Its launchers look under HOME.
            variables.setdefault("RUSTUP_HOME", str(rustup))
    return variables | (dict(extra) if isinstance(extra, Mapping) else {})


def make_private_folder(write: Collection[Path]) -> TemporaryDirectory[str]:
    """A command's home. It is never under `write`, where it could be swapped for a link."""
    for parent in map(Path, (gettempdir(), "/tmp", "/var/tmp", str(Path.home()))):
        if not passes_through(parent / "private", write):
            with suppress(OSError):
                return TemporaryDirectory(prefix="b4-", dir=parent, ignore_cleanup_errors=True)
    raise B4Error("Commands need a private folder. Set TMPDIR to one outside shell.write.")


def find_program(name: str, write: Collection[Path]) -> str | None:
    """A program on PATH, but never one that a confined command could have put there."""
    return shutil.which(name, path=os.pathsep.join(map(str, program_folders(write))))


def copy_git_identity(root: Path, private: Path, write: Collection[Path]) -> None:
    """Give the private home the name and email that git has in the folder `root`. Blocks."""
    if (git := find_program("git", write)) is None:
        return
    with suppress(OSError, subprocess.TimeoutExpired):
        listed = subprocess.run(
            [git, "config", "--null", "--get-regexp", r"^user\.(name|email)$"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=root,
            timeout=_GIT_TIME_LIMIT_S,
        ).stdout
        lines = [b"[user]\n"]
        for entry in listed.split(b"\0")[:-1]:
            key, _, value = entry.removeprefix(b"user.").partition(b"\n")
            quoted = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            lines.append(b'\t%s = "%s"\n' % (key, quoted))
        (private / ".gitconfig").write_bytes(b"".join(lines))
