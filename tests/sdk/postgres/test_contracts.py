"""The one contract of each store, on its file form and its Postgres form."""

from contextlib import ExitStack, closing

import pytest

from b4tui.core.app.folder import App
from b4tui.core.approvals.grants import SqliteGrantStore
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Policy, Rule, RuleSet
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.sdk import postgres, testing
from b4tui.sdk.history.file_saver import FileSaver


class FilePermissionStore:
    """The runtime's use of `permissions.json`, under a store's method names."""

    mode = "interactive"

    def __init__(self, app):
        self._file = RuleFile(app)

    def load(self):
        self._file.read()

    def match(self, key, candidate):
        return Policy(self.mode, RuleSet(), self._file.read()).check(key, candidate).decision

    def add_allow(self, key, pattern):
        self._file.allow([Rule(key, pattern)])


@pytest.fixture(params=["file", "postgres"])
def either(request, tmp_path):
    def make(on_file, on_postgres):
        if request.param == "postgres":
            return on_postgres(request.getfixturevalue("pool"))
        app = App(tmp_path)
        app.make_state_dirs()
        return on_file(app)

    return make


class TestThreads(testing.ThreadsStoreContract):
    @pytest.fixture
    def store(self, either):
        return either(SqliteThreadStore, postgres.PostgresThreadStore)


class TestPermissions(testing.PermissionsStoreContract):
    @pytest.fixture
    def store(self, either):
        return either(FilePermissionStore, postgres.PostgresPermissionStore)


class TestGrants(testing.GrantStoreContract):
    @pytest.fixture
    def store(self, either):
        return either(SqliteGrantStore, postgres.PostgresGrantStore)


class TestMemory(testing.LedgerContract):
    @pytest.fixture
    def store(self, either):
        return either(SqliteMemoryStore, postgres.PostgresMemoryStore)


class TestCheckpointer(testing.CheckpointerContract):
    @pytest.fixture
    def store(self, either):
        with ExitStack() as stack:
            yield either(
                lambda app: stack.enter_context(closing(FileSaver(app.state_dir / "history"))),
                postgres.PostgresCheckpointer,
            )


def test_postgres_lists_its_deny_rules_for_paths(pool):
    deny = {"readFile": ["workspace/private/"], "bash": ["sudo"]}
    store = postgres.PostgresPermissionStore(pool, deny=deny)
    assert store.path_denials() == [("readFile", "workspace/private/")]
