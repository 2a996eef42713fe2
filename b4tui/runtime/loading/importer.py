"""Importing an app's code: always from source, and with faults traced to its files."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import machinery, util
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from b4tui.core.errors import AppError

PACKAGE = "b4app"

# The app's modules by file. One file can be reached under several names, and must run once.
_modules: dict[str, ModuleType] = {}


class _SourceLoader(machinery.SourceFileLoader):
    """Never reads or writes a `.pyc`, which can miss an edit made within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self.path in _modules:
            sys.modules[self.name] = _modules[self.path]
            return
        _modules[self.path] = module
        try:
            super().exec_module(module)
        except BaseException:
            del _modules[self.path]
            raise


class AppImporter:
    """Makes the root, other folders and their `src/` importable, in place of any earlier app's."""

    _current: ClassVar[AppImporter | None] = None

    def __init__(self, root: Path, dependencies: Iterable[Path] = ()) -> None:
        if AppImporter._current:
            AppImporter._current._uninstall()
        AppImporter._current = self
        self.root = root
        folders = dict.fromkeys((root, *dependencies))
        self.search_path = [path for folder in folders for path in (folder, folder / "src")]
        # Last, so that an app's `email.py` cannot break a library that is imported later.
        sys.path.extend(map(str, self.search_path))
        sys.path_hooks.insert(0, self._find_in)
        self._forget_finders()

    @classmethod
    def current(cls) -> AppImporter:
        """The importer of the app that was loaded last."""
        assert cls._current is not None
        return cls._current

    def import_file(self, file: Path) -> ModuleType:
        """Run a file as part of a package that mirrors the app, so that relative imports work."""
        with self.faults(file):
            name = f"{self._package(file.parent)}.{_escape(file.stem)}"
            return sys.modules.get(name) or _execute(name, file)

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    @contextmanager
    def faults(self, file: Path, line: int | None = None) -> Iterator[None]:
        """Report whatever app code raises at the innermost place that is the app's own."""
        try:
            yield
        except (Exception, SystemExit) as error:
            places = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
            message = str(error)
            if isinstance(error, SyntaxError) and error.filename:
                places.append((error.filename, error.lineno))
                message = error.msg
            for filename, lineno in places:
                if self._owns(filename):
                    file, line = Path(filename), lineno
            message = f"{type(error).__name__}: {message}"
            raise AppError(message, self.relative(file), line) from error

    def _package(self, folder: Path) -> str:
        if folder == self.root:
            name = PACKAGE
        else:
            name = f"{self._package(folder.parent)}.{_escape(folder.name)}"
        if name not in sys.modules:
            if (folder / "__init__.py").is_file():
                _execute(name, folder / "__init__.py")
            else:
                spec = machinery.ModuleSpec(name, None, is_package=True)
                spec.submodule_search_locations = [str(folder)]
                sys.modules[name] = util.module_from_spec(spec)
        return name

    def _owns(self, location: str) -> bool:
        if not location.startswith(str(self.root)):  # Far quicker, and asked of every library.
            return False
        path = Path(location)
        if not path.is_relative_to(self.root):
            return False
        parts = path.relative_to(self.root).parts
        return not any(part.startswith(".") or part == "site-packages" for part in parts)

    def _find_in(self, folder: str) -> machinery.FileFinder:
        if not self._owns(folder) or not Path(folder).is_dir():
            raise ImportError("not a folder of the app")
        extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
        return machinery.FileFinder(folder, extensions, (_SourceLoader, [".py"]))

    def _forget_finders(self) -> None:
        for folder in list(filter(self._owns, sys.path_importer_cache)):
            del sys.path_importer_cache[folder]

    def _uninstall(self) -> None:
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if spec and (
                isinstance(spec.loader, _SourceLoader)
                or name.partition(".")[0] == PACKAGE
                or (spec.origin is None and self._has_folder(name))
            ):
                del sys.modules[name]
        _modules.clear()
        sys.path[:] = [folder for folder in sys.path if Path(folder) not in self.search_path]
        sys.path_hooks.remove(self._find_in)
        self._forget_finders()

    def _has_folder(self, package: str) -> bool:
        return any(Path(base, *package.split(".")).is_dir() for base in self.search_path)


def _escape(name: str) -> str:
    """A dot, as in `[...slug]`, would split a module's name."""
    return name.replace(".", "%2E")


def _execute(name: str, file: Path) -> ModuleType:
    loader = _SourceLoader(name, str(file))
    spec = util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    sys.modules[name] = util.module_from_spec(spec)
    try:
        loader.exec_module(sys.modules[name])
    except BaseException:
        sys.modules.pop(name, None)  # Or the next route that needs it would get half of it.
        raise
    return sys.modules[name]
