"""Believable memory stores of any size, the same for the same seed.

    python benchmarks/memory_data.py APP/.b4/memory.sqlite 100000 [--seed N] [--dimensions N]

A support desk's half year: facts with their history, runs, summaries, insights and a review queue.
A few namespaces and words are very common, and most are rare, as in real stores.
"""

from __future__ import annotations

import argparse
import random
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, islice
from pathlib import Path

from b4tui.core.clock import now_iso
from b4tui.core.memory.b4_formats import ids, times
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.rows import Row
from b4tui.core.memory.sqlite.tables import MemoryDatabase, insert_rows

COMMON_WORD = "invoice"
RARE_WORD = "zeppelin"

_DAY_MS = 86_400_000
_SPAN_MS = 180 * _DAY_MS
_SYLLABLES = [
    "ba",
    "co",
    "da",
    "el",
    "fi",
    "gor",
    "han",
    "is",
    "ju",
    "ka",
    "lo",
    "mer",
    "nor",
    "os",
    "pel",
    "qua",
    "ri",
    "sol",
    "tan",
    "ur",
    "vex",
    "wil",
]
_ROUTES = ("/support", "/billing", "/sales", "/ops/(internal)/triage")
_PREDICATES = ("payment terms", "plan", "contact", "region", "renewal", "preference", "language")
_TAGS = ("billing", "account", "priority", "shipping", "legal", "onboarding", "churn-risk", "vip")
_TOOLS = ("recall", "remember", "readFile", "searchCorpus", "runBash", "lookupOrder")
_WORDS = (
    f"{COMMON_WORD} the order for refund with monthly delivery before email contract support "
    "discount renewal warehouse approval quarterly invoice billing address upgrade outage ticket"
).split()
_OTHER_SCRIPTS = (
    "請求書は月末に送付",
    "Счёт отправлен клиенту",
    "τιμολόγιο",
    "فاتورة شهرية",
    "café",
)


