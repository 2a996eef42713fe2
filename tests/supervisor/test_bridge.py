import pytest

from b4tui.core.errors import AppError
from b4tui.core.text.secrets import MASK
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.python import child_command
from tests.support.supervisor import probe_app, processes_in

NOISY_CONFIG = """
import os, subprocess, sys
print('{"event": "failed"}')
os.write(1, b"half a line")
assert sys.stdin.read() == ""
subprocess.Popen(["sleep", "600"], start_new_session=True)
config = {"env": "settings.env", "permissions": {"mode": "non-interactive"}}
"""


async def test_an_app_is_described_whatever_it_prints_or_starts(tmp_path):
    app = probe_app(tmp_path, {"b4.config.py": NOISY_CONFIG})
    description = await describe_app(app)
    assert [route.key for route in description.routes] == ["/probe#workflow"]
    assert description.config["env"] == "settings.env"
    assert description.env_file == app.root / "settings.env"
    assert description.permissions_mode == "non-interactive"
    assert processes_in(app.root) == []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("\nconfig = {", r"b4\.config\.py:2: "),
        ("import sys\nsys.exit(0)", r"b4\.config\.py:2: "),
        ("import os\nprint('last words')\nos._exit(4)", "exited with code 4.\nlast words"),
    ],
)
async def test_a_broken_config_is_an_app_error(tmp_path, config, expected):
    with pytest.raises(AppError, match=expected):
        await describe_app(probe_app(tmp_path, {"b4.config.py": config}))


async def test_a_config_that_hangs_is_stopped_at_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(child_command, "LOAD_TIME_LIMIT_S", 3)
    monkeypatch.setattr(child_command, "_BACKSTOP_S", 60)  # It also counts the child's imports.
    app = probe_app(tmp_path, {"b4.config.py": "import time\ntime.sleep(600)"})
    with pytest.raises(AppError, match=r"b4\.config\.py:2: The app was still loading after 3 s"):
        await describe_app(app)
    assert processes_in(app.root) == []


async def test_an_error_does_not_show_a_secret(tmp_path):
    files = {
        "b4.config.py": 'config = {"env": "keys.env"}',
        "keys.env": "SHOP_API_KEY=sk-0123456789",
        "src/app/bad/index.py": "import os\nraise ValueError(os.environ['SHOP_API_KEY'])",
    }
    with pytest.raises(AppError, match=MASK):
        await describe_app(probe_app(tmp_path, files))


async def test_files_named_like_standard_modules_do_not_shadow_them(tmp_path, monkeypatch):
    names = ["json", "socket", "signal", "subprocess", "b4tui"]
    app = probe_app(tmp_path, {f"{name}.py": "raise SystemExit(9)" for name in names})
    monkeypatch.chdir(app.root)
    monkeypatch.setenv("PYTHONPATH", ":.")
    assert (await describe_app(app)).routes
