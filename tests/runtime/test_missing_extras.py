"""A missing extra is installed from this copy's origin, since the name on an index is not ours."""

import sys

import pytest

from b4tui.core.app.folder import App
from b4tui.core.app.install_command import own_requirement
from b4tui.core.errors import B4Error
from b4tui.runtime.debugging.debugger import Debugger
from b4tui.runtime.tools.mcp.agent_servers import ServerPool


def test_mcp(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastmcp", None)
    with pytest.raises(TypeError) as refusal:
        ServerPool(App(tmp_path)).for_agent({"notes": {"command": "true"}})
    assert str(refusal.value).endswith(own_requirement("mcp"))


def test_debug(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "debugpy", None)
    monkeypatch.setattr(sys, "breakpointhook", sys.breakpointhook)
    with pytest.raises(B4Error) as refusal:
        Debugger(tmp_path).listen(0)
    assert str(refusal.value).endswith(own_requirement("debug"))
