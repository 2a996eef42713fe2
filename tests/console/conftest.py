import pytest

from b4tui.core.app.folder import App
from tests.support.apps import write_files
from tests.support.b4_server import B4Server
from tests.support.console import attached


@pytest.fixture
def b4_server():
    with B4Server() as server:
        yield server


@pytest.fixture
def b4_target(b4_server):
    """The stand-in as a bare server, whose journal is in the test's own home folder."""
    return attached(b4_server.url)


@pytest.fixture
def node_app(tmp_path):
    return App(write_files(tmp_path / "node-app", {"b4.config.ts": "export default {}"}), "node")
