"""Recall by keywords in a large store, beside B4's own store where B4TUI_NODE_APP names an app."""

from __future__ import annotations

import json
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from b4tui.core.app.folder import App
from b4tui.core.clock import now_iso
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Search
from b4tui.supervisor.node.toolchain import find_node
from benchmarks.apps import node_app, python_app
from benchmarks.memory_data import COMMON_WORD, RARE_WORD, write_store
from benchmarks.table import Figure

SIZE = 100_000
ROUNDS = 7
# As many as are ranked, so that the whole order is compared.
LIMIT = 256
QUERIES = {
    "a common word": (COMMON_WORD, 0.5),
    "a rare word": (RARE_WORD, None),
    "three common words": (f"{COMMON_WORD} refund order", None),
}
_B4_RECALL = """
import { sqliteMemoryStore } from "@b4run/memory"
const [path, query, rounds] = JSON.parse(process.argv[1])
const store = sqliteMemoryStore({ path })
const times = []
let found
while (times.length < rounds) {
  const began = performance.now()
  found = await store.search(query)
  times.push(performance.now() - began)
}
console.log(JSON.stringify([times, found.map((record) => record.id)]))
"""


def figures() -> Iterator[Figure]:
    store, node = SqliteMemoryStore(python_app()), node_app()
    write_store(store.database.path, SIZE)
    sizes = store.stats()["byNamespace"]
    largest = max(sizes, key=sizes.get)
    for name, (words, most) in QUERIES.items():
        search, times = Search(largest, words, limit=LIMIT, now=now_iso()), []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            ours = [record.id for record in store.search(search)]
            times.append((time.perf_counter() - began) * 1000)
        b4_ms, b4_ids = _recall_by_b4(node, store, search) if node else (None, ours)
        if ours != b4_ids:
            raise AssertionError(f"B4 ranks the records for {words!r} in another order.")
        work = f"Recall of {name} in {SIZE:,} memories"
        yield Figure(work, median(times), "ms", ("B4's store", b4_ms), most)


def _recall_by_b4(app: App, store: SqliteMemoryStore, search: Search) -> tuple[float, list[str]]:
    query = {name: getattr(search, name) for name in ("namespace", "query", "limit", "now")}
    given = json.dumps([str(store.database.path), query, ROUNDS])
    command = [str(find_node()), "--input-type=module", "-e", _B4_RECALL, given]
    done = subprocess.run(command, cwd=app.root, capture_output=True, check=True)
    times, ids = json.loads(done.stdout)
    return median(times), ids
