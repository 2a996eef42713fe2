import os
import shutil
import sys
from pathlib import Path

import pytest

from b4tui.core.app.folder import App
from tests.support.apps import write_files

PACKAGES = Path(sys.prefix, "node/node_modules")
FILES = {
    "package.json": '{"type": "module"}',
    "b4.config.ts": "export default {}",
    "src/app/garden/index.ts": """
        const tools = { approve: ["sow"] }
        export default { [Symbol.for("b4.agent")]: true, model: "gpt-5-mini", tools }
    """,
    "src/app/garden/tools/sow.ts": "/** Sow a bed. */\nexport default () => 1",
}


@pytest.fixture
def node():
    if (found := shutil.which("node")) and (PACKAGES / "tsx").exists():
        return found
    end = pytest.fail if os.environ.get("CI") else pytest.skip
    return end("needs Node, and the tsx that `scripts/install dev` then adds")


@pytest.fixture
def node_reports(node, tmp_path, monkeypatch):
    """Have the real Node claim a version."""

    def report(version):
        script = f'#!/bin/sh\n[ "$1" = --version ] && echo {version} || exec {node} "$@"\n'
        write_files(tmp_path / "bin", {"node": script})
        (tmp_path / "bin/node").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return report


@pytest.fixture
def app(tmp_path, node_reports):
    """In a monorepo, whose root has tsx and a stand-in for `b4`."""
    node_reports("v24.1.0")
    modules = tmp_path / "node_modules"
    (modules / ".bin").mkdir(parents=True)
    for name in ("tsx", "zod"):
        (modules / name).symlink_to(PACKAGES / name)
    Path(shutil.copy(Path(__file__).with_name("stand_in.mjs"), modules / "b4.mjs")).chmod(0o755)
    (modules / ".bin/b4").symlink_to(modules / "b4.mjs")
    return App(write_files(tmp_path / "my app", FILES), "node")
