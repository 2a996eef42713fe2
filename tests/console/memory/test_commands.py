import io
import json
import sys
from typing import NamedTuple

import pytest

from b4tui.cli import main
from b4tui.console.stores import Stores
from b4tui.core.memory.namespaces import with_workspace
from b4tui.core.memory.records import Embedding
from b4tui.core.text.safe import SECRETS
from tests.support import terminal
from tests.support.memory import NOW, SUPPORT, active, description_of, dump, fact, put, record
from tests.support.recordings import exchange, replaying


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def memory(app, monkeypatch, capsys):
    """Runs `b4tui memory ...` in the app, which a runtime has lately described."""

    def run(*arguments):
        with Stores(app) as stores:
            stores.adopt(description_of(app))
        monkeypatch.setattr(sys, "argv", ["b4tui", "memory", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Result(ending.value.code, *capsys.readouterr())

    monkeypatch.chdir(app.root)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    return run


def test_listing_searching_and_explaining(memory, store):
    assert memory("list") == (0, "", "No candidates.\n")
    old, new = put(store, fact("acme", "net-30", "active"), fact("acme", "日本 \x1b[2J"))
    assert json.loads(memory("list", "--json").out) == [new.to_json()]
    assert "\x1b" not in memory("list").out
    assert [r["id"] for r in json.loads(memory("search", "ACME", "--json").out)] == [new.id, old.id]
    assert old.id in memory("list", "--status", "active").out
    assert json.loads(memory("inspect", old.id).out) == old.to_json()
    assert "There is no memory x." in memory("inspect", "x").err
    [why] = json.loads(memory("recall", "acme", "--namespace", SUPPORT, "--json").out)
    assert (why["record"]["id"], why["relevance"], why["indexPlace"]) == (old.id, 1, 1)
    assert SUPPORT in memory("recall", "acme").err


def test_deciding_and_undoing(app, memory, store):
    old, new, other = put(store, fact("a", "1", "active"), fact("a", "2"), fact("b", "1"))
    before = dump(app)
    assert f"would supersede {old.id}" in memory("approve", new.id, "--dry-run").out
    refused = memory("reject", other.id, old.id)
    assert (refused.code, "is active, not a candidate" in refused.err) == (1, True)
    assert dump(app) == before
    assert memory("approve", new.id).out == f"approved {new.id} (superseded)\nsuperseded {old.id}\n"
    assert memory("reject", other.id).out == f"Rejected and deleted: {other.id}\n"
    assert memory("forget", new.id).out == f"Forgotten: {new.id}\n"
    assert len(json.loads(memory("undo", "--list", "--json").out)) == 3
    assert [memory("undo").code for _ in range(4)] == [0, 0, 0, 1]
    assert dump(app) == before


def test_an_undo_over_a_later_change_needs_force(memory, store):
    [new] = put(store, fact("a", "1"))
    memory("approve", new.id)
    store.update(new.id, {"content": "later"})
    assert "It is active: later" in memory("undo").err
    assert active(store) == ["later"]
    assert memory("undo", "--force").code == 0
    assert store.get(new.id) == new


def test_pruning(app, memory, store):
    put(store, fact("a", "1", "active", expires_at=NOW))
    put(store, *(record({}, "episodic", content=name, status="active") for name in "xy"))
    before = dump(app)
    assert memory("prune", "--cap", 1, "--dry-run").out == "would prune: 1 expired, 1 over-cap\n"
    assert memory("prune", "--cap", 1).out == "pruned: 1 expired, 1 over-cap\n"
    assert active(store) == ["y"]
    memory("undo")
    assert dump(app) == before


def test_an_export_restores_the_store_however_it_was_saved(app, memory, store, tmp_path):
    plain, embedded = put(
        store, fact("a", "x\u2028\x9b日本", "active"), fact("b", "1", expires_at=NOW)
    )
    store.put(embedded, Embedding.of([0.1, -2], "model"))
    before, file = dump(app), tmp_path / "memory.jsonl"
    memory("export", file)
    assert memory("export").out == file.read_text()
    assert "Choose another name" in memory("export", "-o", file).err
    memory("forget", plain.id, embedded.id)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert memory("import", file).out == "imported: 2 added, 0 replaced, 0 unchanged\n"
    assert dump(app) == before
    store.update(plain.id, {"content": "later"})
    assert f"line 1: {plain.id} exists and differs" in memory("import", file).err
    assert "1 replaced, 1 unchanged" in memory("import", file, "--overwrite").out
    assert dump(app) == before


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"{", "not JSON"),
        (b"[]", "each line must be one JSON object"),
        (b"[" * 5_000 + b"]" * 5_000, "JSON may be at most 100 levels deep"),
        (b'{"id": "\xe9"}', "not UTF-8"),
        ({"confidence": float("nan")}, "not JSON: NaN"),
        ({"status": "rejected"}, "status must be one of"),
        ({"createdAt": "yesterday"}, "createdAt must be a time"),
        ({"expiresat": NOW}, "unknown field expiresat (is it expiresAt?)"),
        ({"content": None}, "missing content"),
        ({"embedding": ["x"]}, "embedding must be a list of numbers"),
        ({"id": "first"}, "first is also on line 1"),
    ],
)
def test_an_import_names_the_line_at_fault_and_writes_nothing(
    memory, store, tmp_path, line, complaint
):
    if isinstance(line, dict):
        line = json.dumps(fact("b", "2").to_json() | line).encode()
    file = tmp_path / "memory.jsonl"
    file.write_bytes(json.dumps(fact("a", "1", id="first").to_json()).encode() + b"\n\n" + line)
    result = memory("import", file)
    assert (result.code, f"line 3: {complaint}" in result.err) == (1, True)
    assert store.stats()["total"] == 0


