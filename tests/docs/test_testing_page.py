"""The examples of docs/testing.md, run by a real pytest on the sample app."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from b4tui.demo.copying import copy_sample
from tests.support.apps import write_files

ROOT = Path(__file__).parents[2]
MORE = """
    import os, sys
    import pytest
    from b4tui.sdk import Reply, ToolCall
    from b4tui.testing import TurnError

    DEPLOY = [Reply(tool_calls=[ToolCall("deploy", {"environment": "staging"})]), "Done."]

    def test_a_tool_that_is_not_named_does_not_run(b4_app):
        with pytest.raises(TurnError, match="deploy did not run"):
            b4_app.run("/release", "Go", replies=DEPLOY, answers={"deploy": "once"})

    async def test_a_prompt_needs_an_answer_in_an_async_test_too(b4_app):
        assert os.environ["SHOP"] == "open"
        with pytest.raises(TurnError, match="raised a prompt"):
            b4_app.run("/release", "Go", replies=DEPLOY, run=["deploy"])

    def test_the_env_file_is_forgotten_afterwards():
        assert "SHOP" not in os.environ
"""


def files_of(root):
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


def test_the_examples_pass_and_leave_the_app_as_it_was(tmp_path, monkeypatch):
    page = (ROOT / "docs/testing.md").read_text()
    examples = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    app = copy_sample(tmp_path / "shop")
    write_files(app.root, examples | {"tests/test_more.py": MORE, ".env": "SHOP=open\n"})
    before = files_of(app.root)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    plugins = ("-p", "b4tui.pytest_plugin", "-p", "asyncio", "-p", "no:cacheprovider")
    command = [sys.executable, "-B", "-m", "pytest", *plugins, "--asyncio-mode=auto", app.root]

    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert f"{page.count('def test_') + 3} passed" in ran.stdout, ran.stdout + ran.stderr
    assert files_of(app.root) == before


def test_the_plugin_is_registered_and_loads_nothing_until_it_is_used():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [module] = project["entry-points"]["pytest11"].values()
    code = (
        f"import sys, pytest; known = set(sys.modules); import {module};"
        "print(*sorted(set(sys.modules) - known))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == ["b4tui", module]
