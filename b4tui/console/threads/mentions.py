"""`@path` in a message: completing the path, and attaching the file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from b4tui.console.session.services import Services
from b4tui.core.env.env_file import DEFAULT_ENV_FILE, env_path, secrets_in
from b4tui.core.errors import B4Error
from b4tui.core.models.images import MAX_IMAGE_BYTES, image_block, image_type
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.storage.files import open_without_links
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import size
from b4tui.core.text.safe import SECRETS
from b4tui.protocol.attachments import image_parts, split_attachments, text_parts

MAX_FILES = 10
MAX_TEXT_BYTES = 256 * 2**10
MAX_TOTAL_BYTES = 4 * 2**20
MAX_NAMES_READ = 20_000

_MENTION = re.compile(r"(?<![^\s(])@((?:\\ |\S)*)")
_CODE_BLOCK = re.compile(r"^```.*?(^```|\Z)", re.MULTILINE | re.DOTALL)
_ENV_FILE = re.compile(r"\.env(rc)?(\.(?!example$|sample$|template$).*)?|.*\.env", re.IGNORECASE)
_PUNCTUATION = ".,;:!?)'\""


def mention_ending(text: str) -> str | None:
    """The path so far, if the text ends in the middle of a mention."""
    return next((m[1] for m in _MENTION.finditer(text) if m.end() == len(text)), None)


class Mentions:
    """Paths start at the workspace, or else at the app's folder. Every method blocks."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._app = services.target.app

    def completions(self, typed: str) -> list[str]:
        """What could follow `typed`, for each name that it starts."""
        folder, slash, start = typed.replace("\\ ", " ").rpartition("/")
        names: set[str] = set()
        for place in self._places(folder + slash):
            with suppress(OSError, ValueError), os.scandir(place) as entries:
                fitting = (e for e in islice(entries, MAX_NAMES_READ) if e.name.startswith(start))
                names |= {entry.name + "/" * entry.is_dir() for entry in fitting}
        shown = (n for n in names if n.isprintable() and (start or not n.startswith((".", "__"))))
        return [name[len(start) :].replace(" ", "\\ ") for name in sorted(shown)]

    def attach(self, run_input: Any, text: str) -> tuple[Any, str]:
        """The input with the files that its message mentions, and a note that names them."""
        message = {"role": "user", "content": text}
        if not (isinstance(run_input, dict) and run_input.get("messages") == [message]):
            return run_input, ""
        files = dict(self._mentioned(text))
        if not files:
            return run_input, ""
        if len(files) > MAX_FILES:
            raise B4Error(f"Your message was not sent: it can attach up to {MAX_FILES} files.")
        parts: list[JsonObject] = [{"type": "text", "text": text}]
        total = 0
        for file, name in files.items():
            try:
                data = self._read(file, name)
                parts += _parts(name, data)
                if (total := total + len(data)) > MAX_TOTAL_BYTES:
                    raise ValueError(f"the files are over {size(MAX_TOTAL_BYTES)} together")
            except (OSError, ValueError) as error:
                reason = error.strerror if isinstance(error, OSError) else error
                raise B4Error(
                    f"Your message was not sent. {name} cannot be attached: {reason}. "
                    "Remove its @ to send the name alone."
                ) from error
        return run_input | {"messages": [message | {"content": parts}]}, split_attachments(parts)[1]

    def _mentioned(self, text: str) -> Iterator[tuple[Path, str]]:
        """Each file with its name as typed. A word that names no file is only text."""
        for written in dict.fromkeys(_MENTION.findall(_CODE_BLOCK.sub("", text))):
            whole = written.replace("\\ ", " ")
            places = ((p, n) for n in (whole, whole.rstrip(_PUNCTUATION)) for p in self._places(n))
            # Unlike `Path.is_file`, this takes a name that is too long for a name of no file.
            yield from islice(((p, n) for p, n in places if os.path.isfile(p)), 1)  # noqa: PTH113

    def _places(self, name: str) -> list[Path]:
        roots = (self._app.workspace, self._app.root) if self._app else (Path.cwd(),)
        return [root / os.path.expanduser(name) for root in roots]  # noqa: PTH111

    def _read(self, file: Path, name: str) -> bytes:
        """A file's bytes, unless it is likely to hold secrets or is not what its name suggests."""
        real, root = file.resolve(), self._places("")[-1].resolve()
        if _ENV_FILE.fullmatch(real.name):
            raise ValueError("it is an env file, which holds secrets")
        if app := self._app:
            description, given = self._services.connection.description, self._services.target
            env_file = description.env_file if description else given.env_file or DEFAULT_ENV_FILE
            SECRETS.add(secrets_in(app, env_path(app, env_file)))
            if found := ProtectedPaths(app, env_path(app, env_file)).find(real, writing=False):
                raise ValueError(f"it is in {found.label}")
        if not real.is_relative_to(root):
            # An agent can plant a link, and pasted text can name ~/.ssh.
            if not name.startswith(("/", "~", "../")):
                raise ValueError(f"it is a link to {real}, outside the app")
            if any(part.startswith(".") for part in real.parts):
                raise ValueError("it is hidden and outside the app, where secrets are kept")
        with open_without_links(real) as stream:
            return stream.read(MAX_IMAGE_BYTES + 1)


def _parts(name: str, data: bytes) -> list[JsonObject]:
    if image_type(data):
        return image_parts(name, size(len(data)), image_block(data))
    if len(data) > MAX_TEXT_BYTES:
        raise ValueError(f"it is over {size(MAX_TEXT_BYTES)}, and is no PNG, JPEG, GIF or WebP")
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return text_parts(name, size(len(data)), SECRETS.mask(data.decode("utf-8-sig")))
    raise ValueError("it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image")
