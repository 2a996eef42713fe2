from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from b4tui.console.memory.catalog import Catalog
from b4tui.console.memory.query import Query
from b4tui.core.errors import B4Error
from b4tui.core.memory.records import Source
from b4tui.core.memory.sqlite.tables import scratch_database
from tests.support.memory import NOW, STOCK, fact, record

RECORDS = [
    fact("acme", "100% net_30", "superseded", id="a", tags=("vip", "two words"), confidence=0.5),
    fact("acme", "Счёт", "active", id="b", supersedes=("a", "gone"), source=Source("human", "me")),
    fact("zeta", 'say "hi"', id="c", namespace=STOCK, content="net 30 days", expires_at=NOW),
    record(
        {"derivedFrom": ["b"]},
        "episodic",
        id="d",
        content="30 net",
        effective_at="2025-06-01T23:59:59.999Z",
    ),
]


@pytest.fixture(scope="module")
def catalog():
    return Catalog(scratch_database(RECORDS), NOW)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("", "dcba"),
        ("ACME сЧЁ", "b"),
        ("net 30", "cda"),
        ('"net 30"', "c"),
        ("net -days", "da"),
        ("% net_", "a"),
        ("subject", ""),
        ('"say \\"hi"', "c"),
        ("status:active,superseded", "ba"),
        ("Status:cand -kind:episodic", "c"),
        ("source:human", "b"),
        ('tag:"two words"', "a"),
        ("-tag:vip route:/support", "db"),
        ("namespace:workspace=app|route=/(*", "c"),
        ("content:ACME*счёт", "b"),
        ("expiry:expired", "c"),
        ("-expiry:expired", "dba"),
        ("confidence:<1", "a"),
        ("confidence:0.4..0.6", "a"),
        ("time:2025-06-01", "d"),
        ("time:>2025-06-01", "cba"),
        ("time:-7d", "cba"),
        ("sort:confidence,-status", "adcb"),
        ("sort:time", "dabc"),
        ("id:b id:", "b"),
    ],
)
def test_queries(catalog, text, ids):
    query = Query.parse(text)
    assert "".join(found.id for found in catalog.records(query)) == ids
    assert Query.parse(str(query)) == query


@pytest.mark.parametrize(
    "text", ["status:rejected", "sort:c", "time:soon", "confidence:high", "a " * 51]
)
def test_a_bad_query_says_what_is_allowed(catalog, text):
    with pytest.raises(B4Error, match=r"takes|give|at most"):
        catalog.records(Query.parse(text))


_PIECES = [
    "tag:",
    "time:",
    "sort:",
    "content:",
    "route:",
    "confidence:",
    *"-\"'\\%*,.<=é\0\ud800 1d",
]


@given(st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))
def test_whatever_is_typed_finds_records_or_is_refused_in_words(catalog, text):
    with suppress(B4Error):
        assert all(found in RECORDS for found in catalog.records(Query.parse(text)))


def test_each_filter_has_its_count_under_the_others(catalog):
    query = Query.parse("acme status:active")
    facets = {(field, value): count for field, value, count in catalog.facets(query)}
    assert (facets["status", "superseded"], facets["source", "human"]) == (1, 1)
    assert ("tag", "vip") not in facets
    for (field, value), count in facets.items():
        assert len(catalog.records(query.without(field).toggled(field, value))) == count


def test_links_go_both_ways(catalog):
    def links(index):
        return [
            (link.relation, link.id, bool(link.record)) for link in catalog.links(RECORDS[index])
        ]

    assert links(0) == [("replaced by", "b", True)]
    assert links(1) == [
        ("replaces", "a", True),
        ("replaces", "gone", False),
        ("source of", "d", True),
    ]
    assert links(3) == [("made from", "b", True)]
