"""What a sandbox's workspace starts with: B4's definitions of that, and its bundles of files."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Field, Strict

from b4tui.core.app.folder import App
from b4tui.core.config import ConfigError
from b4tui.core.config.block import ConfigBlock, Strings
from b4tui.core.config.deployment import MIB
from b4tui.core.config.parse import parse_block
from b4tui.core.storage.files import open_without_links
from b4tui.core.text.json_text import JsonObject, dump_json
from b4tui.core.text.quantities import size
from b4tui.sdk.sandbox import SeedFile

MAX_ENTRIES = 10_000
MAX_FILE_BYTES = 16 * MIB
MAX_SOURCE_BYTES = 64 * MIB
MAX_LINKS = 1024
MAX_PATH_CHARS = 1024
DIGEST = r"^[0-9a-f]{64}$"

_SEGMENT = re.compile(r"(?! |.*  )[A-Za-z0-9._ -]{1,255}(?<![ .])")
_DEVICE = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?", re.IGNORECASE)
_NO_LINK_TARGETS = ("workspace", "tmp", "run", "dev", "proc", "sys")


class Link(ConfigBlock):
    path: str
    target: str


class SeedOptions(ConfigBlock):
    environment_links: Annotated[list[Link], Strict(False)] = Field(
        default=[], max_length=MAX_LINKS
    )
    baseline: Literal["git"] | None = None


class _ExtraFile(ConfigBlock):
    path: str
    file: str | None = None
    text: str | None = None
    executable: bool = False


class _Folder(ConfigBlock):
    directory: str
    include: Strings
    exclude_directories: Strings = Field(default=[])
    files: Annotated[list[_ExtraFile], Strict(False)] = Field(default=[])


class _Definition(SeedOptions):
    source: _Folder


class _BundledFile(ConfigBlock):
    path: str
    base64: str
    executable: bool


class _Bundle(ConfigBlock):
    version: Literal[1]
    digest: str = Field(pattern=DIGEST)
    files: list[_BundledFile] = Field(max_length=MAX_ENTRIES)


class _Captured(SeedOptions):
    version: Literal[1]
    source: dict[str, Any]


@dataclass(frozen=True)
class SourceBundle:
    """Files in the order of their paths."""

    files: tuple[SeedFile, ...] = ()

    @classmethod
    def of(cls, files: Iterable[SeedFile]) -> SourceBundle:
        """Check the files against B4's limits, taking no more of them than fit."""
        kept, total = [], 0
        for file in files:
            total += len(file.content)
            if len(file.content) > MAX_FILE_BYTES:
                raise _fault(f"{file.path} is over {size(MAX_FILE_BYTES)}.")
            if total > MAX_SOURCE_BYTES:
                raise _fault(f"the files are over {size(MAX_SOURCE_BYTES)} in all.")
            kept.append(file)
        _require_portable(file.path for file in kept)
        return cls(tuple(sorted(kept, key=lambda file: file.path)))

    @classmethod
    def from_bundle(cls, given: object) -> SourceBundle:
        bundle = parse_block(_Bundle, given)
        source = cls.of(map(_decoded, bundle.files))
        if [file.path for file in source.files] != [file.path for file in bundle.files]:
            raise _fault("the files must be sorted by path.")
        if source.digest != bundle.digest:
            raise _fault(f"the files have the digest {source.digest}, not {bundle.digest}.")
        return source

    @cached_property
    def digest(self) -> str:
        rows = [list(file.values()) for file in self._encoded()]
        return hashlib.sha256(dump_json(["b4-workspace-source-v1", rows]).encode()).hexdigest()

    def to_bundle(self) -> JsonObject:
        return {"version": 1, "digest": self.digest, "files": list(self._encoded())}

    def _encoded(self) -> Iterator[JsonObject]:
        for file in self.files:
            text = base64.b64encode(file.content).decode()
            yield {"path": file.path, "base64": text, "executable": file.executable}


