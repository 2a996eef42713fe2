"""An app's `.venv`, with and without b4tui in it."""

import json
import shlex
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import pytest

from b4tui.core.app import install_command
from b4tui.core.errors import AppError
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.python.app_venv import AppVenv, import_advice
from tests.support.apps import write_files
from tests.support.supervisor import probe_app

OTHER_B4TUI = {"b4tui/__init__.py": "raise TypeError('another version')"}


@pytest.fixture
def app(tmp_path):
    app = probe_app(tmp_path / "app")
    venv.create(app.root / ".venv", symlinks=True)
    return app


def install(app, files):
    write_files(AppVenv.of(app).packages, files)


async def fault_of(app, config):
    write_files(app.root, {"b4.config.py": config})
    with pytest.raises(AppError) as raised:
        await describe_app(app)
    return raised.value.message


async def test_its_packages_are_lent_whatever_b4tui_it_has(app, tmp_path):
    write_files(tmp_path, {"shared/prices.py": ""})
    files = {
        "shop.py": "",
        "shared.pth": str(tmp_path / "shared"),
        "pydantic/__init__.py": "raise TypeError('too old for the runtime')",
        "pydantic-1.0.dist-info/METADATA": "",
        "b4tui-0.0.1.dist-info/METADATA": "",
    }
    install(app, files | OTHER_B4TUI)
    write_files(app.root, {"b4.config.py": "import shop, prices\nconfig = {}"})
    assert str(tmp_path / "shared/prices.py") in (await describe_app(app)).sources
    assert f"pydantic {version('pydantic')} for 1.0" in AppVenv.of(app).overridden()


async def test_with_our_version_it_runs_the_app_itself_but_on_our_code(app):
    files = {
        f"b4tui-{version('b4tui')}.dist-info/METADATA": "",
        "libraries.pth": f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})",
    }
    install(app, files | OTHER_B4TUI)
    fault = await fault_of(app, "import sys\nraise ValueError(sys.prefix)")
    assert fault.endswith(str(app.root / ".venv"))


async def test_a_failed_import_says_what_to_install(app):
    pip = f"{app.root}/.venv/bin/python -m pip install"
    install(app, {"fast/__init__.py": "import fast.built_for_another_python"})
    command = (await fault_of(app, "import fast")).rpartition("run: ")[2]
    assert command.startswith(pip)
    assert Path(shlex.split(command)[-1], "pyproject.toml").exists()

    assert import_advice(app, "No module named 'absent'").endswith(f"`absent`: {pip} PACKAGE")
    assert import_advice(app, "No module named 'src.absent'") == ""
    with (app.root / ".venv/pyvenv.cfg").open("a") as settings:
        settings.write("uv = 0.9.0\n")
    assert "uv pip install --python" in import_advice(app, "No module named 'absent'")
    (app.root / ".venv/lib" / f"python3.{sys.version_info.minor}").rename(
        app.root / ".venv/lib/python3.9"
    )
    assert "Make .venv anew with Python 3.11" in import_advice(app, "ImportError: x")


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "file:///gone/b4tui", "dir_info": {}}, f"{install_command.CLONE}[postgres]"),
        (
            {"url": "https://git.invalid/b", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "b4tui[postgres] @ git+https://git.invalid/b@abc",
        ),
        ("no record", f"{install_command.CLONE}[postgres]"),
    ],
)
def test_b4tui_is_never_to_be_installed_by_its_bare_name(
    tmp_path, monkeypatch, origin, requirement
):
    name = "RECORD" if origin == "no record" else "direct_url.json"
    write_files(
        tmp_path / "b4tui-1.dist-info", {name: json.dumps(origin), "METADATA": "Name: b4tui"}
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert shlex.split(install_command.own_requirement("postgres")) == [requirement]
