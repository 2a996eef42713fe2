"""A user's part of a LangGraph store."""

from langgraph.store.memory import InMemoryStore

from b4tui.runtime.auth.caller import Caller, calling_as
from b4tui.runtime.memory.user_store import UserStore
from b4tui.sdk import Principal


def test_reading_leaves_a_store_in_memory_as_it_was():
    """`langgraph dev` has such a store, which hands out the very items that it keeps."""
    whole = InMemoryStore()
    store, namespace = UserStore(whole), ("notes", "work")
    with calling_as(Caller(Principal("ada"))):
        store.put(namespace, "plan", {"text": "ship"})
        read = [store.get(namespace, "plan"), store.get(namespace, "plan"), *store.search(())]

    assert [item.namespace for item in read] == [namespace] * 3
    assert [item.namespace for item in whole.search(())] == [("user=ada", *namespace)]
