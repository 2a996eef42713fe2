import os
from dataclasses import replace
from pathlib import Path

import pytest

from b4tui.core.app.folder import App
from b4tui.core.permissions.access import Access
from b4tui.core.permissions.confinement import Confinement
from b4tui.core.permissions.path_comparison import is_within
from b4tui.core.permissions.protected_paths import ProtectedPaths
from b4tui.core.permissions.rules import BASH_KEYS, Policy, Rule, RuleSet
from b4tui.core.permissions.store_policy import StorePolicy
from b4tui.runtime.approvals.gates import check_gates
from b4tui.runtime.tools.tool import Action

OFF = Confinement("off", "The config turns it off.")
UNAVAILABLE = Confinement("unavailable", "This kernel has no Landlock.")


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / "app"
    for name in ("workspace/private/a", "src/x.txt", "lib/util.py", "data/a", ".b4/a", ".env"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def protected(root):
    return ProtectedPaths(App(root), root / "config/prod.env")


def access(root, allow=None, deny=None, confinement=None):
    workspace = str(root / "workspace")
    on = Confinement("on", read=(workspace, str(root / "data")), write=(workspace,))
    policy = Policy("interactive", RuleSet(allow or {}, deny or {}))
    return Access(policy, protected(root), confinement or on)


@pytest.mark.parametrize(
    ("name", "from_reading", "from_writing"),
    [
        *((name, True, True) for name in (".env", "config/prod.env", ".b4", ".b4/new/file")),
        *((name, False, True) for name in ("b4.config.py", "src/x.txt", "lib/util.py", "new.py")),
        *((name, False, True) for name in (".venv/bin/python", ".git/config", "../b/.git/hooks/a")),
        *((name, False, False) for name in ("report.md", ".env.example", ".b4x", "../other.py")),
        *((name, False, False) for name in ("workspace/a.py", "workspace/.git/config")),
    ],
)
def test_what_is_protected(root, name, from_reading, from_writing):
    found = [bool(protected(root).find(root / name, writing=writing)) for writing in (False, True)]
    assert found == [from_reading, from_writing]


@pytest.mark.parametrize(
    ("folder", "to_read", "to_write"),
    [
        *((name, False, False) for name in ("..", ".", ".b4", "config")),
        *((name, True, False) for name in ("src", "lib", "../repos")),
        *((name, True, True) for name in ("data", "workspace")),
    ],
)
def test_which_folders_can_be_granted(root, folder, to_read, to_write):
    for repository in ("../repos/one/.git", "workspace/.git"):
        (root / repository).mkdir(parents=True)
    found = [protected(root).overlapping(root / folder, writing=w) for w in (False, True)]
    assert [place is None for place in found] == [to_read, to_write]


def test_letter_case_counts_only_where_the_disk_says_so(tmp_path):
    (tmp_path / "a").touch()
    disk_ignores_case = (tmp_path / "A").exists()
    assert is_within(tmp_path / ".ENV", tmp_path / ".env") == disk_ignores_case
    if not disk_ignores_case:  # With both spellings of each name, the folder looks like a Mac's.
        os.link(tmp_path / "a", tmp_path / "A")
    assert is_within(tmp_path / ".ENV", tmp_path / ".env")
    assert is_within(tmp_path / "Cafe\u0301/x", tmp_path / "café")
    assert not is_within(tmp_path / ".ENV2", tmp_path / ".env")


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "workspace/private/",
            "./workspace/private",
            "private/",
            "private/a",
            "workspace//private/",
        ),
        *("{root}/workspace/private/", "{root}/data/../workspace/private/", "{root}/link/"),
        "~/app/workspace/private/",
    ],
)
def test_a_deny_rule_counts_however_its_path_is_written(root, monkeypatch, pattern):
    monkeypatch.setenv("HOME", str(root.parent))
    (root / "link").symlink_to("workspace/private")
    rules = access(root, deny={"readFile": [pattern.format(root=root)]})
    assert rules.check("readFile", f"{root}/workspace/private/a").decision == "deny"
    assert rules.check("readFile", f"{root}/workspace/public/a").decision == "allow"
    assert rules.check("writeFile", f"{root}/workspace/private/a").decision == "allow"