def test_a_bare_server_is_asked_to_reject_only_a_candidate_and_only_when_told(memory):
    waiting = fact("a", "1")
    listing = exchange("GET", "/memory/candidates", {"candidates": [waiting.to_json()]})
    rejection = exchange("POST", f"/memory/candidates/{waiting.id}/reject", {"ok": True})
    with replaying([*[listing] * 5, rejection]) as server:
        assert waiting.id in memory("list", "--url", server.url).out
        assert "has no candidate other" in memory("reject", "other", "-y", "--url", server.url).err
        assert "add --yes" in memory("reject", waiting.id, "--url", server.url).err
        assert rejection in server.script
        assert memory("reject", waiting.id, "--yes", "--url", server.url).code == 0
        assert server.script == []


def test_a_secret_stays_masked_once_the_reading_is_kept(app, store):
    (app.root / ".env").write_text("SHOP_TOKEN=hunter2hunter2\n")
    store.put(fact("shop", "hunter2hunter2"))
    for _ in range(3):
        listed = terminal.run("memory", "list", cwd=app.root).stdout
        assert ("shop terms: ••••••" in listed, "hunter2" in listed) == (True, False)


def test_a_backup_is_exact_and_private_and_a_masked_one_damages_nothing(
    memory, store, tmp_path, monkeypatch
):
    SECRETS.add({"hunter2hunter2": "DB_PASSWORD"})
    (record,) = put(store, fact("a", "hunter2hunter2", "active"))
    file = tmp_path / "backup.jsonl"

    memory("export", file)

    assert memory("export").out == file.read_text()
    assert ("hunter2hunter2" in file.read_text(), file.stat().st_mode & 0o777) == (True, 0o600)
    file.write_text(file.read_text().replace("hunter2hunter2", "••••••"))
    assert "where the store has the secret" in memory("import", file, "--overwrite").err
    assert store.get(record.id) == record


@pytest.mark.parametrize("former", ["a|b", "ap", "app 2", "app~", "zoo"])
def test_records_from_before_a_rename_are_noticed_and_moved(app, memory, store, former):
    old = with_workspace(SUPPORT, former)
    put(store, fact("acme", "net-60", "active"))
    assert "rename" not in memory("list").err
    put(store, *(fact(name, "net-30", "active", namespace=old) for name in ("acme", "zeta")))
    before = dump(app)
    assert f'under the name "{former}"' in memory("list").err

    assert memory("move", former).out == f'Moved 2 records from "{former}" to "app"\n'

    found = memory("search", "status:active", f"namespace:{SUPPORT}", "--json")
    assert sorted(r["content"] for r in json.loads(found.out)) == [
        "acme terms: net-60",
        "zeta terms: net-30",
    ]
    assert "rename" not in found.err
    memory("undo")
    assert dump(app) == before
