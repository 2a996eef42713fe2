import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from b4tui.core.app import App
from b4tui.core.errors import StoreError
from b4tui.core.permissions.file import RuleFile
from b4tui.core.permissions.rules import Rule, RuleSet


@pytest.fixture
def file(tmp_path):
    (tmp_path / ".b4").mkdir()
    return RuleFile(App(tmp_path))


def test_the_first_rule_makes_the_file_in_b4s_format(file):
    assert file.read() == RuleSet()
    file.allow([Rule("bash", "ls é"), Rule("bash", "ls é")])
    assert file.path.read_text() == (
        '{\n  "version": 1,\n  "allow": {\n    "bash": [\n      "ls é"\n    ]\n  },\n'
        '  "deny": {}\n}\n'
    )


def test_saving_keeps_what_others_wrote(file):
    theirs = {"version": 1, "deny": {"bash": ["rm"]}, "_b4RuleCoordinator": {"v": 1}}
    file.path.write_text(json.dumps(theirs, indent=2).replace("\n", "\r\n"), encoding="utf-8-sig")
    file.allow([Rule("tool", "deploy")])
    assert json.loads(file.path.read_text()) == theirs | {"allow": {"tool": ["deploy"]}}


def test_writers_at_the_same_moment_lose_nothing(file):
    names = [f"tool{number}" for number in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda name: file.allow([Rule("tool", name)]), names))
    assert sorted(file.read().allow["tool"]) == sorted(names)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        ('{\n"allow": {,}}', "line 2"),
        ("[]", "must hold an object"),
        ('{"version": 2}', '"version" must be 1'),
        ('{"allow": {"bash": "ls"}}', "list of strings"),
        ('{"Deny": {"bash": ["rm"]}}', 'spelt "deny"'),
        ('{"deny": {"Bash": ["rm"]}}', 'spelt "bash"'),
        ('{"deny": {"bash": ["rm"], "bash": []}}', "appears 2 times"),
    ],
)
def test_a_broken_file_is_explained_and_left_alone(file, text, cause):
    file.path.write_text(text)
    with pytest.raises(StoreError, match=cause):
        file.allow([Rule("bash", "ls")])
    assert file.path.read_text() == text
