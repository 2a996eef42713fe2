"""What all the stores do about their tables, their pool and a server that goes away."""

import re
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from b4tui.core.config import ConfigError
from b4tui.core.errors import StoreError
from b4tui.sdk import postgres
from b4tui.sdk.postgres.database import PostgresDatabase, Schema
from b4tui.sdk.testing.shared import CALLERS, all_at_once
from tests.support.postgres import PASSWORD, sql
from tests.support.waiting import wait_until

THREAD = {"configurable": {"thread_id": "t"}}
FIRST_USE = {
    "b4tui_checkpoints_migrations": lambda pool: postgres.PostgresCheckpointer(pool).get_tuple(
        THREAD
    ),
    "b4tui_threads_migrations": lambda pool: postgres.PostgresThreadStore(pool).get_thread("t"),
    "b4tui_rules_migrations": lambda pool: postgres.PostgresPermissionStore(pool).load(),
    "b4tui_grants_migrations": lambda pool: postgres.PostgresGrantStore(pool).get("t", "i"),
    "b4tui_memories_migrations": lambda pool: postgres.PostgresMemoryStore(pool).get("m"),
}


def failure(call):
    with pytest.raises(StoreError) as caught:
        call()
    return str(caught.value)


def python(source, *arguments):
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("table", FIRST_USE)
def test_many_can_boot_at_once_and_a_newer_schema_is_refused(new_pool, url, table):
    # Under this default, one that had waited for the lock would not see what the first had done.
    strict = f"{url}&options=-cdefault_transaction_isolation%3Dserializable"
    pools = [new_pool(strict) for _ in range(CALLERS)]
    assert all_at_once(lambda number: FIRST_USE[table](pools[number])) == [None] * CALLERS
    sql(url, f"INSERT INTO {table} SELECT max(v) + 1 FROM {table}")
    assert "Upgrade b4tui" in failure(lambda: FIRST_USE[table](pools[0]))


def test_migrations_go_on_from_the_last_and_are_all_or_nothing(pool, url):
    def rows(*migrations):
        return PostgresDatabase(pool, Schema("versions", migrations)).read("SELECT * FROM t")

    first, second = "CREATE TABLE t AS SELECT 1 AS a", "ALTER TABLE t ADD b int DEFAULT 2"
    assert rows(first) == [(1,)]
    assert "division by zero" in failure(lambda: rows(first, second, "SELECT 1 / 0"))
    assert rows(first) == [(1,)]
    assert rows(first, second) == [(1, 2)]


def test_each_schema_has_tables_of_its_own(new_pool, pool, url):
    postgres.PostgresThreadStore(pool).create_thread("public")
    sql(url, "CREATE SCHEMA shop")
    shop = postgres.PostgresThreadStore(new_pool(f"{url}&options=-csearch_path%3Dshop,public"))
    shop.create_thread("shop")
    assert [thread.thread_id for thread in shop.list_threads()] == ["shop"]
    absent = postgres.PostgresThreadStore(new_pool(f"{url}&options=-csearch_path%3Dabsent"))
    assert "Create the schema" in failure(absent.list_threads)


def test_a_user_who_may_not_create_tables_can_use_those_that_exist(new_pool, pool, url):
    sql(url, f"CREATE USER clerk PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data")
    sql(url, "REVOKE CREATE ON SCHEMA public FROM public")
    clerk = new_pool(url.replace("admin:", "clerk:"))
    for use in FIRST_USE.values():
        assert "Let the pool's user create tables" in failure(lambda use=use: use(clerk))
        assert use(pool) is use(clerk) is None


def test_another_encoding_is_refused(new_pool, server):
    url = server.new_database("ENCODING LATIN1 TEMPLATE template0")
    assert "LATIN1" in failure(postgres.PostgresThreadStore(new_pool(url)).list_threads)


def test_the_apps_own_pool_is_left_as_it_was(url):
    with ConnectionPool(url, min_size=1, kwargs={"row_factory": dict_row}) as pool:
        postgres.PostgresThreadStore(pool).create_thread("\0")
        with pool.connection() as connection:
            assert not connection.autocommit
            rows = connection.execute("SELECT thread_id FROM b4tui_threads").fetchall()
    assert rows == [{"thread_id": "\x010000"}]


def test_a_restart_that_kills_every_pooled_connection_goes_unnoticed(new_pool, server, url):
    pool = new_pool(url, max_size=CALLERS)
    threads = postgres.PostgresThreadStore(pool)
    thread = threads.create_thread()
    with ExitStack() as stack:
        for _ in range(CALLERS):
            stack.enter_context(pool.connection())
    server.restart(signal.SIGQUIT)
    assert threads.list_threads() == [thread]


def test_a_call_waits_for_the_server_and_then_says_why_it_failed(new_pool, server, url):
    patient, hasty = new_pool(url, timeout=60), new_pool(url, timeout=0.3)
    thread = postgres.PostgresThreadStore(patient).create_thread()
    hasty.open(wait=True)
    server.stop()
    with ThreadPoolExecutor() as background:
        try:
            waiting = background.submit(postgres.PostgresThreadStore(patient).list_threads)
            message = failure(postgres.PostgresThreadStore(hasty).list_threads)
            wait_until(lambda: patient.get_stats().get("connections_errors", 0) > 2)
        finally:
            server.start()
        assert waiting.result() == [thread]
    assert str(server.folder) in message
    assert "Check that the server is running" in message


def test_a_call_that_is_cut_off_fails_and_the_next_one_works(pool):
    database = PostgresDatabase(pool, Schema("versions", []))
    cut_off = "SELECT pg_terminate_backend(pg_backend_pid())"
    assert "try again" in failure(lambda: database.write(cut_off))
    assert database.read("SELECT 1") == [(1,)]


def test_an_exhausted_pool_says_so(new_pool, url):
    pool = new_pool(url, max_size=1, timeout=0.1)
    pool.open(wait=True)
    with pool.connection():
        assert "max_size from 1" in failure(postgres.PostgresThreadStore(pool).list_threads)


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("hunter2", "password authentication failed"),
        ("a@hunter2", "percent-encode"),
        ("12/hunter2", "percent-encode"),
        ("%hunter2", "percent-encode"),
    ],
)
def test_no_error_shows_the_password(new_pool, server, caplog, password, cause):
    url = server.url(password=password)
    for make_pool in (new_pool, lambda url: ConnectionPool(url, open=False)):
        with pytest.raises(StoreError, match=cause) as caught:
            postgres.PostgresThreadStore(make_pool(url)).list_threads()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_mistaken_argument_is_refused_at_once(pool, url):
    assert "not str" in failure(lambda: postgres.PostgresThreadStore(url))
    for options in ({"allow": {"bash": "ls"}}, {"deny": {"Bash": ["rm"]}}, {"mode": "off"}):
        with pytest.raises(ConfigError, match=f"permissions.{next(iter(options))}"):
            postgres.PostgresPermissionStore(pool, **options)


def test_a_process_that_leaves_its_pool_open_exits_quietly(url):
    source = (
        "import sys; from b4tui.sdk.postgres import *\n"
        "store = PostgresThreadStore(create_pool(sys.argv[1])); print(store.list_threads())"
    )
    ended = python(source, url)
    assert (ended.stdout, ended.stderr) == ("[]\n", "")


def test_without_the_extra_the_error_says_what_to_install():
    ended = python("import sys; sys.modules['psycopg'] = None; import b4tui.sdk.postgres")
    assert re.search(r"pip install .*\[postgres\]", ended.stderr.splitlines()[-1])
