"""What differs after Python 3.11, in a form that fails on 3.11 too."""

import asyncio
import sqlite3
from contextlib import closing

from b4tui.core.storage import sqlite
from b4tui.runtime.debugging import tracebacks
from b4tui.ui.shell.base_app import ModelApp


async def test_the_console_takes_back_the_task_factory_that_textual_sets():
    loop = asyncio.get_running_loop()
    stand_in = lambda loop, work, **options: asyncio.Task(work, loop=loop, **options)  # noqa: E731
    loop.set_task_factory(getattr(asyncio, "eager_task_factory", stand_in))
    async with ModelApp().run_test():
        assert loop.get_task_factory() is None


def test_sqlite_is_given_its_options_by_keyword_as_python_3_15_requires(monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path, /, **options: connect(path, **options))
    with closing(sqlite.connect(":memory:", sqlite3.Connection)) as connection:
        assert connection.execute("PRAGMA busy_timeout").fetchone() == (
            sqlite.BUSY_TIMEOUT_S * 1000,
        )


def test_an_error_is_reported_even_if_python_fails_to_describe_it(monkeypatch, tmp_path):
    def import_the_package_again(error):
        raise ModuleNotFoundError(str(error))

    monkeypatch.setattr(tracebacks, "format_exception_only", import_the_package_again)
    text = tracebacks.traceback_text(ModuleNotFoundError("No module named 'a.b'"), tmp_path)
    assert text == "ModuleNotFoundError: No module named 'a.b'"
