"""Eval files as people write and save them."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.core.evals.eval_files import MAX_FILE_BYTES, read_dataset, read_eval, update_file
from b4tui.core.evals.file_names import find_eval_files
from b4tui.core.evals.placeholders import Placeholders, fits
from b4tui.core.evals.yaml_text import YamlDocument, dump_yaml, with_values
from b4tui.core.text.secrets import Secrets
from b4tui.supervisor.watch.sources import is_source
from tests.evals.mail_app import CASE
from tests.support.apps import write_files

FILE = "a.eval.yaml"
TEXTS = st.text() | st.sampled_from(["no", "1e3", "Null", "a\n\n", " a\n b", "# a\n", "12:30"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


def read(folder, content):
    (folder / FILE).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_eval(App(folder), FILE)


@pytest.mark.parametrize(
    "variant",
    [
        lambda text: f"\ufeff{text}",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff\r\n" + text.replace("\n", "  \r\n\r\n"),
        lambda text: f"---\n{text.rstrip()}",
    ],
)
def test_a_file_as_people_save_it_reads_and_records_the_same(tmp_path, variant):
    text = CASE.replace("input: Add, then mail Ada", "input: Add é")
    clean = read(tmp_path, text)
    assert read(tmp_path, variant(text)) == clean
    update_file(App(tmp_path), FILE, {("cases", 0, "replies"): ["Two\nlines"]})
    [case] = read_eval(App(tmp_path), FILE).cases
    assert (case.replies[0].text, case.answers) == ("Two\nlines", clean.cases[0].answers)
    assert (b"\r" in (tmp_path / FILE).read_bytes()) == ("\r" in variant(text))


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("    expect:", "    expcet:", 18, 'unknown key. Did you mean "expect"?'),
        ("answer: once", "answer: yes", 15, "answer: must be 'once', 'always' or 'deny'"),
        ("answer: once", "reason: x", 15, "give an `answer`"),
        ("text: Done.", "text: 42", 22, "text: must be a text. Put it in quotes."),
        ("run: [add]", "run: add", 4, "run: must be a list."),
        ("run: [add]", "run: [add", 4, "not valid YAML"),
        ("run: [add]", "name: again", 4, "The key name is here twice"),
        ("run: [add]", "files: {../x: a}", 4, "stays inside it"),
        ("run: [add]", "run: *all", 4, "Aliases and tags are not read"),
        ("run: [add]", "run: !!python/name:os.system", 4, "Aliases and tags are not read"),
        ("run: [add]", f"run: {'[' * 100_000}", 4, "nest"),
        ("run: [add]", f"run: {'[' * 101}{']' * 101}", 4, "nest up to 100 deep"),
        ("run: [add]", "run: é\x07", 4, "control character"),
        ("    run: [add]", "\trun: [add]", 4, "not valid YAML"),
        ("    input: Add, then mail Ada\n", "", 3, "needs an `input`"),
        ("{tool: add, args: {a: 1, b", "{args: {a: 1, b", 8, "tool: this key is missing"),
        ("# Kept.", "scorers:\n- contians: a", 2, 'Did you mean "contains"?'),
        ("# Kept.", "scorers: [regex: (]", 1, "regex: missing )"),
        ("# Kept.", "scorers: [tokensUnder: few]", 1, "tokensUnder: its value"),
        ("# Kept.", "gate: {passRate: 90}", 1, "not a number from 0 to 1"),
        ("# Kept.", "a: 1\n---", 3, "one document"),
        (CASE, "", 1, "needs a list of `cases`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_names_its_line_and_its_fault(tmp_path, old, new, line, problem):
    with pytest.raises(AppError) as raised:
        read(tmp_path, CASE.replace(old, new).replace("\n", "\r\n"))
    assert problem in raised.value.message
    assert (raised.value.file, raised.value.line) == (FILE, line)


def test_a_file_that_is_too_large_or_not_utf8_is_refused(tmp_path):
    with pytest.raises(AppError, match="over 8 MiB"):
        read(tmp_path, b"#" * (MAX_FILE_BYTES + 1))
    with pytest.raises(AppError, match="not UTF-8"):
        read(tmp_path, CASE.encode("utf-16"))


def test_a_bad_dataset_names_its_place(tmp_path):
    write_files(tmp_path, {"a.jsonl": '{"input": 1}\n\n{"inptu": 1}', "a.json": "[\n{]"})
    with pytest.raises(AppError, match=r"a.jsonl:3: inptu: unknown key"):
        read_dataset(App(tmp_path), "a.jsonl")
    with pytest.raises(AppError, match=r"a.json:2: This is not valid JSON"):
        read_dataset(App(tmp_path), "a.json")


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(VALUES, VALUES)
def test_any_value_is_written_and_replaced_as_pyyaml_reads_it(old, new):
    block = dump_yaml({"cases": [{"a": old, "b": 1}, {"c": old}]})
    flow = dump_yaml({"cases": [{"a": old, "b": 1}, {"c": old}]}, flow=True)
    for text in (block, flow):
        # The last two are added at one spot, and in a flow the first two are.
        places = ("cases", 0, "a"), ("cases", 0, "e"), ("f",), ("cases", 1, "d")
        text = with_values(text, dict.fromkeys(places, new))
        wanted = {"cases": [{"a": new, "b": 1, "e": new}, {"c": old, "d": new}], "f": new}
        assert YamlDocument.parse(text, FILE).value == yaml.safe_load(text) == wanted


def test_evals_are_found_outside_the_workspace_and_reload_nothing(tmp_path):
    found = ["evals/x/b.EVAL.yml", "src/app/chat/evals/a.eval.py"]
    others = ["workspace/evals/a.eval.py", ".venv/evals/a.eval.py", "src/a.eval.py", "evals/a.py"]
    assert find_eval_files(App(write_files(tmp_path, dict.fromkeys(found + others, "")))) == found
    assert [is_source(name, "python") for name in ("a.eval.py", "eval.py")] == [False, True]


def test_placeholders_swap_whole_paths_only(tmp_path):
    placeholders = Placeholders(App(tmp_path), Secrets())
    text = f"{tmp_path}/workspace/a {tmp_path}/b {tmp_path}-old " + 'f"{app}" ${home}/x'
    portable = placeholders.portable(text)
    assert portable.startswith(f"{{workspace}}/a {{app}}/b {tmp_path}-old")
    assert placeholders.filled(portable) == text


@pytest.mark.parametrize(
    ("expected", "actual", "fit"),
    [
        ({"id": "{any}"}, {"id": 7}, True),
        ({"id": "{any}"}, {"id": 7, "more": 1}, False),
        ("a{any}b{any}c", "a1b2c", True),
        ("ab{any}bc", "abc", False),
        ([1], [True], False),
        (1, 1.0, True),
    ],
)
def test_any_matches_any_part(expected, actual, fit):
    assert fits(expected, actual) == fit
