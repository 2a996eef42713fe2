"""What goes into a build: the app's files, its requirements, and this copy of b4tui."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement

import b4tui
from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App
from b4tui.core.app.install_command import own_origin, remote_url
from b4tui.core.errors import AppError, reading_app_file
from b4tui.core.offloads.output_folder import FOLDER as OUTPUTS
from b4tui.supervisor.python.app_venv import AppVenv

BUILD_DIR = ".b4/build"
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# Left out at any depth: state, secrets, and what belongs to this machine.
PRIVATE_NAMES = (
    *(".b4", ".env", ".env.*", "*.env", ".envrc", ".netrc", ".git", ".venv", "venv"),
    *("__pycache__", "node_modules", ".langgraph_api"),
)
_DEVELOPMENT_EXTRAS = ("dev", "debug")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://\S+")
_INCLUDE = re.compile(r"\s*(?:-r\s*|--requirement[\s=]+)(?!\w+://)([\"']?)(.+?)\1(?:\s|$)")
_NAMES_B4TUI = re.compile(r"\s*b4tui(?![\w.-])", re.IGNORECASE)


@dataclass(frozen=True)
class BuildContents:
    app: App
    description: AppDescription
    bundle: bool = False
    """Whether to put this copy of b4tui in the build even if it came from a public URL."""

    @property
    def folder(self) -> Path:
        return self.app.root / BUILD_DIR

    @property
    def private_paths(self) -> list[str]:
        """What is left out besides `PRIVATE_NAMES`, from the app's root."""
        env_file, root = self.description.env_file, self.app.root
        files = {env_file, env_file.resolve()} - {self.app.config_file}
        inside = sorted(str(file.relative_to(root)) for file in files if file.is_relative_to(root))
        return [*inside, f"{self.app.workspace.name}/{OUTPUTS}"]

    def copy_app(self, to: Path) -> None:
        private = {self.app.root / path for path in self.private_paths}

        def left_out(folder: str, names: list[str]) -> list[str]:
            return [
                name
                for name in names
                if Path(folder, name) in private or any(fnmatch(name, p) for p in PRIVATE_NAMES)
            ]

        shutil.copytree(self.app.root, to, symlinks=True, ignore=left_out)

    @cached_property
    def requirement_files(self) -> dict[str, list[str]]:
        """The lines of `requirements.txt` and of each file that it includes with `-r`.

        Those includes are left out, as is any line that would fetch the b4tui of an index.
        """
        names = ["requirements.txt"]
        files: dict[str, list[str]] = {}
        for name in names:
            files[name] = []
            for line in _checked(name, self._read(name).splitlines()):
                if (include := _INCLUDE.match(line)) is None:
                    files[name].append(line)
                elif (included := self._included(name, include[2])) not in names:
                    names.append(included)
        return files

    @property
    def requirement_lines(self) -> list[str]:
        return [line for lines in self.requirement_files.values() for line in lines]

    @cached_property
    def project_dependencies(self) -> list[str]:
        try:
            project = tomllib.loads(self._read("pyproject.toml")).get("project", {})
        except tomllib.TOMLDecodeError as error:
            raise AppError(f"This is not TOML: {error}.", "pyproject.toml") from error
        return _checked("pyproject.toml", map(str, project.get("dependencies", ())))

    @cached_property
    def own_url(self) -> str:
        """The requirement that fetches b4tui, or nothing if the build has to hold a copy."""
        url = "" if self.bundle else remote_url(own_origin())
        parts = urlsplit(url)
        # A user, a query or SSH means credentials, which a build must neither hold nor need.
        if not re.fullmatch(r"(git\+)?https", parts.scheme) or "@" in parts.netloc or parts.query:
            return ""
        extras = f"[{','.join(self._extras)}]" if self._extras else ""
        return f"b4tui{extras} @ {url}"

    def copy_b4tui(self, to: Path) -> None:
        """Write the running b4tui as a project that pip can install."""
        ours = distribution("b4tui")
        shutil.copytree(
            Path(b4tui.__file__).parent, to / "b4tui", ignore=shutil.ignore_patterns("__pycache__")
        )
        needed = (each for extra in ("", *self._extras) for each in _needs(ours, extra))
        lines = (re.sub(r"\s*(;|\band) extra == \S+$", "", str(each)) for each in needed)
        (to / "pyproject.toml").write_text(
            '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n\n'
            f'[project]\nname = "b4tui"\nversion = "{ours.version}"\n'
            f"dependencies = {json.dumps(sorted(set(lines)), indent=4)}\n\n"
            '[project.scripts]\nb4tui = "b4tui.cli:main"\n\n'
            "[tool.hatch.build]\nignore-vcs = true\n"
        )

    @cached_property
    def _extras(self) -> list[str]:
        """Every installed extra of b4tui, since a deployed config may use more than it does now."""
        venv = AppVenv.of(self.app)
        path = [*sys.path, *([str(venv.packages)] if venv else [])]

        def is_installed(wanted: Requirement) -> bool:
            found = next(iter(distributions(name=wanted.name, path=path)), None)
            return found is not None and all(
                is_installed(each) for extra in wanted.extras for each in _needs(found, extra)
            )

        offered = distribution("b4tui").metadata.get_all("Provides-Extra") or ()
        return [
            extra
            for extra in offered
            if extra not in _DEVELOPMENT_EXTRAS and is_installed(Requirement(f"b4tui[{extra}]"))
        ]

    def _included(self, by: str, path: str) -> str:
        file = Path(os.path.normpath((self.app.root / by).parent / path))
        if not (file.is_relative_to(self.app.root) and file.is_file()):
            problem = f"This includes {path}, which is not a file in the app's folder."
            raise AppError(f"{problem} Put it there, so that a build can ship it.", by)
        return str(file.relative_to(self.app.root))

    def _read(self, name: str) -> str:
        with reading_app_file(name), suppress(FileNotFoundError):
            return (self.app.root / name).read_text(encoding="utf-8-sig")
        return ""


def _needs(package: Distribution, extra: str) -> Iterator[Requirement]:
    """What an extra adds, or with none, what the package needs on any system."""
    for each in map(Requirement, package.requires or ()):
        if "extra ==" not in str(each.marker):
            yield from () if extra else [each]
        elif extra and each.marker and each.marker.evaluate({"extra": extra}):
            yield each


def _checked(file: str, lines: Iterable[str]) -> list[str]:
    kept = [line for line in lines if not _NAMES_B4TUI.match(line)]
    refuse_credentials(file, kept)
    return kept


def refuse_credentials(file: str, lines: Iterable[str]) -> None:
    for url in (url for line in lines for url in _URL.findall(line)):
        scheme, _, rest = url.partition("://")
        user = rest.partition("/")[0].rpartition("@")[0]
        is_login_name = scheme.endswith("ssh") and ":" not in user
        if (user and not is_login_name and "${" not in user) or re.search(r"\?[^#$]*=[^$]", url):
            raise AppError(
                "A URL here holds credentials, which a build would ship. Take them out, and give "
                "the image's build a .netrc with --secret id=netrc,src=FILE.",
                file,
            )
