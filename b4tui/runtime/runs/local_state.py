"""What an app keeps in its own `.b4/`, which a replica in another folder cannot see."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from b4tui.runtime.loading.app_loader import LoadedApp


@dataclass(frozen=True)
class LocalState:
    folder: str
    """An id that is equal in processes with the same `.b4/`, even in different containers."""
    workspace: Path
    unshared: Sequence[str]
    """The config keys whose present values would make replicas give different results."""

    @classmethod
    def of(cls, loaded: LoadedApp) -> LocalState:
        config = loaded.config
        approvals, agui = config.approvals, config.server.agui
        remembers = any(each.route.memory or each.route.subagent_memories for each in loaded.routes)
        is_local = {
            "threadsStore": config.threads_store is None,
            "checkpointer": config.checkpointer is None,
            "permissions.store": loaded.rules.uses_saved_file(),
            "approvals.grantStore": approvals.grants != "off" and approvals.grant_store is None,
            "memory.store": remembers and config.memory.store is None,
            "server.agui.clientToolStore": agui.client_tools and agui.client_tool_store is None,
            "sandbox": config.sandbox is not None,
        }
        stat = loaded.app.state_dir.stat()
        folder = f"{_kernel()} {stat.st_dev} {stat.st_ino}"
        return cls(folder, loaded.app.workspace, [key for key, local in is_local.items() if local])

    def refusal(self) -> str:
        stores = ", ".join(key for key in self.unshared if key != "sandbox")
        causes = [f"Put these in Postgres too: {stores}."] if stores else []
        if "sandbox" in self.unshared:
            causes.append("A sandbox stays on one machine, so run the replicas from one folder.")
        opening = "Another replica uses this database, and cannot see this one's .b4/."
        return " ".join([opening, *causes])


def _kernel() -> str:
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_text().strip() if boot_id.exists() else socket.gethostname()
