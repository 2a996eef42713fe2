"""Loading what a `langgraph.json` names: its graphs, and its store's embedder."""

from __future__ import annotations

import importlib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from b4tui.core.app.findings import Finding
from b4tui.core.app.install_command import install_for_app
from b4tui.core.app.routes import Route
from b4tui.core.config.langgraph_project import GraphEntry, LangGraphProject
from b4tui.core.errors import B4Error
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.suggestion import suggest
from b4tui.runtime.loading.broken_routes import BrokenRoutes
from b4tui.runtime.loading.graph_factory import GraphFactory, compiled
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.loading.route_loader import LoadedRoute

_JAVASCRIPT = re.compile(r"\.[cm]?[jt]s$")
_PACKAGE_NAME = re.compile(r"[A-Za-z0-9][\w.-]*(?=$|[\s\[<>=!~;@])")


@dataclass(frozen=True)
class ProjectLoader:
    project: LangGraphProject
    importer: AppImporter

    def routes(self, broken: BrokenRoutes) -> list[LoadedRoute]:
        routes = []
        for name, entry in sorted(self.project.graphs.items()):
            with broken.loading(f"/{name}", self._config_file, "graph"):
                routes.append(self._route(name, entry))
        return routes

    def store_options(self) -> JsonObject:
        """The `index` and `ttl` of the store, with the project's own embedder imported."""
        store = self.project.keys.store
        options = store.model_dump(include={"index", "ttl"}, exclude_none=True) if store else {}
        if ".py:" in (embed := options.get("index", {}).get("embed", "")):
            options["index"]["embed"], _ = self._value(["store", "index", "embed"], embed)
        return options

    def _route(self, name: str, entry: GraphEntry) -> LoadedRoute:
        key = ["graphs", name]
        value, file = self._value(key, entry.path)
        with self.importer.faults(file):
            target = compiled(value)
        if target is None and not callable(value):
            problem = f"must be a graph or a function that makes one, not {type(value).__name__}."
            raise self.project.file.fault(key, problem)
        try:
            target = GraphFactory.of(value) if target is None else target
        except B4Error as error:
            raise self.project.file.fault(key, str(error)) from None
        route = Route(f"/{name}", "graph", str(file), description=entry.description or "")
        return LoadedRoute(route, file.parent, target)

    def _value(self, key: Sequence[str], reference: str) -> tuple[Any, Path]:
        """What `FILE:VARIABLE` or `MODULE:VARIABLE` names, and its file."""
        place, _, variable = reference.rpartition(":")
        if _JAVASCRIPT.search(place or variable):
            raise self.project.file.fault(key, "b4tui serves only Python graphs. Remove this one.")
        if not (place and variable):
            problem = 'must be FILE:VARIABLE or MODULE:VARIABLE, such as "./agent.py:graph".'
            raise self.project.file.fault(key, problem)
        if "/" in place or place.endswith(".py"):
            module = self._import_file(key, place)
        else:
            with self.importer.faults(self._config_file, self.project.file.line_of(key)):
                module = importlib.import_module(place)
        if variable not in vars(module):
            names = [name for name, value in vars(module).items() if hasattr(value, "nodes")]
            advice = suggest(variable, names) if names else "Define it there."
            raise self.project.file.fault(key, f"{place} has no `{variable}`. {advice}")
        return vars(module)[variable], Path(module.__file__ or self._config_file)

    def _import_file(self, key: Sequence[str], place: str) -> ModuleType:
        """Under the name that the project's other files know it by, if it has one."""
        file = Path(os.path.normpath(self.project.root / place))
        if not file.is_file():
            raise self.project.file.fault(key, f"there is no file {place}. Check the path.")
        with self.importer.faults(file):
            if name := self._module_name(file):
                return importlib.import_module(name)
        if not file.is_relative_to(self.project.root):
            problem = f"{place} is outside the project. Add its folder to dependencies."
            raise self.project.file.fault(key, problem)
        return self.importer.import_file(file)

    def _module_name(self, file: Path) -> str | None:
        path = file.parent if file.stem == "__init__" else file.with_suffix("")
        bases = [base for base in self.importer.search_path if base in path.parents]
        bases.sort(key=lambda base: -len(base.parts))
        for base in bases:
            parts = path.relative_to(base).parts
            if len(parts) == 1 and (base / "__init__.py").is_file():
                continue  # As a module of no package, its relative imports would fail.
            if all(map(str.isidentifier, parts)) and (spec := find_spec(parts[0])):
                found = (spec.origin, *(spec.submodule_search_locations or ()))
                if str(file) in found or str(base / parts[0]) in found:
                    return ".".join(parts)
        return None

    @property
    def _config_file(self) -> Path:
        return self.project.root / self.project.file.name


def missing_dependencies(project: LangGraphProject) -> Iterator[Finding]:
    """The dependencies that are not there. The graphs may load without them, and fail in a run."""
    from importlib.metadata import PackageNotFoundError, distribution  # slow to import

    for wanted in project.packages:
        if wanted.startswith((".", "/")) and not (project.root / wanted).exists():
            yield Finding("warning", "dependencies", f"there is no {wanted}. Check the path.")
        elif name := _PACKAGE_NAME.match(wanted):
            try:
                distribution(name[0])
            except PackageNotFoundError:
                command = install_for_app(project.root, shlex.quote(wanted))
                problem = f"{name[0]} is not installed. In the app's folder, run: {command}"
                yield Finding("warning", "dependencies", problem)


def hidden_packages(project: LangGraphProject) -> Iterator[Finding]:
    """The project's packages in whose place another is imported, such as an installed copy."""
    for folder in dict.fromkeys((project.root, *project.folders)):
        for file in (*folder.glob("*/__init__.py"), *folder.glob("src/*/__init__.py")):
            module = sys.modules.get(file.parent.name)
            used = Path(getattr(module, "__file__", None) or file)
            if "site-packages" in used.parts:
                problem = (
                    f"is imported from {used.parent}, so saves here have no effect. "
                    "Uninstall that copy, or rename this package."
                )
                yield Finding("warning", os.path.relpath(file.parent, project.root), problem)
