import pytest

from b4tui.core.app.folder import App
from b4tui.core.env.env_file import env_path, read_env_file
from b4tui.core.errors import AppError

TEXT = "A=1\n\n# note\nexport B = 'x y'\nC=pa${SS}\nD\n"


def read(root, data):
    path = env_path(App(root))
    path.write_bytes(data)
    return read_env_file(App(root), path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    data = TEXT.replace("\n", line_end).encode(encoding)
    assert read(tmp_path, data) == {"A": "1", "B": "x y", "C": "pa${SS}"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    with pytest.raises(AppError, match="UTF-8"):
        read(tmp_path, TEXT.encode(encoding))
