import pytest

from tests.support.apps import write_app
from tests.support.memory import library_of


@pytest.fixture
def app(tmp_path):
    return write_app(tmp_path / "app", {"src/app/echo/index.py": "def workflow(x): return x"})


@pytest.fixture
def library(app):
    return library_of(app)


@pytest.fixture
def store(library):
    return library.origin.store
