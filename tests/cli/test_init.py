"""`init` in a folder that is new, and in one that is not."""

from tests.support.terminal import Terminal, run


def test_a_blank_app_is_written_among_other_files_only_when_told_and_then_answers(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    refused = run("init", tmp_path, "--blank")
    assert (refused.returncode, "notes.txt" in refused.stderr) == (1, True)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]

    with Terminal("init", tmp_path, "--blank") as terminal:
        terminal.see("Write the app among them?")
        terminal.send("y\r")
        assert terminal.wait_for_exit() == 0
    assert (tmp_path / ".gitignore").read_text() == ".env\n"
    assert run("run", "/chat", "Hi", cwd=tmp_path).stdout == "You said: Hi\n"