@pytest.mark.parametrize(
    ("key", "pattern", "suspends"),
    [
        ("readFile", "workspace/private/", True),
        ("writeFile", "not-there-yet/", True),
        ("listDir", "data/", True),
        ("readFile", "/", True),
        ("writeFile", "data/", False),
        ("readFile", ".env", False),
        ("readFile", "../elsewhere/", False),
    ],
)
def test_bash_rules_ask_while_a_deny_rule_overlaps_a_grant(root, key, pattern, suspends):
    rules = access(root, {"bash": ["ls"], "hostBash": ["ls"]}, {key: [pattern]})
    assert rules.check("bash", "ls").decision == ("unknown" if suspends else "allow")
    assert rules.check("hostBash", "ls").decision == "allow"
    assert replace(rules, confinement=OFF).check("bash", "ls").decision == "allow"


@pytest.mark.parametrize(
    ("confinement", "asked_as", "admitting", "always"),
    [
        (None, "bash", {"bash", "exactBash"}, True),
        (None, "hostBash", {"hostBash"}, False),
        *((OFF, key, set(BASH_KEYS), True) for key in ("bash", "hostBash")),
        *((UNAVAILABLE, key, {"hostBash"}, False) for key in ("bash", "hostBash")),
    ],
)
def test_which_keys_admit_and_deny_a_command(root, confinement, asked_as, admitting, always):
    def check(allow=None, deny=None, line="make all"):
        return access(root, allow, deny, confinement).check(asked_as, line)

    assert {k for k in BASH_KEYS if check({k: ["make all"]}).decision == "allow"} == admitting
    for key in BASH_KEYS:
        for line in ("make all", "cd . && make  'all'"):
            everything = {each: [line] for each in BASH_KEYS}
            assert check(everything, {key: ["make all"]}, line).decision == "deny"
    assert check().suggestion == (Rule("exactBash", "make all") if always else None)
    assert check().confined == (confinement is None and asked_as == "bash")
    assert confinement is None or check().reason == confinement.reason


@pytest.mark.parametrize(
    ("key", "detail", "runs_unconfined"),
    [
        pytest.param("bash", None, True, id="parked by 0.1.0"),
        pytest.param("hostBash", {"confined": False}, True, id="shown as unconfined"),
        pytest.param("exactBash", {"confined": True}, False, id="shown as confined"),
    ],
)
def test_an_answer_covers_no_more_than_was_shown(root, key, detail, runs_unconfined):
    answer = {"key": key, "candidate": "make", "detail": detail, "answer": "once"}
    job = {"call": {"id": "1", "args": {}}, "answers": [answer]}
    action = Action(print, [Rule("bash", "make")])
    assert check_gates(job, action, access(root)) is None
    for confinement in (OFF, UNAVAILABLE):
        stopped = check_gates(job, action, access(root, confinement=confinement))
        assert (stopped is None) == runs_unconfined


def test_a_store_that_knows_only_prefixes_admits_no_more_than_its_rules_say(root):
    saved = {"exactBash": ["rm -r build"], "hostBash": [""], "readFile": [f"{root}/"]}

    def match(key, candidate):
        if key == "hostBash" and candidate == "reboot":
            return "deny"
        return "allow" if candidate.startswith(tuple(saved.get(key, ()))) else "unknown"

    rules = replace(access(root), policy=StorePolicy("interactive", match))
    assert rules.check("bash", "rm -r build ../keep").decision == "unknown"
    assert rules.check("hostBash", "ls").decision == "unknown"
    assert rules.check("bash", "reboot").decision == "deny"
    assert rules.check("readFile", f"{root}/data/a").decision == "allow"
    assert rules.check("readFile", f"{root}/.env").decision == "unknown"
    saved["readFile"] = [f"{root}/.env"]
    assert rules.check("readFile", f"{root}/.env").decision == "allow"


def test_a_store_that_lists_its_denials_has_them_resolved(root):
    policy = Policy("interactive", RuleSet({"exactBash": ["ls"]}))
    store = StorePolicy("interactive", lambda *call: policy.check(*call).decision)
    assert replace(access(root), policy=store).check("bash", "ls").decision == "allow"

    listing = replace(store, list_denials=lambda: [("readFile", "private/")])
    rules = replace(access(root), policy=listing)
    assert rules.check("readFile", str(Path(root, "workspace/private/a"))).decision == "deny"
    assert rules.check("bash", "ls").decision == "unknown"
