"""An app whose config names a store, reached through a real bridge."""

import pytest

from b4tui.console.memory.memory_service import MemoryService
from b4tui.console.memory.query import Query
from b4tui.console.memory.recall_explanation import explain
from b4tui.console.stores import Stores
from b4tui.core.app.folder import App
from b4tui.core.memory.records import Embedding
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from tests.support.memory import SUPPORT, active, dump, fact, put

CONFIG = """
from pathlib import Path
from b4tui.core.app.folder import App
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore

store = SqliteMemoryStore(App(Path({root!r})))

class OnlyB4sMethods:
    def __getattr__(self, name):
        return None if name == "apply" else getattr(store, name)

config = {{"memory": {{"store": {store}}}}}
"""


@pytest.mark.parametrize("kind", ["store", "OnlyB4sMethods()"])
def test_review_goes_to_the_custom_store_and_never_to_the_stale_file(app, store, tmp_path, kind):
    elsewhere = App(tmp_path)
    custom = SqliteMemoryStore(elsewhere)
    put(store, fact("stale", "1"))
    _, new = put(custom, fact("a", "1", "active"), fact("a", "2"))
    custom.put(new, Embedding.of([1, 2], "model"))
    before = dump(app), dump(elsewhere)
    app.config_file.write_text(CONFIG.format(root=str(tmp_path), store=kind))
    with Stores(app) as stores:
        memory_service = MemoryService.open(stores, JournalFile.of_app(app, Secrets()))
        assert memory_service.candidates() == [new]
        memory_service.approve([new.id])
        assert active(custom) == [new.content]
        assert memory_service.read(lambda catalog: catalog.counts("status", Query())) == {
            "active": 1,
            "superseded": 1,
        }
        assert [s.record.id for s in explain(memory_service, SUPPORT, "terms").results] == [new.id]
        memory_service.undo(memory_service.plan_undo())
        if kind == "store":  # Only its own transactions can bring back the embedding.
            memory_service.reject([new.id])
            memory_service.undo(memory_service.plan_undo())
    assert (dump(app), dump(elsewhere)) == before
