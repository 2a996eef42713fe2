"""An approval card's diff shows what `editFile` then does."""

import pytest

from b4tui.console.approvals.file_diffs import file_diff
from b4tui.core.text.characters import text_diff
from b4tui.runtime.tools.file_tools import edit_file
from b4tui.runtime.tools.tool import ToolError
from b4tui.sdk.backends import LocalFilesystem


@pytest.mark.parametrize(
    ("text", "old", "new", "replace_all", "expected"),
    [
        ("a\nb\nc\n", "a\nb", "x\ny", False, "x\ny\nc\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny", False, "x\r\ny\r\nc\r\n"),
        ("a\r\nb\r\n", "a", "x\ny", False, "x\r\ny\r\nb\r\n"),
        ("a\r\nb\n", "b", "x\ny", False, "a\r\nx\ny\n"),
        ("a a", "a", "b", True, "b b"),
        ("a a", "a", "b", False, None),
        ("aaa", "aa", "b", False, None),
        ("a", "b", "c", False, None),
    ],
)
def test_the_diff_is_of_what_the_tool_writes(chat_app, text, old, new, replace_all, expected):
    file = chat_app.workspace / "notes.txt"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    arguments = {"path": file.name, "oldText": old, "newText": new, "replaceAll": replace_all}
    diff = file_diff(chat_app, "editFile", arguments)
    if expected is None:
        assert diff is None
        with pytest.raises(ToolError, match="oldText"):
            edit_file(LocalFilesystem(), file, file.name, old, new, replace_all)
    else:
        assert diff == text_diff(text, expected)
        edit_file(LocalFilesystem(), file, file.name, old, new, replace_all)
    assert file.read_bytes().decode() == (expected or text)
