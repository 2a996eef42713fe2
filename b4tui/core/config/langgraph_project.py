"""What a `langgraph.json` asks for: the keys that are served, and a word on each of the others."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from b4tui.core.app.findings import Finding
from b4tui.core.app.folder import App
from b4tui.core.app.langgraph_file import LangGraphFile
from b4tui.core.config.block import Positive
from b4tui.core.config.keys import Key
from b4tui.core.config.parse import explain_all
from b4tui.core.env.env_file import DEFAULT_ENV_FILE
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import MASK
from b4tui.core.text.suggestion import suggest

# Serving without these would expose what the project protects.
_REFUSED = {
    "auth": "authentication, so every request would be let in",
    "encryption": "encryption, so threads and the store would be saved in the clear",
}
_UNSERVED = {
    **dict.fromkeys(
        (
            *("python_version", "node_version", "api_version", "base_image", "image_distro"),
            *("pip_config_file", "pip_installer", "dockerfile_lines", "keep_pkg_tools", "source"),
            *("_INTERNAL_docker_tag", "project_root", "package"),
        ),
        "It is for `langgraph build`, and `b4tui build` ignores it too.",
    ),
    "checkpointer": "Threads are kept in .b4/ until you delete them.",
    "http": "The runtime has its own endpoints, and none of this app's routes or middleware.",
    "priority": "Runs are not queued.",
    "ui": "A terminal cannot show these components.",
    "ui_config": "A terminal cannot show these components.",
    "webhooks": "No webhook is called.",
}
_GRAPH_NAME = re.compile(r"[^\s/#\[\]]([^/#\[\]]*[^\s/#\[\]])?")

_Minutes = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Block(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="allow")


class GraphEntry(_Block):
    path: str
    description: str | None = None


class StoreIndex(_Block):
    embed: str
    dims: Positive
    fields: list[str] | None = None


class StoreTtl(_Block):
    default_ttl: _Minutes | None = None
    refresh_on_read: bool = True
    sweep_interval_minutes: _Minutes | None = None


class StoreSettings(_Block):
    index: StoreIndex | None = None
    ttl: StoreTtl | None = None


class _Keys(_Block):
    graphs: dict[str, str | GraphEntry]
    dependencies: list[str] = Field(default_factory=list)
    env: str | dict[str, str] | None = None
    store: StoreSettings | None = None


PROJECT_KEYS = tuple(
    Key(tuple(name.split(".")), meaning, default, False, within)
    for name, default, within, meaning in (
        ("graphs", None, (), "Each graph by name, as FILE:VARIABLE or MODULE:VARIABLE."),
        ("dependencies", None, (), "Folders to import from, and packages to have installed."),
        ("env", DEFAULT_ENV_FILE, (), "The env file, or the variables. --env-file beats it."),
        *(
            (f"store.{block}.{name}", default, ("store", block), meaning)
            for block, name, default, meaning in (
                ("index", "embed", None, "PROVIDER:MODEL or FILE:FUNCTION, to search by meaning."),
                ("index", "dims", None, "The length of its vectors."),
                ("index", "fields", ["$"], "The fields of an item that are embedded."),
                ("ttl", "default_ttl", None, "The minutes that a new item lasts."),
                ("ttl", "refresh_on_read", True, "Whether reading an item renews it."),
                ("ttl", "sweep_interval_minutes", None, "How often expired items are deleted."),
            )
        ),
    )
)


@dataclass(frozen=True)
class LangGraphProject:
    root: Path
    file: LangGraphFile
    keys: _Keys

    @classmethod
    def read(cls, app: App) -> LangGraphProject:
        """Raises `AppError`, with the line of the key at fault."""
        file = LangGraphFile.read(app.config_file)
        for key, feature in _REFUSED.items():
            if file.data.get(key):
                raise file.fault([key], f"b4tui does not serve {feature}. Remove this key to run.")
        try:
            keys = _Keys.model_validate(file.data)
        except ValidationError as error:
            first = explain_all(error, file.data)[0]
            raise file.fault(first.path, first.problem) from None
        if not keys.graphs:
            raise file.fault(["graphs"], 'is empty. Add one, such as "agent": "./agent.py:graph".')
        for name in keys.graphs:
            if not _GRAPH_NAME.fullmatch(name):
                problem = "a graph's name is its route, so it has no /, # or brackets. Rename it."
                raise file.fault(["graphs", name], problem)
        for name, value in file.variables.items():
            if not name or "=" in name or "\0" in name + value:
                raise file.fault(["env", name], "no process can have this variable. Remove it.")
        return cls(app.root, file, keys)

    @property
    def graphs(self) -> dict[str, GraphEntry]:
        return {
            name: GraphEntry(path=entry) if isinstance(entry, str) else entry
            for name, entry in self.keys.graphs.items()
        }

    @property
    def env_file(self) -> str:
        """The file that holds the variables, which for a mapping is `langgraph.json` itself."""
        env = self.keys.env or DEFAULT_ENV_FILE
        return env if isinstance(env, str) else self.file.name

    @property
    def folders(self) -> list[Path]:
        """The dependencies that are folders."""
        paths = (self.root / name for name in self.keys.dependencies)
        return [path.resolve() for path in paths if path.is_dir()]

    @property
    def packages(self) -> list[str]:
        """The other dependencies, as pip takes them."""
        return [name for name in self.keys.dependencies if not (self.root / name).is_dir()]

    def install_arguments(self) -> str:
        """What to give `pip install`, in the project's folder, for all that it depends on."""
        words = []
        for name in self.keys.dependencies:
            folder = self.root / name
            if not folder.is_dir():
                words.append(name)
            if (folder / "requirements.txt").is_file():
                words += ["-r", str(Path(name, "requirements.txt"))]
            if (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file():
                words += ["-e", name]
        return shlex.join(words)

    def shown(self) -> JsonObject:
        """The served keys as they are written, without the values of variables."""
        served = {key: self.file.data[key] for key in _Keys.model_fields if key in self.file.data}
        variables = dict.fromkeys(self.file.variables, MASK)
        return served | {"env": variables} if variables else served

    def unserved(self) -> Iterator[Finding]:
        for path, known in _extra_keys(self.keys, ()):
            name = ".".join(path)
            if name in _UNSERVED:
                problem = f"is not served. {_UNSERVED[name]}"
            else:
                others = [] if path[1:] else [*_REFUSED, *_UNSERVED]
                problem = f"is an unknown key. {suggest(path[-1], [*known, *others])}"
            line = self.file.line_of(path)
            place = f"{self.file.name}:{line}" if line else self.file.name
            yield Finding("warning", place, f"{name} {problem}")


def _extra_keys(
    block: object, above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each key that the model lacks and that asks for something, with the keys known beside it."""
    if isinstance(block, _Block):
        known = list(type(block).model_fields)
        for key, value in (block.model_extra or {}).items():
            if key != "$schema" and value not in (None, [], {}):
                yield (*above, key), known
        block = {name: getattr(block, name) for name in known}
    for name, inner in block.items() if isinstance(block, dict) else ():
        yield from _extra_keys(inner, (*above, name))
