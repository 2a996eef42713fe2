"""A folder that is no app, but has very many below it."""

import pytest

from b4tui.core.app.folder import MAX_LISTED_APPS, NoAppError, find_app
from tests.support.apps import write_files


def test_the_error_lists_only_the_first(tmp_path):
    write_files(tmp_path, {f"app{n}/b4.config.py": "" for n in range(MAX_LISTED_APPS + 5)})
    with pytest.raises(NoAppError, match="and 5 more") as raised:
        find_app(tmp_path)
    assert str(raised.value).count("--cwd") == MAX_LISTED_APPS
