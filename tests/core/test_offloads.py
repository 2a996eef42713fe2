import json
import os
import time

import pytest

from b4tui.core.app.folder import App
from b4tui.core.offloads.output_folder import ExpiredOutputError, OutputError, OutputFolder
from b4tui.core.offloads.stub import MAX_PREVIEW_CHARS, Stub, char_count, parse_stub, stub_text


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "workspace").mkdir()
    return OutputFolder(App(tmp_path))


def test_a_stub_has_b4s_text_and_can_be_read_back():
    content = "row 0\nrow 1\nrow 2\n".ljust(43_889, "x")
    text = stub_text(content, "tool-outputs/a.txt", threshold=40_000, preview_lines=2)
    assert text == (
        "[Tool output offloaded — 43,889 chars exceeded the 40,000-char limit.\n"
        "Full output saved to: tool-outputs/a.txt\nPreview (first 2 lines):\nrow 0\nrow 1\n"
        "Read the full output with the readFile tool at the path above.]"
    )
    assert parse_stub(text) == Stub(43_889, "tool-outputs/a.txt", "row 0\nrow 1")
    assert parse_stub(f"{text} and more") is None


@pytest.mark.parametrize(
    ("content", "preview"),
    [
        (json.dumps("a\nb\nc"), "a\nb"),
        ('{"a":1,"b":2}', '{\n  "a": 1,'),
        ("[" * 100_000, "[" * MAX_PREVIEW_CHARS),
    ],
    ids=["string", "object", "one line"],
)
def test_a_preview_is_decoded_and_bounded(content, preview):
    assert parse_stub(stub_text(content, "p", threshold=1, preview_lines=2)).preview == preview


def test_length_is_in_utf16_units():
    assert char_count("aé😀") == 4


def test_a_repeated_or_odd_call_id_overwrites_nothing(folder):
    paths = [
        folder.save("my-tool", call, text) for call, text in [("call_/", "1"), ("call_/", "2")]
    ]
    paths.append(folder.save("my-tool", "x" * 500, "3"))
    assert paths[0] == "tool-outputs/my-tool-call__.txt"
    assert [folder.resolve(path).read_text() for path in paths] == ["1", "2", "3"]
    assert {file.tool for file in folder.files()} == {"my-tool"}


def test_only_plain_files_in_the_folder_resolve(folder, tmp_path):
    folder.save("a", "b", "text")
    (tmp_path / "private").write_text("private")
    (folder.path / "link").symlink_to(tmp_path / "private")
    for path in ("tool-outputs/../../private", str(tmp_path / "private"), "link", "..", "", "a\0"):
        with pytest.raises(OutputError, match="is not a"):
            folder.resolve(path)
    for path in ("gone.txt", "x" * 5000):
        with pytest.raises(ExpiredOutputError):
            folder.resolve(path)
    assert [file.name for file in folder.files()] == ["a-b.txt"]


def test_collection_takes_the_expired_and_then_the_oldest(folder):
    for age in (500, 30, 20, 10):
        file = folder.resolve(folder.save("t", str(age), "12345"))
        os.utime(file, (time.time() - age,) * 2)
    (folder.path / ".gitkeep").touch()

    folder.collect(ttl_ms=100_000, max_bytes=100, keep="")
    assert [file.name for file in folder.files()] == ["t-10.txt", "t-20.txt", "t-30.txt"]
    folder.collect(ttl_ms=100_000, max_bytes=10, keep="tool-outputs/t-30.txt")
    assert sorted(os.listdir(folder.path)) == [".gitkeep", "t-10.txt", "t-30.txt"]  # noqa: PTH208


def test_only_what_the_runtime_saved_is_collected(folder):
    rewritten = folder.resolve(folder.save("t", "call_1", "output"))
    rewritten.write_text("my own notes")
    folder.save("t", "call_2", "output")
    (folder.path / "report-call_3.txt").write_text("mine")

    folder.collect(ttl_ms=0, max_bytes=0, keep="")

    assert {file.name for file in folder.files()} == {"t-call_1.txt", "report-call_3.txt"}
