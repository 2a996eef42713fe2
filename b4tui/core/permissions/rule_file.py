"""`.b4/permissions.json`: the rules that "always" saves."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.permissions.rules import EFFECTS, KEYS, Entry, Rule, RuleSet
from b4tui.core.storage.files import replace_file
from b4tui.core.text.json_text import JsonObject, dump_json

LOCK_TIMEOUT_S = 10
MAX_BYTES = 32 << 20


class RuleFile:
    """The file of rules. One that makes no sense is reported, never overwritten. Calls block."""

    def __init__(self, app: App) -> None:
        self._app = app
        self.path = app.state_dir / "permissions.json"

    def read(self) -> RuleSet:
        document = self._load()
        return RuleSet(document.get("allow", {}), document.get("deny", {}))

    def unreadable_to_b4(self) -> bool:
        """Whether it has a BOM or is UTF-16, which we read and `JSON.parse` does not."""
        with suppress(OSError), self.path.open("rb") as file:
            return json.detect_encoding(file.read(4)) != "utf-8"
        return False

    def allow(self, rules: Iterable[Rule]) -> None:
        self.change(add=[Entry("allow", rule.key, rule.pattern) for rule in rules])

    def change(
        self, add: Iterable[Entry] = (), remove: Iterable[Entry] = ()
    ) -> tuple[list[Entry], list[Entry]]:
        """Change the file in one write that keeps all else, and return what really changed."""
        added, removed = [], []
        with self._editing() as document:
            for entry in remove:
                patterns = document.get(entry.effect, {}).get(entry.key, [])
                if entry.pattern in patterns:
                    patterns[:] = [pattern for pattern in patterns if pattern != entry.pattern]
                    removed.append(entry)
            for entry in add:
                patterns = document.setdefault(entry.effect, {}).setdefault(entry.key, [])
                if entry.pattern not in patterns:
                    patterns.append(entry.pattern)
                    added.append(entry)
        return added, removed

    @contextmanager
    def _editing(self) -> Iterator[JsonObject]:
        # The lock is the one that B4's own writer takes: an exclusive transaction on an empty file.
        self._app.make_state_dirs()
        lock_path = self.path.with_name("permissions.lock.sqlite")
        try:
            with closing(sqlite3.connect(lock_path, timeout=LOCK_TIMEOUT_S)) as lock:
                lock.execute("PRAGMA journal_mode=MEMORY")
                lock.execute("BEGIN EXCLUSIVE")
                document = self._load()
                yield document
                replace_file(self.path, f"{dump_json(document, indent=2)}\n".encode())
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"Cannot save {self.path}: {error}. Check its permissions and the free disk space."
            ) from error

    def _load(self) -> JsonObject:
        try:
            if self.path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
            document = json.loads(self.path.read_bytes(), object_pairs_hook=_without_repeats)
            _check_shape(document)
        except FileNotFoundError:
            return {"version": 1, "allow": {}, "deny": {}}
        except (OSError, ValueError, RecursionError) as error:
            raise StoreError(
                f"Cannot read {self.path}: {error}. Fix the file, or delete it to drop its rules."
            ) from error
        # B4 refuses a file with no version, so a rewrite adds it.
        return {"version": 1, **document}


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Refuse a repeated key, since JSON keeps the last and could silently drop a deny rule."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'the key "{key}" appears {count} times')
    return dict(pairs)


def _check_shape(document: Any) -> None:
    if not isinstance(document, dict):
        raise ValueError('it must hold an object with "allow" and "deny"')
    if document.get("version", 1) != 1:
        raise ValueError(f'"version" must be 1, not {dump_json(document["version"])}')
    _check_spelling(document, EFFECTS)
    for effect in EFFECTS:
        rules = document.get(effect, {})
        if not isinstance(rules, dict):
            raise ValueError(f'"{effect}" must be an object, such as {{"bash": ["ls"]}}')
        _check_spelling(rules, KEYS)
        for key, patterns in rules.items():
            if not isinstance(patterns, list) or not all(isinstance(p, str) for p in patterns):
                raise ValueError(f'"{effect}.{key}" must be a list of strings, such as ["ls"]')


def _check_spelling(keys: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a known key in another case, whose rules would do nothing. Unknown keys stay."""
    spellings = {key.lower(): key for key in known}
    for key in keys:
        if (right := spellings.get(key.strip().lower(), key)) != key:
            raise ValueError(f'"{key}" must be spelt "{right}"')
