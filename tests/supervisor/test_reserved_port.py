"""The runtime's port is kept from others while nothing listens on it."""

import socket
import sys

import psutil
import pytest

from b4tui.supervisor.sharing.ownership_lock import OwnershipLock
from tests.support.supervisor import probe_app, save, supervised
from tests.support.waiting import eventually


def is_listening(port):
    return any(c.status == "LISTEN" and c.laddr.port == port for c in psutil.net_connections())


def is_free(port):
    with socket.socket() as other:
        try:
            other.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a port be reserved")
async def test_the_port_is_reserved_while_the_app_does_not_load(tmp_path):
    app = probe_app(tmp_path, {"b4.config.py": "1 / 0"})
    async with supervised(app, watch=False) as running:
        await running.next("failed")
        lock = OwnershipLock(app)
        port = await eventually(lambda: (state := lock.read()) and state.port)
        await eventually(lambda: not is_listening(port))
        assert not is_free(port)
        save(app, "b4.config.py", "config = {}")
        running.supervisor.reload_now()
        await running.next("ready", url=f"http://127.0.0.1:{port}")
