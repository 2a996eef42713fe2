"""A small process that keeps a runtime alive after its owner has quit, while others use it.

It inherits the owner's ends of the runtime's sockets and pipes. When it exits they close, and the
guardian ends the runtime as it would have at the owner's exit.

Usage: python -m b4tui.supervisor.sharing.keeper ROOT FD...
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from b4tui.core.app.folder import App
from b4tui.core.storage.files import file_version
from b4tui.supervisor.sharing.ownership_lock import OwnershipLock

POLL_S = 0.1


def start_keeper(app: App, descriptors: Sequence[int]) -> int:
    """Start a keeper and return its pid. It gets none of our streams, so no pipeline waits."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(app.root), *map(str, descriptors)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=descriptors,
        start_new_session=True,
    ).pid


def keep(app: App, descriptors: Sequence[int]) -> None:
    """Return once the runtime has no user, has ended, or is to be reloaded."""
    ownership = OwnershipLock(app)
    ownership.open_users_lock()
    request = file_version(ownership.reload_file)
    while not ownership.shut_out_users() and file_version(ownership.reload_file) == request:
        # The runtime would block on a full pipe.
        for descriptor in select.select(descriptors, [], [], POLL_S)[0]:
            with suppress(BlockingIOError):
                if not os.read(descriptor, 2**16):
                    return
    ownership.withdraw()


if __name__ == "__main__":
    keep(App(Path(sys.argv[1])), [int(number) for number in sys.argv[2:]])
