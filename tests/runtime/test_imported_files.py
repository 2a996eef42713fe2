"""Which imported files are watched for a reload."""

import sys
from types import ModuleType

import pytest

from b4tui.runtime.loading.imported_files import imported_files


@pytest.mark.parametrize(
    ("folder", "is_watched"),
    [("shared-packages", True), ("site-packages", False), ("dist-packages", False)],
)
def test_only_installed_packages_are_left_out(tmp_path, monkeypatch, folder, is_watched):
    module = ModuleType("prices")
    module.__file__ = str(tmp_path / folder / "prices.py")
    monkeypatch.setitem(sys.modules, "prices", module)

    assert (module.__file__ in imported_files()) == is_watched