@dataclass(frozen=True)
class WorkspaceSeed:
    source: SourceBundle
    options: SeedOptions

    def __post_init__(self) -> None:
        links = self.options.environment_links
        paths = [*(file.path for file in self.source.files), *(link.path for link in links)]
        _require_portable(paths)
        for link in links:
            parts = PurePosixPath(link.target).parts
            is_plain = link.target == os.path.normpath(link.target) and parts[:1] == ("/",)
            if not is_plain or len(parts) < 2 or parts[1] in _NO_LINK_TARGETS:
                barred = ", ".join(f"/{name}" for name in _NO_LINK_TARGETS)
                problem = f"{link.target!r} must be an absolute path outside {barred}."
                raise ConfigError(("environmentLinks",), problem)
        if self.options.baseline and any(p.lower().split("/")[0] == ".git" for p in paths):
            raise ConfigError(("baseline",), "the files already hold a .git. Leave that out.")

    @classmethod
    def capture(cls, app: App, given: object) -> WorkspaceSeed:
        """The seed for a definition in either of B4's forms. Blocks, and raises `ConfigError`."""
        definition: _Captured | _Definition
        if isinstance(given, Mapping) and "version" in given:
            definition = parse_block(_Captured, given)
            source = SourceBundle.from_bundle(definition.source)
        else:
            definition = parse_block(_Definition, given)
            try:
                source = SourceBundle.of(_read_folder(app, definition.source))
            except OSError as error:
                name = os.path.relpath(error.filename, app.root)
                raise _fault(f"cannot read {name}: {error.strerror}.") from error
        return cls(source, options_of(definition))

    def to_json(self) -> JsonObject:
        """The captured form of its definition."""
        options = self.options.model_dump(by_alias=True, exclude_none=True)
        return {"version": 1, "source": self.source.to_bundle(), **options}


def options_of(block: SeedOptions) -> SeedOptions:
    """The options alone, without what a subclass adds."""
    names = set(SeedOptions.model_fields)
    return SeedOptions.model_validate(block.model_dump(by_alias=True, include=names))


def _decoded(file: _BundledFile) -> SeedFile:
    try:
        content = base64.b64decode(file.base64)
    except ValueError:
        content = b""
    if base64.b64encode(content).decode() != file.base64:
        raise _fault(f"{file.path!r} is not in canonical base64.")
    return SeedFile(file.path, content, file.executable)


def _require_portable(paths: Iterable[str]) -> None:
    """Refuse what some file system would not keep, or would take for the same name."""
    entries: dict[str, tuple[str, bool]] = {}
    for path in paths:
        names = path.split("/")
        if len(path) > MAX_PATH_CHARS or not all(
            _SEGMENT.fullmatch(name) and not _DEVICE.fullmatch(name) for name in names
        ):
            raise _fault(
                f"{path[:MAX_PATH_CHARS]!r} is not a portable relative path. Use letters, digits, "
                "dots, dashes, underscores and single spaces."
            )
        for depth in range(1, len(names) + 1):
            name, is_file = "/".join(names[:depth]), depth == len(names)
            if name.lower() in entries and (is_file or entries[name.lower()] != (name, False)):
                raise _fault(f"{path} clashes with {entries[name.lower()][0]}.")
            entries[name.lower()] = name, is_file
        if len(entries) > MAX_ENTRIES:
            raise _fault(f"there are over {MAX_ENTRIES:,} files and folders.")


def _read_folder(app: App, source: _Folder) -> Iterator[SeedFile]:
    folder = _in_app(app, source.directory)
    excluded = {folder / name for name in source.exclude_directories}
    for path in sorted(excluded - {app.state_dir}):
        if not path.is_dir():
            raise _fault(f"there is no folder {os.path.relpath(path, app.root)} to exclude.")
    wanted = set(source.include)
    for path in _walk(folder, {*excluded, app.state_dir}):
        if (name := path.relative_to(folder).as_posix()) not in wanted:
            raise _fault(f"include must list every file in {source.directory}, and lacks {name}.")
        wanted.remove(name)
        yield _read(path, name)
    if wanted:
        raise _fault(f"include lists {min(wanted)}, which is not in {source.directory}.")
    for extra in source.files:
        if extra.text is not None and extra.file is None:
            yield SeedFile(extra.path, extra.text.encode(), extra.executable)
        elif extra.file is not None and extra.model_fields_set == {"path", "file"}:
            yield _read(_in_app(app, extra.file), extra.path)
        else:
            raise _fault(f"{extra.path} needs either file, or text with an optional executable.")


def _in_app(app: App, name: str) -> Path:
    path = Path(os.path.normpath(app.root / name))
    if not path.is_relative_to(app.root) or path.is_relative_to(app.state_dir):
        raise _fault(f"{name} must be inside the app, and outside .b4/.")
    if path.resolve() != path:
        raise _fault(f"{name} leads through a symbolic link. Name the real path.")
    return path


def _walk(folder: Path, excluded: set[Path]) -> Iterator[Path]:
    for path in sorted(set(folder.iterdir()) - excluded):
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, excluded)
        else:
            yield path


def _read(path: Path, name: str) -> SeedFile:
    with open_without_links(path) as file:
        before = os.fstat(file.fileno())
        content = file.read(MAX_FILE_BYTES + 1)
        if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
            raise _fault(f"{name} changed while it was read. Try again.")
    return SeedFile(name, content, bool(before.st_mode & stat.S_IXUSR))


def _fault(problem: str) -> ConfigError:
    return ConfigError(("source",), problem)
