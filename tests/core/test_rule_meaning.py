import pytest

from b4tui.core.permissions.rule_wording import coverage, remark, sweep
from b4tui.core.permissions.rules import Entry, Policy, Rule, RuleSet


@pytest.mark.parametrize(
    ("line", "decision"),
    [("lsblk", "allow"), ("ls; rm -rf x", "allow"), (" rm -rf x", "unknown"), ("rm -rf x", "deny")],
)
def test_b4s_dialect_is_a_raw_prefix(line, decision):
    policy = Policy(
        "interactive", RuleSet({"bash": ["ls"]}, {"bash": ["rm -rf"]}), dialect="prefix"
    )
    assert policy.check("bash", line).decision == decision


def test_what_a_rule_admits_depends_on_the_runtime():
    in_b4 = coverage("allow", Rule("bash", "ls"), "prefix")
    assert '"lsblk"' in in_b4
    assert '"ls; anything"' in in_b4
    assert "a rule of its own" in coverage("allow", Rule("bash", "ls"), "words")


@pytest.mark.parametrize(
    ("key", "pattern", "in_b4", "in_ours"),
    [
        ("bash", "", True, True),
        ("bash", " ", True, True),
        ("readFile", "/", True, True),
        ("bash", "bash", True, True),
        ("bash", "/usr/bin/python3.12 -c", True, True),
        ("bash", "sudo sh", True, True),
        ("bash", "pyth", True, False),
        ("bash", "/bin/", True, False),
        ("bash", "python manage.py", False, False),
        ("bash", "ls", False, False),
        ("readFile", "/etc/", False, False),
        ("tool", "bash", False, False),
    ],
)
def test_sweeping_rules_are_recognised(key, pattern, in_b4, in_ours):
    rule = Rule(key, pattern)
    assert (bool(sweep(rule, "prefix")), bool(sweep(rule, "words"))) == (in_b4, in_ours)


@pytest.mark.parametrize(
    ("mode", "key", "pattern", "expected"),
    [
        ("interactive", "bash", "make", ""),
        ("interactive", "bash", "lsblk", ""),
        ("interactive", "bash", "ls -la", 'shadowed by allow bash "ls"'),
        ("interactive", "bash", "ls", "duplicate of a config rule"),
        ("interactive", "bash", "rm x", 'shadowed by deny bash "rm"'),
        ("interactive", "bash", "cat $HOME", "dead: not the start of a plain command"),
        ("interactive", "readFile", "docs/", "dead: paths are matched from /"),
        ("interactive", "shell", "ls", "dead: unknown key"),
        ("non-interactive", "bash", "make", "dead in non-interactive mode"),
    ],
)
def test_a_rule_that_makes_no_difference_says_why(mode, key, pattern, expected):
    policy = Policy(mode, RuleSet({"bash": ["ls"]}, {"bash": ["rm"]}), RuleSet({key: [pattern]}))
    assert remark(Entry("allow", key, pattern), policy) == expected


@pytest.mark.parametrize(
    ("effect", "key", "pattern", "dead_in_b4", "dead_in_ours"),
    [
        ("allow", "exactBash", "ls > x", True, False),
        ("deny", "hostBash", "ls", True, False),
        ("deny", "readFile", "workspace/private/", True, False),
        ("deny", "readFile", "/srv/*.pem", True, True),
        ("deny", "readFile", " /srv/", True, True),
        ("allow", "readFile", "/srv/../etc/", True, True),
        ("allow", "readFile", "/srv/.config/", False, False),
    ],
)
def test_a_rule_that_can_never_match_is_dead(effect, key, pattern, dead_in_b4, dead_in_ours):
    saved = RuleSet(**{effect: {key: [pattern]}})
    remarks = [
        remark(Entry(effect, key, pattern), Policy("interactive", RuleSet(), saved, dialect))
        for dialect in ("prefix", "words")
    ]
    assert [text.startswith("dead: ") for text in remarks] == [dead_in_b4, dead_in_ours]
