"""The command that installs this copy of b4tui. It is on no index, so its name will not do."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

CLONE = "PATH_TO_YOUR_CLONE_OF_B4TUI"


def pip_install(prefix: Path = Path(sys.prefix)) -> str:
    """The start of a command that installs into an environment. Those that uv makes lack pip."""
    python = shlex.quote(str(prefix / "bin" / "python"))
    with suppress(OSError):
        if b"\nuv = " in (prefix / "pyvenv.cfg").read_bytes():
            return f"uv pip install --python {python}"
    return f"{python} -m pip install"


def install_for_app(root: Path, arguments: str) -> str:
    """The command, for the app's folder, that installs into its `.venv` and makes one if needed."""
    if any(root.glob(".venv/lib/python3.*/site-packages")):
        return f"{pip_install(root / '.venv')} {arguments}"
    return f"python3 -m venv .venv && .venv/bin/python -m pip install {arguments}"


def own_requirement(extra: str = "") -> str:
    """Where this copy came from, as its installer recorded it (PEP 610), quoted for a shell."""
    from importlib.metadata import PackageNotFoundError, distribution  # slow to import

    extras = f"[{extra}]" if extra else ""
    try:
        origin = json.loads(distribution("b4tui").read_text("direct_url.json") or "")
    except (PackageNotFoundError, ValueError):
        return shlex.quote(CLONE + extras)
    url = origin["url"]
    if url.startswith("file:") and "vcs_info" not in origin:
        path = unquote(urlsplit(url).path)
        return shlex.quote((path if Path(path).exists() else CLONE) + extras)
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return shlex.quote(f"b4tui{extras} @ {url}")
