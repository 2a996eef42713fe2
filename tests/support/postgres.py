"""A real Postgres server, reached by a socket in a folder of its own."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.support.manual import examples
from tests.support.waiting import wait_until

PASSWORD = "correct-horse"
GUIDE_FILES = examples("postgres", "Set it up") | examples("custom-stores", "Stores")


def missing(what):
    reason = f"{what}. Run `scripts/install-postgres DIR`, and put DIR/bin on PATH."
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


class Server:
    def __init__(self):
        # Not under pytest's folder: another user cannot enter that, and a socket's path is short.
        self.folder = Path(tempfile.mkdtemp(prefix="b4tui-pg-"))
        self._process = None
        self._serials = count()
        self._options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    @classmethod
    @contextmanager
    def running(cls):
        server = cls()
        try:
            server.create()
            server.start()
            yield server
        finally:
            server.remove()

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        # ICU's order differs from Python's, as that of most servers does.
        options = "-D data -U admin -A password --pwfile password -E UTF8 --no-sync --locale C"
        command = ["initdb", *options.split(), "--locale-provider=icu", "--icu-locale=en"]
        made = subprocess.run(command, capture_output=True, text=True, **self._options)
        assert made.returncode == 0, made.stderr

    def start(self):
        command = ["postgres", "-D", "data", "-k", self.folder, "-h", "", "-F"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._options)
        wait_until(self._answers)

    def stop(self, how=signal.SIGINT):
        """SIGINT is Postgres's fast shutdown, and SIGQUIT a crash."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    @property
    def pid(self):
        return self._process.pid

    def restart(self, how=signal.SIGINT):
        self.stop(how)
        self.start()

    def remove(self):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def url(self, database="postgres", user="admin", password=PASSWORD):
        return f"postgresql://{user}:{password}@/{database}?host={self.folder}&port=5432"

    def new_database(self, options=""):
        name = f"test{next(self._serials)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_databases(self):
        """Removing their files takes far longer once those have reached the disk."""
        for (name,) in sql(self.url(), "SELECT datname FROM pg_database WHERE datname ~ '^test'"):
            sql(self.url(), f"DROP DATABASE {name} WITH (FORCE)")

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return sql(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def sql(url, statement, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None
