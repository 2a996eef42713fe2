import pytest

from tests.memory.desk import library_of
from tests.support.apps import write_app


@pytest.fixture
def app(tmp_path):
    return write_app(tmp_path / "app", {"src/app/echo/index.py": "def workflow(x): return x"})


@pytest.fixture
def library(app):
    return library_of(app)


@pytest.fixture
def store(library):
    return library.origin.store
