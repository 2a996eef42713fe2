import pytest

from b4tui.core.app.folder import App
from b4tui.core.system_prompt.assembly import PromptRecipe, system_prompt
from b4tui.core.system_prompt.plans import parse_plan
from b4tui.core.system_prompt.prompt_files import agents_md, memory_md


@pytest.fixture
def files(tmp_path):
    (tmp_path / "workspace").mkdir()
    return agents_md(App(tmp_path), writable=True), memory_md(tmp_path)


def prompt_in(folder):
    return system_prompt(p.text for p in PromptRecipe("Be brief.", str(folder)).parts(App(folder)))


def test_the_parts_come_with_what_changes_least_first(files, tmp_path):
    for file in files:
        file.path.write_text("text")
    recipe = PromptRecipe("# Route", str(tmp_path), False, [], {"scout": "Looks"})
    parts = recipe.parts(App(tmp_path), memory_index="# Index")
    assert [part.text.partition("\n")[0].removeprefix("# ") for part in parts if part.text] == [
        *("Route", "Subagents", "Route Memory", "Project guidance", "Index", "Planning")
    ]
    assert parts[-1].text.endswith("Current plan: (empty)")


def test_a_plan_is_the_checklist_of_its_file():
    assert parse_plan("# Plan\r\n\r\n- [ ] one \r\n  * [X] two\r\n- [ ] \r\n- prose") == [
        {"content": "one", "status": "pending"},
        {"content": "two", "status": "completed"},
    ]


def test_missing_and_blank_files_add_nothing(files, tmp_path):
    files[0].path.write_text("\ufeff \n")
    assert prompt_in(tmp_path) == "Be brief."


def test_the_layout_is_b4s_however_the_file_was_saved(files, tmp_path):
    files[1].path.write_bytes(b"\xef\xbb\xbf\r\none\r\ntwo\r\n")
    prompt, heading, _, rule, body = prompt_in(tmp_path).split("\n\n")
    assert (prompt, heading, rule, body) == ("Be brief.", "# Route Memory", "---", "one\ntwo")


@pytest.mark.parametrize(
    ("index", "limit", "note"),
    [
        (0, 65_536, "(workspace/AGENTS.md is 65537 bytes; exceeds 64 KiB limit — not loaded)"),
        (1, 32_768, "(route memory.md is 32769 bytes; exceeds 32 KiB limit — not loaded)"),
    ],
)
def test_one_byte_over_the_limit_drops_the_whole_file(files, index, limit, note):
    file = files[index]
    file.path.write_text("x" * limit)
    assert file.fragment().endswith("x" * limit)
    file.path.write_text("x" * limit + " ")
    assert file.fragment().endswith(f"---\n\n{note}")


@pytest.mark.parametrize(
    ("encoding", "garbled"),
    [("utf-8-sig", False), ("utf-16", True), ("utf-16-le", True), ("cp1252", True)],
)
def test_a_file_that_would_be_garbled_has_a_warning(tmp_path, encoding, garbled):
    (tmp_path / "memory.md").write_text("Café", encoding)
    assert ("not UTF-8" in memory_md(tmp_path).warning()) == garbled
