"""Importing the generated parts of the API clients only as they are used.

The packages of OpenAI, Anthropic and LangSmith each import hundreds of modules, one for each
type of their whole API, though a run uses a few. They would be a third of a launch.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_GENERATED = tuple(
    f"{client}.{part}."
    for client in ("openai", "anthropic", "langsmith")
    for part in ("types", "resources")
)


def defer_unused_modules() -> None:
    """For a process of our own, before it imports any library."""
    sys.meta_path.insert(0, _GeneratedFinder)
    for client in ("httpx", "httpx2"):
        # Its command line, which brings Rich and Pygments. httpx does without it.
        sys.modules.setdefault(f"{client}._main", None)  # type: ignore[arg-type]


class _GeneratedFinder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{name}.".startswith(_GENERATED):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LazyPackageLoader(name, spec.loader.path)
        return spec


class _LazyPackageLoader(SourceFileLoader):
    """Makes a package that only re-exports import each name when it is asked for."""

    def exec_module(self, module: ModuleType) -> None:
        found = _reexports(ast.parse(self.get_data(self.path)))
        if found is None:
            super().exec_module(module)
            return
        origins, public = found

        def resolve(name: str) -> object:
            if name in origins:
                source, original = origins[name]
                value = getattr(import_module(source, self.name), original)
                setattr(module, name, value)
                return value
            if not name.startswith("__") and PathFinder.find_spec(name, module.__path__):
                return import_module(f".{name}", self.name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update(__getattr__=resolve, __dir__=lambda: list(origins), __all__=public)


def _reexports(package: ast.Module) -> tuple[dict[str, tuple[str, str]], list[str]] | None:
    """Each name's module and name there, and the public names. None if there is other code."""
    origins: dict[str, tuple[str, str]] = {}
    public = None
    for statement in package.body:
        match statement:
            case ast.ImportFrom(module="__future__"):
                pass
            case ast.ImportFrom(module=str(source), names=names) if names[0].name != "*":
                source = "." * statement.level + source
                origins |= {each.asname or each.name: (source, each.name) for each in names}
            case ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List() as listed):
                public = ast.literal_eval(listed)
            case _:
                return None
    return origins, list(origins) if public is None else public
