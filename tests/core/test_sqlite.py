import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from b4tui.core.app.folder import App
from b4tui.core.storage.sqlite import Database
from b4tui.runtime.runners.agent.checkpoints import open_checkpoints


def write_a_table(app, path):
    with Database(path, [["CREATE TABLE notes (text)"]]).transaction():
        pass


def open_the_checkpoints(app, path):
    with open_checkpoints(app, None):
        pass


@pytest.mark.parametrize("create", [write_a_table, open_the_checkpoints])
def test_a_file_that_another_is_creating_is_waited_for(tmp_path, create):
    app = App(tmp_path)
    app.make_state_dirs()
    path = app.state_dir / "checkpoints.py.sqlite"
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(path)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        creating = pool.submit(create, app, path)
        assert wait([creating], timeout=0.2).not_done
        rival.rollback()
        creating.result()
    with closing(sqlite3.connect(path)) as reader:
        assert reader.execute("PRAGMA journal_mode").fetchone() == ("wal",)
