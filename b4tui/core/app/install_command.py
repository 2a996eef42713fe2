"""The command that installs this copy of b4tui. It is on no index, so its name will not do."""

from __future__ import annotations

import json
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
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


def own_origin() -> dict[str, Any]:
    """Where this copy came from, as its installer recorded it (PEP 610). Empty if it did not."""
    from importlib.metadata import PackageNotFoundError, distribution  # slow to import

    try:
        return dict(json.loads(distribution("b4tui").read_text("direct_url.json") or ""))
    except (PackageNotFoundError, ValueError):
        return {}


def remote_url(origin: dict[str, Any]) -> str:
    """An origin as the URL that pip takes, with its commit."""
    url: str = origin.get("url", "")
    vcs = origin.get("vcs_info")
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url


def own_requirement(extra: str = "") -> str:
    """This copy's origin as a requirement, quoted for a shell."""
    extras, url = f"[{extra}]" if extra else "", remote_url(own_origin())
    if url and not url.startswith("file:"):
        return shlex.quote(f"b4tui{extras} @ {url}")
    path = unquote(urlsplit(url).path)
    return shlex.quote((path if path and Path(path).exists() else CLONE) + extras)


def install_extra(extra: str) -> str:
    """The command that adds one of b4tui's extras to this environment."""
    return f"{pip_install()} {own_requirement(extra)}"
