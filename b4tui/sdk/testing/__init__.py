"""The contract of each store, as pytest classes: what the runtime and the console need of it.

Subclass one under a name that starts with `Test`, and give it a `store` fixture that is empty.
The sandbox provider's contract names its own fixture.
"""

# ruff: noqa: E402
import pytest

_MODULES = ("checkpoints", "client_tools", "grants", "memory", "permissions", "sandbox", "threads")
# Before they are imported, so that a failed assertion shows its values.
pytest.register_assert_rewrite(*(f"{__name__}.{module}" for module in _MODULES))

from b4tui.sdk.testing.checkpoints import CheckpointerContract
from b4tui.sdk.testing.client_tools import ClientToolCallStoreContract
from b4tui.sdk.testing.grants import GrantStoreContract
from b4tui.sdk.testing.memory import LedgerContract, MemoryStoreContract
from b4tui.sdk.testing.permissions import PermissionsStoreContract
from b4tui.sdk.testing.sandbox import SandboxProviderContract
from b4tui.sdk.testing.threads import ThreadsStoreContract

__all__ = [
    "CheckpointerContract",
    "ClientToolCallStoreContract",
    "GrantStoreContract",
    "LedgerContract",
    "MemoryStoreContract",
    "PermissionsStoreContract",
    "SandboxProviderContract",
    "ThreadsStoreContract",
]
