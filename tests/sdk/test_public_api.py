import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from b4tui.sdk import stores

ROOT = Path(__file__).parents[2]
PUBLIC = {
    "b4tui.sdk": """Agent Memory Principal Reply ScriptedModel ToolCall allow create_app
        current_run deny owned_threads permit reject route_params""",
    "b4tui.sdk.backends": "CommandResult ExecBackend FilesystemBackend LocalExec LocalFilesystem",
    "b4tui.sdk.postgres": """PostgresCheckpointer PostgresClientToolCallStore
        PostgresGrantStore PostgresMemoryStore
        PostgresPermissionStore PostgresThreadStore create_pool""",
    "b4tui.sdk.sandbox": """TIMED_OUT WORKSPACE BubblewrapSandbox DockerSandbox FileEntry Preflight
        SandboxFiles SandboxHandle SandboxPolicy SandboxProvider SandboxUnavailableError Seed
        SeedFile SeedLink""",
    "b4tui.sdk.stores": """AnswerOutcome Browse Change ClientResult ClientToolCallStore
        ConflictError ConsumeOutcome Decision Embedding Grant GrantStore JsonObject Lookup
        MemoryStore Mode Page PermissionsStore Policy Pruned Record Row RuleSet Search Settings
        SettleOutcome Source Thread ThreadStatus ThreadsStore ToolCallRecord TransactionalStore
        Verdict""",
    "b4tui.sdk.testing": """CheckpointerContract ClientToolCallStoreContract GrantStoreContract
        LedgerContract MemoryStoreContract PermissionsStoreContract
        SandboxProviderContract ThreadsStoreContract""",
}
PROTOCOLS = [
    "ClientToolCallStore",
    "GrantStore",
    "MemoryStore",
    "PermissionsStore",
    "ThreadsStore",
    "TransactionalStore",
]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_module_exports_exactly_these_names(name):
    module = importlib.import_module(name)
    assert module.__all__ == PUBLIC[name].split()
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


def own_classes(hint):
    if isinstance(hint, type) and hint.__module__.startswith("b4tui"):
        yield hint
    for argument in get_args(hint):
        yield from own_classes(argument)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_method_of_a_store_has_a_contract_and_public_types(protocol):
    members = inspect.getmembers(getattr(stores, protocol), inspect.isfunction)
    methods = [method for name, method in members if name[0] != "_"]
    assert methods
    for method in methods:
        assert method.__doc__, method
        used = {kind for hint in get_type_hints(method).values() for kind in own_classes(hint)}
        assert {kind.__name__ for kind in used} <= {*stores.__all__}


@pytest.mark.parametrize(
    "path", ["memory.store.MemoryStore", "memory.settings.Settings", "permissions.rules.Policy"]
)
def test_the_core_names_that_were_released_keep_their_homes(path):
    module, _, name = path.rpartition(".")
    assert getattr(stores, name).__module__ == f"b4tui.core.{module}"


def test_the_user_docs_name_no_inner_module():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    inner = re.compile(r"b4tui\.(?:core|console|runtime|client|protocol|supervisor|ui)\.\w+")
    found = {page.name: inner.findall(page.read_text()) for page in pages}
    assert {name for name, modules in found.items() if modules} <= {"architecture.md"}


def test_the_stores_load_neither_langchain_nor_pydantic():
    code = (
        "import sys, b4tui.sdk.stores;"
        "assert not [name for name in sys.modules if name.startswith(('lang', 'pydantic'))]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
