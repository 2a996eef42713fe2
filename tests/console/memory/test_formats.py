"""Ids, namespaces and tokens, against B4's own values."""

import pytest

from b4tui.core.memory.agent_tools.recall import index_text, recall_text
from b4tui.core.memory.b4_formats import ids
from b4tui.core.memory.b4_formats.javascript import clip, stringify
from b4tui.core.memory.lifecycle.episodes import episode
from b4tui.core.memory.namespaces import (
    UnscopedError,
    namespace_for,
    parse_namespace,
    route_dimension,
    suggested_pattern,
)
from b4tui.core.memory.search.keywords import fragments, tokenize
from b4tui.core.memory.settings import DEFAULTS, Settings
from tests.support.memory import NOW, SUPPORT, fact


def test_ids():
    terms = {"subject": "acme", "predicate": "terms", "value": "net-30"}
    assert ids.remembered(SUPPORT, terms) == "memory_45c1bf1fcf42256d"
    assert ids.remembered(SUPPORT, terms, NOW) == "memory_84d780743785760b"
    rating = {"subject": "café", "predicate": "rating", "value": 5.0}
    assert ids.remembered(SUPPORT, rating) == "memory_1e2c19b2e4310e70"


def test_json_is_spelt_as_javascript_spells_it():
    value = {"b": [1e21, 1e-7, 0.000001, -0.0, 100.0, 1.5], "10": "\ud800", "2": None, "01": True}
    expected = '{"2":null,"10":"\\ud800","b":[1e+21,1e-7,0.000001,0,100,1.5],"01":true}'
    assert stringify(value) == expected
    assert clip("ab😀", 3) == "ab"


def test_namespaces():
    name = namespace_for(["user", "route"], {"route": "/a", "user": "x|y=%7C", "tenant": "t"})
    assert name == "route=/a|user=x%7Cy%3D%257C"
    assert parse_namespace(name) == {"route": "/a", "user": "x|y=%7C"}
    assert suggested_pattern(name) == "route=/a|"
    assert route_dimension("/srv/app/src/app/(shop)/[id]/index.ts#agent") == "/(shop)/[id]"
    with pytest.raises(UnscopedError, match=r"^Long-term memory is unavailable for this request:"):
        namespace_for(["tenant"], {})


def test_tokens():
    assert tokenize("Café net-30 a B4_run, NET 日本語") == ["caf", "net", "30", "b4", "run"]
    assert fragments("Café net-30") == []
    assert fragments("Счёт 日本語 net") == ["счёт", "日本", "本語"]


def test_what_the_agent_is_told():
    long = fact("acme", "x" * 100, id="m")
    assert recall_text([]) == "(no memories found)"
    assert recall_text([long]) == f"m: {long.content}"
    heading, _, lines = index_text([long]).split("\n\n")
    assert (heading, lines) == ("# Long-Term Memory", f"- m: {long.content[:80]}")
    assert index_text([]) == ""


def test_an_episode():
    times = {"started_at": NOW, "finished_at": "2026-01-02T03:04:07.928Z", "ttl_ms": 1000}
    run = episode(SUPPORT, thread_id="t", message="a\nb", failed=True, tools=["x", "x"], **times)
    assert run.content == "run error: a b (1 tools, 2.3s)"
    assert (run.thread_id, run.expires_at) == ("t", "2026-01-02T03:04:06.678Z")


def test_settings_that_b4_would_not_check_fall_back_to_their_defaults():
    assert (
        Settings.from_json({"recall": {"recencyHalfLifeMs": 0, "weights": 3}, "writes": 1})
        == DEFAULTS
    )
    assert Settings.from_json({"episodes": {"cap": 0}}).episodes.cap == 0
