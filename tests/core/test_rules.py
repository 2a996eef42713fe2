import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.core.permissions.rules import Policy, Rule, RuleSet


def bash_policy(allow=(), deny=()):
    return Policy("interactive", RuleSet({"bash": list(allow)}, {"bash": list(deny)}))


@pytest.mark.parametrize(
    "line",
    [
        "ls",
        "  ls   -la 'a b' \"c d\" e\\ f *.py\n",
        "git  status --short",
        "ls | wc -l && ls; ls||ls",
        "ls\nwc -l x",
        "ls 2>&1 >/dev/null | wc -l",
        "ls 'a;rm x'",
        "ls héllo 日本語",
    ],
)
def test_a_line_of_allowed_commands_is_allowed(line):
    assert bash_policy(["ls", "wc -l", "git status"]).check("bash", line).decision == "allow"


@pytest.mark.parametrize("line", ["lsblk", "git statusx now", "ls; rm -rf x", "echo 'a  b' > c"])
def test_always_saves_the_very_line(line):
    verdict = bash_policy(["ls", "git status"]).check("bash", line)
    assert (verdict.decision, verdict.suggestion) == ("unknown", Rule("exactBash", line))
    policy = Policy("interactive", RuleSet({"exactBash": [line]}))
    assert policy.check("bash", line).decision == "allow"
    for other in (f"{line} x", f"{line}; {line}", line[:-1]):
        assert policy.check("bash", other).decision == "unknown"


def test_no_rule_admits_a_line_too_long_to_search_for_denied_commands():
    line = "ls " * 40_000
    verdict = Policy("interactive", RuleSet({"exactBash": [line]})).check("bash", line)
    assert (verdict.decision, verdict.suggestion) == ("unknown", None)


@pytest.mark.parametrize(
    ("line", "obstacle"),
    [
        ("ls $(rm x)", "substitution"),
        ("ls `rm x`", "substitution"),
        ('ls "$HOME"', "substitution"),
        ("ls -v 'a[$(rm x)]'", "substitution"),
        ("PATH=.; ls", "assignment"),
        ("PATH=. ls", "assignment"),
        ("ls > x", "redirection"),
        ("ls &>/dev/null touch x", "redirection"),
        ("ls <(ls)", "syntax"),
        ("ls\n\\\nrm x", "syntax"),
        ("ls \\ #x;rm x", "syntax"),
        ("ls() { rm x; }; ls", "syntax"),
        ("ls 'open", "syntax"),
        ("ls\rrm x", "control character"),
        ("ls \ud800", "control character"),
        ("  ", "no command"),
        pytest.param("ls " * 40_000, "100,000 characters", id="too long"),
    ],
)
def test_other_syntax_asks_whatever_bash_rules_there_are(line, obstacle):
    verdict = bash_policy(["ls", ""]).check("bash", line)
    assert verdict.decision == "unknown"
    assert obstacle in verdict.reason


@pytest.mark.parametrize(
    "line",
    [
        "rm -rf x",
        " rm  -rfv x",
        "cd x && rm -rf y",
        "ls $(rm -rf y)",
        "/bin/rm '-rf' x",
        "A=1 rm -rf x",
    ],
)
def test_a_deny_on_any_part_wins(line):
    verdict = bash_policy(["rm", "cd", "ls"], ["rm -rf"]).check("bash", line)
    assert (verdict.decision, verdict.deciding[0].rule) == ("deny", Rule("bash", "rm -rf"))


def test_a_very_long_chain_is_checked_without_recursion():
    assert bash_policy(["ls"]).check("bash", " && ".join(["ls"] * 3000)).decision == "allow"


GLUE = [*" \t\n\r;&|()<>{}'\"\\#$`!=*", "&&", "||", "\\\n", "\\ ", "2>&1", ">/dev/null", "\xa0"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from([*GLUE, " ", " ", "good", "good ", "bad", "x"]), max_size=8))
def test_bash_runs_nothing_but_the_allowed_command(tmp_path_factory, pieces):
    line = "good " + "".join(pieces) + "bad"
    if bash_policy(["good"]).check("bash", line).decision != "allow":
        return
    folder = tmp_path_factory.mktemp("bash")
    script = f"good() {{ :; }}; bad() {{ : > ran; }}\n{line}\nwait"
    result = subprocess.run(
        [shutil.which("bash"), "-c", script], cwd=folder, env={"PATH": ""}, capture_output=True
    )
    assert (list(folder.iterdir()), result.stderr) == ([], b"")


def test_tools_match_exactly_and_paths_by_whole_names():
    paths = ["/etc/", "/srv/docs", "/srv/report.md"]
    policy = Policy("interactive", RuleSet({"tool": ["deploy"], "readFile": paths}))
    assert policy.check("tool", "deploy").decision == "allow"
    assert policy.check("tool", "deployAll").suggestion == Rule("tool", "deployAll")
    for path in ("/etc/hosts", "/srv/docs/a", "/srv/report.md"):
        assert policy.check("readFile", path).decision == "allow"
    for path in ("/etc2/hosts", "/srv/docs2/a", "/srv/report.md.bak"):
        assert policy.check("readFile", path).suggestion == Rule("readFile", path)


@pytest.mark.parametrize(
    ("mode", "saved_tool", "denied_tool"),
    [
        ("interactive", "allow", "deny"),
        ("non-interactive", "unknown", "deny"),
        ("bypass", "allow", "allow"),
    ],
)
def test_the_mode_chooses_which_rules_count(mode, saved_tool, denied_tool):
    policy = Policy(mode, RuleSet(deny={"tool": ["b"]}), RuleSet(allow={"tool": ["a", "b"]}))
    assert policy.check("tool", "a").decision == saved_tool
    assert policy.check("tool", "b").decision == denied_tool
