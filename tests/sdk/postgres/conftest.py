import os
import shutil
from contextlib import ExitStack, closing

import pytest

from b4tui.sdk.postgres import create_pool
from tests.support.postgres import Server, sql


def missing(what):
    reason = f"{what}. Run `scripts/install-postgres DIR`, and put DIR/bin on PATH."
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def no_settings_for_another_server(monkeypatch):
    for name in list(os.environ):
        if name.startswith("PG") or name == "DATABASE_URL":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def server():
    if not (shutil.which("postgres") and shutil.which("initdb")):
        missing("postgres and initdb are not on PATH")
    server = Server()
    try:
        server.create()
        server.start()
        yield server
    finally:
        server.remove()


@pytest.fixture
def pgvector(server):
    if not sql(server.url(), "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        missing("This Postgres has no pgvector")


@pytest.fixture
def url(server):
    """Of an empty database."""
    return server.new_database()


@pytest.fixture
def new_pool():
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(closing(create_pool(url, **options)))


@pytest.fixture
def pool(new_pool, url):
    return new_pool(url)
