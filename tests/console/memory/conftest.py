import pytest

from tests.support.apps import write_app
from tests.support.memory import service_of


@pytest.fixture
def app(tmp_path):
    return write_app(tmp_path / "app", {"src/app/echo/index.py": "def workflow(x): return x"})


@pytest.fixture
def memory_service(app):
    return service_of(app)


@pytest.fixture
def store(memory_service):
    return memory_service.origin.store