class _Desk:
    def __init__(self, size: int, seed: int) -> None:
        self._random = random.Random(seed)
        self._customers = [self._name() for _ in range(max(size // 8, 3))]
        self._words = _WORDS + [self._name().lower() for _ in range(5_000)]
        self._word_odds = _zipf(len(self._words))
        tenants = ["", *(f"|tenant={self._name().lower()}" for _ in range(9))]
        self._namespaces = [f"workspace=desk|route={r}{t}" for t in tenants for r in _ROUTES]
        self._namespace_odds = _zipf(len(self._namespaces))
        self._facts: dict[tuple[str, str, str], Record] = {}
        self._recent: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=12))
        self.records: dict[str, Record] = {}

    def live_until(self, time: str) -> None:
        """Add the one record that the desk makes at `time`."""
        [namespace] = self._random.choices(self._namespaces, cum_weights=self._namespace_odds)
        [make] = self._random.choices(
            (self._fact, self._episode, self._insight, self._summary), (62, 34, 3, 1)
        )
        record = make(namespace, time)
        self.records[record.id] = record
        self._recent[namespace].append(record.id)

    def _fact(self, namespace: str, time: str) -> Record:
        subject, predicate = self._random.choice(self._customers), self._random.choice(_PREDICATES)
        value = self._phrase()
        data = {"subject": subject, "predicate": predicate, "value": value}
        status = "candidate" if self._random.random() < 0.08 else "active"
        fact = Record(
            ids.remembered(namespace, data),
            "semantic",
            namespace,
            f"{subject} {predicate}: {value}",
            data,
            Source("human", "console")
            if self._random.random() < 0.05
            else Source("tool", "remember"),
            self._random.choice((0.5, 0.7, 0.8, 0.9, 0.95, 1)),
            tuple(self._random.sample(_TAGS, self._random.randint(0, 3))),
            status,
            time,
            time,
        )
        if status == "active":
            if old := self._facts.get((namespace, subject, predicate)):
                self.records[old.id] = replace(old, status="superseded")
                fact = replace(fact, supersedes=(old.id,))
            self._facts[namespace, subject, predicate] = fact
        return fact

    def _episode(self, namespace: str, time: str) -> Record:
        thread, question = f"t-{self._random.getrandbits(32):08x}", self._phrase()
        outcome = "error" if self._random.random() < 0.06 else "ok"
        tools = self._random.sample(_TOOLS, self._random.randint(0, 4))
        duration = self._random.randint(300, 40_000)
        start = times.shift(time, -duration)
        return Record(
            ids.episode(namespace, thread, start),
            "episodic",
            namespace,
            f"run {outcome}: {question[:80]} ({len(tools)} tools, {duration / 1000:.1f}s)",
            {
                "input": question,
                "outcome": outcome,
                "toolsUsed": tools,
                "durationMs": duration,
                "threadId": thread,
                "runId": thread,
            },
            Source("run", thread),
            1,
            (),
            "active",
            time,
            time,
            effective_at=start,
            expires_at=times.shift(start, 120 * _DAY_MS),
        )

    def _insight(self, namespace: str, time: str) -> Record:
        text, sources = f"Customers often ask about {self._phrase()}.", [*self._recent[namespace]]
        return Record(
            ids.insight(namespace, time, text),
            "reflection",
            namespace,
            text,
            {"insight": text, "confidence": 0.7, "coveredUntil": time, "derivedFrom": sources},
            Source("tool", "reflect"),
            0.7,
            (self._random.choice(_TAGS),),
            self._random.choice(("candidate", "active", "active")),
            time,
            time,
            effective_at=time,
        )

    def _summary(self, namespace: str, time: str) -> Record:
        since, sources = times.shift(time, -7 * _DAY_MS), [*self._recent[namespace]]
        period = {"since": since, "until": time}
        return Record(
            ids.summary(namespace, since, time, sources),
            "episodic",
            namespace,
            " ".join(f"{self._phrase().capitalize()}." for _ in range(5)),
            {"period": period, "sourceCount": len(sources), "derivedFrom": sources},
            Source("tool", "consolidate"),
            1,
            ("consolidated",),
            "active",
            time,
            time,
            effective_at=time,
        )

    def _name(self) -> str:
        return "".join(self._random.choices(_SYLLABLES, k=self._random.randint(2, 4))).title()

    def _phrase(self) -> str:
        length = self._random.randint(3, 12)
        words = self._random.choices(self._words, cum_weights=self._word_odds, k=length)
        if self._random.random() < 0.03:
            words.append(self._random.choice(_OTHER_SCRIPTS))
        if self._random.random() < 0.0002:
            words.append(RARE_WORD)
        return " ".join(words)


def generate(size: int, seed: int = 0, now: str | None = None) -> list[Record]:
    """`size` records, oldest first, of which the newest is from about `now`."""
    desk, now = _Desk(size, seed), now or now_iso()
    while (made := len(desk.records)) < size:
        desk.live_until(times.shift(now, -_SPAN_MS * (size - made) // size))
    return list(desk.records.values())


def write_store(
    path: Path, size: int, seed: int = 0, now: str | None = None, dimensions: int = 0
) -> None:
    """Add the records to the file at `path`. With `dimensions`, facts get random embeddings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = _rows(generate(size, seed, now), dimensions, random.Random(seed))
    with MemoryDatabase(path).transaction() as connection:
        connection.execute("PRAGMA cache_size=-200000")
        while chunk := list(islice(rows, 5_000)):
            insert_rows(connection, chunk)


def _rows(records: list[Record], dimensions: int, chance: random.Random) -> Iterator[Row]:
    for record in records:
        embedding = None
        if dimensions and record.kind == "semantic":
            embedding = Embedding.of([chance.random() - 0.5 for _ in range(dimensions)], "random")
        yield Row.of(record, embedding)


def _zipf(size: int) -> list[float]:
    return list(accumulate(1 / rank for rank in range(1, size + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a believable memory store.")
    parser.add_argument("path", type=Path)
    parser.add_argument("size", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dimensions", type=int, default=0)
    options = parser.parse_args()
    if options.path.exists():
        parser.error(f"{options.path} exists. Name a new file.")
    write_store(options.path, options.size, options.seed, dimensions=options.dimensions)


if __name__ == "__main__":
    main()
