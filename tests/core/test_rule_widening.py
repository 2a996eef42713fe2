import pytest

from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.approvals.rule_widening import proposals_for
from b4tui.core.permissions.rule_wording import hazard
from b4tui.core.permissions.rules import Policy, Rule, RuleSet


def command(line, **detail):
    return ApprovalRequest("1", "command", {"command": line, "suggestedPattern": line, **detail})


def path(operation, name, **detail):
    detail |= {"operation": operation, "path": name, "suggestedPattern": name}
    return ApprovalRequest("1", "path", detail)


def patterns(proposals):
    return [[rule.pattern for rule in proposal.rules] for proposal in proposals]


def test_a_command_widens_word_by_word_and_asks_twice_once_destructive():
    steps = proposals_for(command("git log -5", confined=True), "words")
    assert patterns(steps) == [["git log -5"], ["git log -5"], ["git log"], ["git"]]
    assert [step.rules[0].key for step in steps] == ["exactBash", "bash", "bash", "bash"]
    assert [bool(step.warning) for step in steps] == [False, False, False, True]
    assert steps[0].admits == 'Admits exactly "git log -5", and no other line. It runs confined.'


@pytest.mark.parametrize("dialect", ["words", "prefix"])
@pytest.mark.parametrize(
    "line", ["cd src && make  'a b' -j2 | wc", " ls", "echo $(date) > x", "echo " + "a " * 500]
)
def test_every_step_admits_the_command_that_was_asked(dialect, line):
    steps = proposals_for(command(line), dialect)
    assert 1 <= len(steps) <= 10
    for step in steps:
        rules = RuleSet({step.rules[0].key: [rule.pattern for rule in step.rules]})
        assert Policy("interactive", rules, dialect=dialect).check("bash", line).decision == "allow"


def test_a_file_widens_folder_by_folder_unless_it_is_protected():
    steps = proposals_for(path("writeFile", "/srv/out/a.md"), "words")
    assert patterns(steps) == [["/srv/out/a.md"], ["/srv/out/"], ["/srv/"], ["/"]]
    assert [bool(step.warning) for step in steps] == [False, True, True, True]

    (only,) = proposals_for(path("readFile", "/srv/.env", protected="the env file"), "words")
    assert "the env file" in only.warning


def test_b4_gets_the_whole_command_or_else_the_rule_that_it_will_save():
    prompt = command("npm run build", suggestedPattern="npm run")
    first = proposals_for(prompt, "prefix")[0]
    assert first.rules == (Rule("bash", "npm run build"),)
    assert "Anything may follow" in first.admits
    assert "Without a sandbox" in first.admits
    assert patterns(proposals_for(prompt, "prefix", console_saves=False)) == [["npm run"]]


def test_an_unconfined_command_has_no_proposals():
    prompt = ApprovalRequest(
        "1", "command", {"command": "ls", "confined": False}, allow_always=False
    )
    assert (prompt.gate, proposals_for(prompt, "words")) == (Rule("hostBash", "ls"), [])


@pytest.mark.parametrize(
    ("pattern", "asks_twice"),
    [
        *(
            (p, True)
            for p in ("rm -rf build", "/bin/rm", "sudo rm x", "git -C a", "git reset", "sh")
        ),
        *((p, False) for p in ("git status", "ls rm", "make clean", "sh check.sh")),
    ],
)
def test_which_first_words_ask_twice(pattern, asks_twice):
    assert bool(hazard(Rule("bash", pattern), "words")) == asks_twice
    assert not hazard(Rule("exactBash", pattern), "words")
