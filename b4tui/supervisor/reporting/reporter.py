"""Passing the runtime's status, the app's description and the log to the console."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from b4tui.core.app.description import AppDescription
from b4tui.core.text import safe
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.reporting.log import MAX_LINE_LENGTH, LogLine, RuntimeLog
from b4tui.supervisor.reporting.status import RuntimeStatus


@dataclass
class Reporter:
    secrets: Secrets
    log: RuntimeLog
    on_status: Callable[[RuntimeStatus], None] | None
    on_description: Callable[[AppDescription], None] | None
    on_log: Callable[[LogLine], None] | None
    status: RuntimeStatus = field(default=RuntimeStatus("starting"))
    description: AppDescription | None = None

    def set_status(self, status: RuntimeStatus) -> None:
        lines = (
            safe.prose(line, MAX_LINE_LENGTH) for line in safe.prose(status.detail).split("\n")
        )
        status = replace(status, detail="\n".join(lines))
        if status == self.status:
            return
        self.status = status
        self.note(_summarise(status))
        if status.phase == "ready" and status.debug_port and not status.reload_waiting:
            self.note(status.debug_warning)
        if self.on_status:
            self.on_status(status)

    def set_description(self, description: AppDescription) -> None:
        self.description = description
        if self.on_description:
            self.on_description(description)

    def output(self, source: str, text: str) -> None:
        line = self.log.add(source, text)
        if self.on_log:
            self.on_log(line)

    def note(self, text: str) -> None:
        for line in text.split("\n"):
            self.output("supervisor", line)


def _summarise(status: RuntimeStatus) -> str:
    if status.reload_waiting:
        return "Waiting for the runs in progress to end before reloading"
    if status.phase == "ready":
        return f"Ready at {status.url}" + (", shared" if status.shared else "")
    # The rest of a crash's detail is output, which the log already has.
    detail = status.detail.partition("\n")[0] if status.phase == "crashed" else status.detail
    return status.phase.capitalize() + (f": {detail}" if detail else "")
