"""The routes that fail to load, which a development runtime lists and refuses to run."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from b4tui.core.app.description import Fault
from b4tui.core.app.routes import Route, has_memory_file
from b4tui.core.errors import AppError
from b4tui.core.text.secrets import environment_secrets
from b4tui.runtime.debugging.tracebacks import traceback_text
from b4tui.runtime.errors import RequestError

_OTHER_KIND = re.compile(rb"^(?:async )?(?:def )?(graph|chain|workflow)\b", re.MULTILINE)


@dataclass
class BrokenRoutes:
    root: Path
    are_kept: bool
    """Whether the app goes on loading without them. If not, the first fault stops it."""
    routes: dict[str, Route] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    """Each distinct fault once, since a shared file may break many routes."""

    @contextmanager
    def loading(self, route_id: str, entry: Path, kind: str = "") -> Iterator[None]:
        """Wrap all the loading of one route, so that it is either whole or not served.

        `kind` is not known until the route's entry file has run.
        """
        try:
            with unreadable_as_fault(self.root):
                yield
        except AppError as error:
            if not self.are_kept:
                raise
            self._add(Route(route_id, kind or _likely_kind(entry), str(entry)), error)

    def has(self, route_key: str | None) -> bool:
        """Whether a route is broken. Only the id counts, since its kind may be a guess."""
        return bool(route_key and Route.parse(route_key).id in self.routes)

    def refuse(self, route_key: str | None) -> None:
        if route_key and (route := self.routes.get(Route.parse(route_key).id)):
            raise RequestError(409, route.refusal, "route_not_loaded")

    def refuse_memory_review(self) -> None:
        """Refuse if a `memory.py` is unread: it says which fact a candidate replaces."""
        for route in self.routes.values():
            if route.has_unread_memory():
                self.refuse(route.key)

    def _add(self, route: Route, error: AppError) -> None:
        mask = environment_secrets().mask
        fault = Fault(mask(error.message), error.file, error.line)
        self.routes[route.id] = route = replace(
            route, description="✗ This route does not load", fault=str(fault.error())
        )
        if fault not in self.faults:
            self.faults.append(fault)
            if error.__cause__:
                print(mask(traceback_text(error.__cause__, self.root)), file=sys.stderr)
        print(route.refusal, file=sys.stderr)


@contextmanager
def unreadable_as_fault(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        file = os.path.relpath(error.filename, root)
        raise AppError(f"Cannot read this: {error.strerror}.", file) from error


def _likely_kind(entry: Path) -> str:
    """The kind of a route whose entry file does not run, and may not even parse.

    A route with a memory always counts as an agent, so that no review rests on the file's text.
    """
    with suppress(OSError):
        if has_memory_file(entry.parent):
            return "agent"
        text = entry.read_bytes()
        if b"Agent(" not in text and (found := _OTHER_KIND.search(text)):
            return found[1].decode()
    return "agent"
