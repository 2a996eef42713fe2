import pytest
from hypothesis import given
from hypothesis import strategies as st

from b4tui.console.context.file_text import ChangedMeanwhileError, edited, text_of, write
from b4tui.console.context.file_versions import FIRST_SEEN, KEPT_VERSIONS, FileHistory
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets


@given(st.booleans(), st.lists(st.sampled_from(["\n", "\r\n"])), st.sampled_from(["", "end"]))
def test_text_that_is_not_edited_keeps_every_byte(bom, ends, last):
    base = ("\ufeff" * bom + "".join(f"é{n}{end}" for n, end in enumerate(ends)) + last).encode()
    assert edited(base, text_of(base)) == base


def test_new_lines_end_as_the_others_do():
    assert edited(b"a\r\nb\r\n", "a\nnew\nb\n") == b"a\r\nnew\r\nb\r\n"


def test_a_save_keeps_the_mode_and_the_link_and_overwrites_no_other_change(tmp_path):
    real, link = tmp_path / "real.md", tmp_path / "AGENTS.md"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    write(link, b"new", over=b"old")
    with pytest.raises(ChangedMeanwhileError):
        write(link, b"stale", over=b"old")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o640,
    )


def test_the_oldest_version_that_is_kept_cannot_be_reverted_to_nothing(tmp_path):
    history = FileHistory(JournalFile(tmp_path / "journal.sqlite", Secrets()))
    for number in range(KEPT_VERSIONS + 2):
        history.note("AGENTS.md", b"%d" % number, "you")
    versions = history.versions(-1)
    assert (len(versions), versions[-1].origin, versions[-2].origin) == (
        KEPT_VERSIONS,
        FIRST_SEEN,
        "you",
    )
