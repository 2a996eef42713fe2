"""A route's skills: each `skills/NAME/SKILL.md`, read by B4's rules or our wider ones."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

FOLDER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_FRONT_MATTER = re.compile(r"---\r?\n(.*?)\r?\n---", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_BLOCK_MARK = re.compile(r":[ \t]+[>|][+-]?[ \t]*$", re.MULTILINE)
_CONTINUATION = re.compile(r"\n+[ \t]+")

SKILL_FILE = "SKILL.md"
MAX_SKILL_BYTES = 256 * 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    problem: str = ""
    """Why the runtime refuses to run the route that has this skill."""

    @classmethod
    def parse(cls, folder_name: str, text: str, *, by_b4: bool = True) -> Skill:
        """Unlike B4, the Python runtime takes a byte order mark and a value of several lines."""
        if not by_b4:
            text = _FENCE.sub("---", text.lstrip("\ufeff \t\r\n").replace("\r\n", "\n"), 2)
        if text.startswith("\ufeff"):
            return cls(folder_name, "", text, "B4 cannot read past its byte order mark. Remove it.")
        match = _FRONT_MATTER.match(text)
        header = match[1] if match else ""
        if not by_b4:
            header = _CONTINUATION.sub(" ", _BLOCK_MARK.sub(":", header))
        pairs = (line.partition(":") for line in header.splitlines())
        fields = {key.strip(): _unquoted(value.strip()) for key, _, value in pairs}
        if not by_b4:
            fields = {key.lower(): value for key, value in fields.items()}
        description = fields.get("description", "")
        problem = "" if description else "Start it with `description: …` between two lines of ---."
        body = text[match.end() if match else 0 :].lstrip("\r\n")
        return cls(fields.get("name") or folder_name, description, body, problem)

    @classmethod
    def read(cls, path: Path, *, by_b4: bool = True) -> Skill:
        try:
            return cls.parse(path.parent.name, path.read_text("utf-8", "replace"), by_b4=by_b4)
        except OSError as error:
            return cls(path.parent.name, "", "", f"It cannot be read: {error.strerror}.")


def skill_paths(route_folder: Path) -> list[Path]:
    paths = route_folder.glob(f"skills/*/{SKILL_FILE}")
    return sorted(path for path in paths if FOLDER_NAME.fullmatch(path.parent.name))


def skill_descriptions(paths: Iterable[Path]) -> dict[str, str]:
    """The skills' descriptions by name, in the order of the prompt."""
    skills = sorted(map(Skill.read, paths), key=lambda skill: skill.name.casefold())
    return {skill.name: skill.description for skill in skills if not skill.problem}


def _unquoted(value: str) -> str:
    return match[2] if (match := _QUOTED.fullmatch(value)) else value
