"""Importing the parts of the API clients only as they are used.

The packages of OpenAI, Anthropic and LangSmith each import hundreds of modules, one for each
type of their whole API, though a run uses a few. They would be a third of a launch.
"""

from __future__ import annotations

import ast
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from types import ModuleType

_GENERATED = tuple(
    f"{client}.{part}."
    for client in ("openai", "anthropic", "langsmith")
    for part in ("types", "resources")
)
# Importing any part of these also imports Azure, embeddings or a client of LangGraph's servers.
_BROAD_PACKAGES = ("langchain_openai", "langchain_openai.chat_models", "langgraph_sdk")
# Command lines and a reloader, which their packages do without.
_OPTIONAL = ("httpx._main", "httpx2._main", "uvicorn.supervisors.watchfilesreload")
# Before Python 3.11.8 and 3.12.2, two threads in `ast.parse` at once can raise a SystemError.
_parsing = threading.RLock()


def defer_unused_modules() -> None:
    """Install the lazy imports. Call it only in b4tui's own process, before any library loads."""
    sys.meta_path.insert(0, _LazyPackageFinder)
    for name in _OPTIONAL:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # Its import now fails.


class _LazyPackageFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name in _BROAD_PACKAGES or f"{name}.".startswith(_GENERATED)):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyPackageLoader(name, spec.loader.path)
        return spec


class _LazyPackageLoader(SourceFileLoader):
    """Makes a package that only re-exports import each name when it is asked for."""

    def exec_module(self, module: ModuleType) -> None:
        with _parsing:
            code = ast.parse(self.get_data(self.path))
        found = _reexports(self.name, code)
        if found is None:
            super().exec_module(module)
            return
        origins, constants = found

        def resolve(name: str) -> object:
            if name in origins:
                source, original = origins[name]
                value = getattr(__import__(source, fromlist=[original]), original)
                setattr(module, name, value)
                return value
            if not name.startswith("__") and PathFinder.find_spec(name, module.__path__):
                return import_module(f".{name}", self.name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        names = [*origins, *constants]
        hooks = {"__getattr__": resolve, "__dir__": lambda: names, "__all__": list(origins)}
        vars(module).update(hooks | constants)


def _reexports(
    package: str, code: ast.Module
) -> tuple[dict[str, tuple[str, str]], dict[str, object]] | None:
    """Each imported name's module and name there, and the constants. None if there is more."""
    origins: dict[str, tuple[str, str]] = {}
    constants: dict[str, object] = {}
    for statement in code.body:
        match statement:
            case ast.ImportFrom(module="__future__") | ast.Expr(value=ast.Constant()):
                pass
            case ast.ImportFrom(module=str(source), names=names) if names[0].name != "*":
                source = resolve_name("." * statement.level + source, package)
                origins |= {each.asname or each.name: (source, each.name) for each in names}
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    constants[name] = ast.literal_eval(value)
                except ValueError:
                    return None
            case _:
                return None
    # A submodule would hide an export of its name, and a package cannot ask itself for one.
    sources = {source for source, _ in origins.values()}
    if package in sources or any(f"{package}.{name}" in sources for name in origins):
        return None
    return origins, constants
