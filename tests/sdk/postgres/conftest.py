from contextlib import ExitStack, closing

import pytest

from b4tui.sdk.postgres import create_pool
from tests.support.postgres import missing, sql


@pytest.fixture
def server(postgres_server):
    return postgres_server


@pytest.fixture
def pgvector(server):
    if not sql(server.url(), "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        missing("This Postgres has no pgvector")


@pytest.fixture
def url(postgres_url):
    return postgres_url


@pytest.fixture
def new_pool():
    with ExitStack() as stack:
        yield lambda url, **options: stack.enter_context(closing(create_pool(url, **options)))


@pytest.fixture
def pool(new_pool, url):
    return new_pool(url)
