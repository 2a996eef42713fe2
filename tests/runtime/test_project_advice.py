"""What the author of a LangGraph project is told where b4tui differs from `langgraph dev`."""

import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.deployed.loading import load_deployed
from tests.support.apps import write_files
from tests.support.projects import write_project
from tests.support.terminal import run


def test_a_deployed_app_that_fails_to_load_says_that_its_env_file_was_not_read(tmp_path):
    code = "import os\nos.environ['DESK_KEY']"
    write_project(tmp_path, {"needs_key.py": code}, graphs={"agent": "./needs_key.py:graph"})
    with pytest.raises(AppError, match=r"^needs_key.py:2: KeyError: 'DESK_KEY'$"):
        load_deployed(tmp_path)
    write_files(tmp_path, {".env": "DESK_KEY=1"})
    with pytest.raises(AppError, match=r"^needs_key.py:2: .*\nA deployed app does not read \.env"):
        load_deployed(tmp_path)


def test_memory_commands_say_that_they_leave_out_the_store(tmp_path):
    write_project(tmp_path, {})
    found = run("memory", "search", "tea", cwd=tmp_path)
    assert found.returncode == 0
    assert "do not cover the LangGraph store" in found.stderr


def test_a_build_for_langsmith_is_refused_as_needless(tmp_path):
    write_project(tmp_path)
    built = run("build", "--target", "langsmith", cwd=tmp_path)
    assert built.returncode == 1
    assert built.stderr.endswith("as it is, so it needs no langsmith target.\n")
