"""Keeping large tool outputs out of the model's context."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from b4tui.core.config.model import ToolOutput
from b4tui.core.errors import StoreError
from b4tui.core.offloads.output_folder import OutputError, OutputFolder
from b4tui.core.offloads.stub import char_count, failure_text, stub_text
from b4tui.core.text.characters import well_formed
from b4tui.core.text.error_text import error_text

# These are how the model reads an offloaded output.
ALWAYS_EXEMPT = ("readFile", "listDir")

logger = logging.getLogger(__name__)


class OutputStore(Protocol):
    def save(self, tool: str, call_id: str, content: str) -> str: ...

    def collect(self, *, ttl_ms: int, max_bytes: int, keep: str) -> None: ...


class Offloader:
    """Saves large outputs: in the thread's sandbox, or on this machine whatever the backend."""

    def __init__(self, folder: OutputStore, settings: ToolOutput) -> None:
        self._folder = folder
        self._settings = settings
        self._collected_at = -math.inf
        self.before_save: Callable[[], None] = lambda: None
        """Raises a `StoreError` if a saved output could not be read back. It may block."""

    def wants(self, tool: str, content: str) -> bool:
        exempt = tool in ALWAYS_EXEMPT or tool in self._settings.no_offload_tools
        return not exempt and char_count(content) > self._settings.offload_threshold_chars

    def offload(self, tool: str, call_id: str, content: str) -> str:
        """Save an output and return the stub for it. Blocks."""
        limits = {
            "threshold": self._settings.offload_threshold_chars,
            "preview_lines": self._settings.preview_lines,
        }
        try:
            self.before_save()
            path = self._folder.save(tool, call_id, content)
        except (OSError, OutputError, StoreError) as error:
            return well_formed(failure_text(content, error_text(error), **limits))
        self._collect(keep=path)
        return well_formed(stub_text(content, path, **limits))

    def find(self, path: str) -> Path | None:
        """The output on this machine that a tool's `path` names, if it names one. Blocks."""
        if not isinstance(self._folder, OutputFolder):
            return None
        wanted = Path(os.path.normpath(self._folder.path.parent / path))
        if wanted.parent == self._folder.path:
            with suppress(OutputError):
                return self._folder.resolve(wanted.name)
        return None

    def _collect(self, keep: str) -> None:
        settings, now = self._settings, time.monotonic()
        if (now - self._collected_at) * 1000 >= settings.gc_throttle_ms:
            self._collected_at = now
            try:
                self._folder.collect(
                    ttl_ms=settings.ttl_ms, max_bytes=settings.max_bytes, keep=keep
                )
            except (OSError, OutputError) as error:
                logger.warning("Could not collect old tool outputs: %s", error)
