"""Which methods of a custom store the console is told of."""

import pytest

from b4tui.core.memory.store import MemoryStore
from b4tui.runtime.store_calls import methods_of
from b4tui.sdk.stores import GrantStore, PermissionsStore, ThreadsStore


@pytest.mark.parametrize(
    ("name", "protocol", "method"),
    [
        ("threads", ThreadsStore, "get_thread"),
        ("permissions", PermissionsStore, "load"),
        ("grants", GrantStore, "prune"),
        ("memory", MemoryStore, "get"),
    ],
)
def test_a_method_that_only_the_protocol_has_does_not_count(name, protocol, method):
    store = type("Store", (protocol,), {method: lambda self: None})()
    assert [found.lower() for found in methods_of(name, store)] == [method.replace("_", "")]
