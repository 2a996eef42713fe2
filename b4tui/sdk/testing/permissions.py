"""The contract of `permissions.store`."""

from __future__ import annotations

import pytest

from b4tui.core.permissions.rules import KEYS
from b4tui.sdk.stores import PermissionsStore
from b4tui.sdk.testing.shared import AWKWARD, CALLERS, LONE_SURROGATE, all_at_once


class PermissionsStoreContract:
    """The store must be in interactive mode, with no rules."""

    def test_with_no_rules_everything_asks(self, store: PermissionsStore) -> None:
        assert store.mode == "interactive"
        store.load()
        assert {store.match(key, "ls") for key in KEYS} == {"unknown"}

    @pytest.mark.parametrize(
        ("key", "pattern", "admitted", "other"),
        [
            ("bash", "git status", "git status --short", "git push"),
            ("readFile", "/srv/docs/", "/srv/docs/a/b.txt", "/srv/docs2/b.txt"),
            ("hostBash", "git push", "git push", "git push --force"),
            ("readFile", "/srv/report.md", "/srv/report.md", "/srv/report.md.bak"),
            ("writeFile", "/srv/a_%/", "/srv/a_%/b", "/srv/abc/b"),
            ("tool", "deploy", "deploy", "deployAll"),
            ("tool", "deploy", "deploy", "Deploy"),
            ("subagent", '["/chat","reader"]', '["/chat","reader"]', '["/chat","writer"]'),
            ("memory", "route=/a|", "route=/a|user=b|", "route=/ab|"),
        ],
    )
    def test_a_rule_admits_what_it_names(
        self, store: PermissionsStore, key: str, pattern: str, admitted: str, other: str
    ) -> None:
        _allow(store, key, pattern)
        assert (store.match(key, admitted), store.match(key, other)) == ("allow", "unknown")
        assert {store.match(k, admitted) for k in KEYS if k != key} == {"unknown"}

    def test_an_exact_rule_admits_no_other_line(self, store: PermissionsStore) -> None:
        _allow(store, "exactBash", "rm -r build")
        assert store.match("exactBash", "rm -r build") == "allow"
        assert store.match("hostBash", "rm -r build") == "unknown"
        for line in ("rm -r build ../keep", "rm -r build2", "rm -r"):
            assert {store.match(key, line) for key in KEYS} == {"unknown"}, line

    def test_each_command_in_a_line_needs_a_rule(self, store: PermissionsStore) -> None:
        _allow(store, "bash", "ls", "wc")
        assert store.match("bash", "ls -l | wc") == "allow"
        for line in ("lsblk", "ls; rm x", "ls && rm x", "ls\nrm x", "ls $(rm x)", "ls > x"):
            assert store.match("bash", line) == "unknown", line

    def test_any_pattern_is_kept_exactly_and_may_be_repeated(self, store: PermissionsStore) -> None:
        long = "".join(str(number**2) for number in range(2000))
        _allow(store, "tool", AWKWARD, AWKWARD, LONE_SURROGATE, long)
        assert {store.match("tool", name) for name in (AWKWARD, LONE_SURROGATE, long)} == {"allow"}
        near = (AWKWARD.replace("\0", ""), "\ufffd", long[:-1])
        assert {store.match("tool", name) for name in near} == {"unknown"}

    def test_parallel_rules_all_count(self, store: PermissionsStore) -> None:
        def save_and_match(number: int) -> str:
            _allow(store, "tool", f"tool{number}")
            return store.match("tool", f"tool{number}")

        assert set(all_at_once(save_and_match)) == {"allow"}
        store.load()
        assert {store.match("tool", f"tool{number}") for number in range(CALLERS)} == {"allow"}


def _allow(store: PermissionsStore, key: str, *patterns: str) -> None:
    store.load()
    for pattern in patterns:
        store.add_allow(key, pattern)
    store.load()
