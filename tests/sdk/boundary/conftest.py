import sys

import pytest

from b4tui.core.app.folder import App
from b4tui.core.config import parse_config
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.runtime.tools.shell_commands import CommandRunner


@pytest.fixture
def app(tmp_path):
    app = App(tmp_path.resolve() / "app")
    app.workspace.mkdir(parents=True)
    (app.root / ".env").write_text("API_KEY=from-the-env-file\n")
    return app


@pytest.fixture
def runner(app):
    """Makes the app's runner, with these as its `shell` key."""

    def make(*, mode="interactive", config=None, **shell):
        parsed = parse_config({"shell": shell, **(config or {})})
        return CommandRunner(parsed, ProtectedPaths(app, app.root / ".env"), mode)

    return make


@pytest.fixture(params=[1, 3, 4, None], ids=lambda cap: f"abi-{cap or 'newest'}")
def abi(request, monkeypatch):
    """Caps Landlock at what an older kernel has."""
    if sys.platform != "linux":
        pytest.skip("Landlock is Linux's")
    from b4tui.sdk.backends.boundary import linux

    capped = min(filter(None, [request.param, linux.landlock_abi()]))
    monkeypatch.setattr(linux, "landlock_abi", lambda: capped)
    return capped
