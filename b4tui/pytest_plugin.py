"""The pytest fixtures. pytest imports this in every project, so it loads nothing until used."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from b4tui.testing import AppUnderTest


@pytest.fixture
def b4_root(request: pytest.FixtureRequest) -> Path:
    """Where `b4_app` looks for the app: in this folder, then in those above it."""
    return request.path.parent


@pytest.fixture
def b4_app(b4_root: Path) -> Iterator[AppUnderTest]:
    """The app, loaded in this process. Its runs have stores and a workspace of their own."""
    from b4tui.testing import AppUnderTest

    with AppUnderTest(b4_root) as app:
        yield app
