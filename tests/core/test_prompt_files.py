import pytest

from b4tui.core.app import App
from b4tui.core.prompt_files import agents_md, memory_md, system_prompt


@pytest.fixture
def files(tmp_path):
    (tmp_path / "workspace").mkdir()
    return agents_md(App(tmp_path), writable=True), memory_md(tmp_path)


def test_missing_and_blank_files_add_nothing(files):
    files[0].path.write_text("\ufeff \n")
    assert system_prompt("Be brief.", files) == "Be brief."


def test_the_layout_is_b4s_however_the_file_was_saved(files):
    files[1].path.write_bytes(b"\xef\xbb\xbf\r\none\r\ntwo\r\n")
    prompt, heading, _, rule, body = system_prompt("Be brief.", files).split("\n\n")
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
