import json
import subprocess
import sys
import time

import pytest

from b4tui.core.app.folder import App
from b4tui.core.errors import StoreError
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry, Rule, RuleSet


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


WRITER = """
import itertools, pathlib, sys
from b4tui.core.app.folder import App
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Rule

file = RuleFile(App(pathlib.Path(sys.argv[1])))
for number in itertools.islice(itertools.count(), int(sys.argv[3])):
    file.allow([Rule("tool", f"{sys.argv[2]}-{number}")])
    print(number, flush=True)
"""


def writer(file, name, count):
    command = [sys.executable, "-c", WRITER, file.path.parents[1], name, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_twenty_processes_lose_nothing(file):
    for process in [writer(file, f"p{index}", 3) for index in range(20)]:
        assert process.communicate()[0] == b"0\n1\n2\n"
    assert len(file.read().allow["tool"]) == 60


def test_a_killed_writer_leaves_a_valid_file_with_all_that_it_had_saved(file):
    for round_number in range(8):
        with writer(file, f"r{round_number}", 10**9) as process:
            for _ in range(round_number + 1):
                last = int(process.stdout.readline())
            # The pause moves the kill to another point of the write each round.
            time.sleep(round_number * 0.0004)
            process.kill()
        assert f"r{round_number}-{last}" in file.read().allow["tool"]


def test_a_change_reports_only_what_it_did(file):
    ls, rm = Entry("allow", "bash", "ls"), Entry("deny", "bash", "rm")
    assert file.change(add=[ls], remove=[rm]) == ([ls], [])
    assert file.change(add=[ls, rm]) == ([rm], [])
    assert file.change(remove=[ls]) == ([], [ls])
    assert list(file.read().entries("saved")) == [rm]


@pytest.mark.parametrize(("encoding", "refused"), [("utf-8", 0), ("utf-8-sig", 1), ("utf-16", 1)])
def test_an_encoding_that_b4_refuses_is_read_and_noticed(file, encoding, refused):
    file.path.write_text('{"deny": {"bash": ["rm"]}}', encoding=encoding)
    assert (file.read().deny, file.unreadable_to_b4()) == ({"bash": ["rm"]}, refused)
