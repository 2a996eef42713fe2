"""The `python` target: a Dockerfile that runs `b4tui start`, and its ignore file."""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from pathlib import Path

from b4tui.console.building.build_contents import (
    BUILD_DIR,
    PRIVATE_NAMES,
    PYTHON_VERSION,
    BuildContents,
    refuse_credentials,
)
from b4tui.core.config.langgraph_project import LangGraphProject
from b4tui.core.memory.namespaces import WORKSPACE_VARIABLE, route_dimension, workspace_name

_MARK = "# Written by b4tui build, which leaves this file alone once you edit it. "
_HEALTH = (
    "import http.client, os; "
    "c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT']), timeout=3); "
    "c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"
)
_INSTALL = """\
RUN --mount=type=secret,id=netrc,target=/root/.netrc \\
    --mount=type=secret,id=pip.conf,target=/etc/pip.conf \\
    /opt/venv/bin/pip install --no-cache-dir"""
_DROP_B4TUI = r"""# b4tui is installed above. That name in an index is another project's.
RUN LC_ALL=C sed -i -E '/^\W*b4tui([^[:alnum:]_.-]|$)/Id' {files}
"""
_DOCKERFILE = """\
ARG BASE=python:{version}-slim

FROM $BASE AS build
RUN python -m venv /opt/venv
{get_b4tui}
WORKDIR {home}
COPY . .
{get_requirements}\
# Only the result is copied on, so these stay out even if the ignore file was not read.
RUN rm -rf {private} && chmod -R a+rX .

FROM $BASE
COPY --from=build /opt/venv /opt/venv
WORKDIR {home}
COPY --from=build {home_pair}
# The app can write to these folders, and not to its own code.
RUN mkdir .b4 && chown -R 1000:1000 {writable} \\
    && useradd --non-unique --uid 1000 --create-home b4
USER 1000:1000
ENV PATH=/opt/venv/bin:$PATH HOME=/home/b4 HOST=0.0.0.0 PORT=8000
# Memory's namespaces begin with this name.
ENV {variable}={name}
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \\
    CMD {health}
ENTRYPOINT ["b4tui", "start"]
"""


def python_files(contents: BuildContents, *, force: bool) -> dict[Path, str]:
    """The two files. If either in the app's root is the user's, both go in the build's folder."""
    root = contents.app.root
    dockerfile, ignore_file = root / "Dockerfile", root / ".dockerignore"
    ignored = _ignored(contents)
    if not force and (_is_users(dockerfile) or _is_users(ignore_file)):
        if _is_users(ignore_file) and ignore_file.is_file():
            ignored = f"{ignore_file.read_text('utf-8-sig', 'replace')}\n{ignored}"
        dockerfile = contents.folder / "Dockerfile"
        ignore_file = contents.folder / "Dockerfile.dockerignore"
    return {dockerfile: _marked(_dockerfile(contents)), ignore_file: _marked(ignored)}


def _marked(text: str) -> str:
    return f"{_MARK}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}"


def _is_users(file: Path) -> bool:
    """Whether there is a file here that is not just as a build left it, line endings aside."""
    if file.is_symlink() or not file.exists():
        return file.is_symlink()
    text = file.read_text("utf-8-sig", "replace")
    return text != _marked(text.partition("\n")[2])


def _ignored(contents: BuildContents) -> str:
    paths = (re.sub(r"([\[\]*?\\])", r"\\\1", path) for path in contents.private_paths)
    lines = [*(f"**/{name}" for name in PRIVATE_NAMES), *(f"/{path}" for path in paths)]
    if not contents.own_url:
        lines.append(f"!{BUILD_DIR}/b4tui")
    return "\n".join(lines) + "\n"


def _dockerfile(contents: BuildContents) -> str:
    app, home = contents.app, _home(contents)
    if url := contents.own_url:
        get_b4tui = f"{_INSTALL} {shlex.quote(url)}"
    else:
        get_b4tui = f"COPY {BUILD_DIR}/b4tui /tmp/b4tui\n{_INSTALL} /tmp/b4tui"
    arguments = _install_arguments(contents)
    if "git+" in " ".join([url, arguments, *contents.requirement_lines]):
        get_git = "RUN apt-get update && apt-get install -y --no-install-recommends git"
        get_b4tui = f"{get_git}\n{get_b4tui}"
    get_requirements = f"{_INSTALL} {arguments}\n" if arguments else ""
    if contents.requirement_lines:
        files = shlex.join(f"./{name}" for name in contents.requirement_files)
        get_requirements = _DROP_B4TUI.format(files=files) + get_requirements
    return _DOCKERFILE.format(
        version=PYTHON_VERSION,
        get_b4tui=get_b4tui,
        get_requirements=get_requirements,
        home=home,
        home_pair=json.dumps([home, "."], ensure_ascii=False),
        private=shlex.join(dict.fromkeys([".b4", ".git", ".env", *contents.private_paths])),
        writable=".b4 workspace" if app.workspace.is_dir() else ".b4",
        variable=WORKSPACE_VARIABLE,
        name='"' + re.sub(r'(["$\\])', r"\\\1", workspace_name(app)) + '"',
        health=json.dumps(["python", "-I", "-c", _HEALTH]),
    )


def _install_arguments(contents: BuildContents) -> str:
    if contents.app.traits.lists_graphs:
        arguments = LangGraphProject.read(contents.app).install_arguments()
        refuse_credentials(contents.app.config_file.name, [arguments])
        return arguments
    from_file = ["-r", "requirements.txt"] if contents.requirement_lines else []
    return shlex.join([*from_file, *contents.project_dependencies])


def _home(contents: BuildContents) -> str:
    """Where the app goes. Outside a folder named app, a route's whole path is in its namespace."""
    root = str(contents.app.root)
    routes = contents.description.routes
    entries = [route.entry_file for route in routes if route.memory or route.subagent_memories]
    same = all(route_dimension(e) == route_dimension(e.replace(root, "/app", 1)) for e in entries)
    return "/app" if same else root
