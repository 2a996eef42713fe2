"""The `langsmith` target: a LangGraph project that holds a copy of the app.

It is a folder of its own, since LangGraph's builder ships all of a project's folder, and refuses
one that has Python files directly in `src/`.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from b4tui.console.building.build_contents import PYTHON_VERSION, BuildContents
from b4tui.core.app.findings import Finding
from b4tui.core.memory.namespaces import workspace_name

APP_FOLDER = "app"
GRAPHS_FOLDER = "b4_graphs"

_MODULE = '''\
"""Written by b4tui build, which replaces it."""

from pathlib import Path

from b4tui.runtime.deployed.langsmith.hosted_app import hosted_app

{name} = hosted_app(Path(__file__).resolve().parents[1] / "{folder}").{call}
'''
# A requirement that names a path: after an option, on its own, as a `file:` URL, or an archive.
_NAMES_A_FILE = re.compile(
    r"\s*(?:(?:-[cef]|--constraint|--editable|--find-links)(?!.*://)|[\w.~-]*/|\.)|[^#]*\bfile:"
    r"|\s*[\w.+-]+\.(?:whl|zip|tar\.gz)\b"
)


def local_requirements(contents: BuildContents) -> Iterator[Finding]:
    """An error for each requirement that the builder would look for before it has the app."""
    listed = contents.requirement_files | {"pyproject.toml": contents.project_dependencies}
    for file, lines in listed.items():
        for line in filter(_NAMES_A_FILE.match, lines):
            problem = (
                f"LangSmith installs requirements before it has the app's files, so "
                f"`{line.strip()}` would fail. Name a package or a URL, or pass --target python."
            )
            yield Finding("error", file, problem)


def langsmith_files(contents: BuildContents) -> dict[Path, str]:
    app, folder, description = contents.app, contents.folder, contents.description
    files = {f"{APP_FOLDER}/.b4/workspace-name": f"{workspace_name(app)}\n"}
    graphs = {}
    for route in description.routes:
        stem = re.sub(r"\W+", "_", route.id, flags=re.ASCII).strip("_").lower() or "index"
        while (file := f"{GRAPHS_FOLDER}/{stem}.py") in files or stem == "auth":
            stem += "_"
        files[file] = _MODULE.format(name="graph", folder=APP_FOLDER, call=f"graph({route.key!r})")
        graphs[route.key] = f"./{file}:graph"
    project: dict[str, object] = {
        "python_version": PYTHON_VERSION,
        "dependencies": [".", contents.own_url or "./b4tui"],
        "graphs": graphs,
    }
    if description.env_file.is_file():
        project["env"] = os.path.relpath(description.env_file, folder)
    if app.has_users():
        file = f"{GRAPHS_FOLDER}/auth.py"
        files[file] = _MODULE.format(name="auth", folder=APP_FOLDER, call="auth()")
        project["auth"] = {"path": f"./{file}:auth", "disable_studio_auth": True}
    if requirements := [*contents.requirement_lines, *contents.project_dependencies]:
        files["requirements.txt"] = "\n".join(requirements) + "\n"
    # `langgraph dev` leaves its threads and the app's state here.
    files[".dockerignore"] = (
        f".langgraph_api\n{APP_FOLDER}/.b4/*\n!{APP_FOLDER}/.b4/workspace-name\n"
    )
    files["langgraph.json"] = json.dumps(project, indent=2) + "\n"
    return {folder / name: text for name, text in files.items()}
