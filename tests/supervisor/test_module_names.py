"""Modules and scripts that the supervisor starts by name, where no import would notice a move."""

import re
from importlib.util import find_spec
from pathlib import Path

from b4tui import supervisor

SOURCES = {file: file.read_text() for file in Path(supervisor.__file__).parent.rglob("*.py")}


def test_each_module_that_is_named_in_a_string_can_be_run():
    names = {
        name for text in SOURCES.values() for name in re.findall(r'(?:"|-m )(b4tui\.[\w.]+)', text)
    }
    assert {name.rpartition(".")[2] for name in names} >= {
        "fork_server",
        "preload",
        "bridge",
        "guardian",
        "keeper",
    }
    for name in names:
        spec = find_spec(name)
        assert spec, name
        # The fork server imports its program, and calls it.
        entry = "def prepare(" if name.endswith("preload") else 'if __name__ == "__main__":'
        assert entry in Path(spec.origin).read_text(), name


def test_each_script_that_is_named_in_a_string_exists():
    scripts = [
        file.with_name(name)
        for file, text in SOURCES.items()
        for name in re.findall(r'Path\(__file__\)\.with_name\("(.+?)"\)', text)
    ]
    assert scripts
    assert [script for script in scripts if not script.is_file()] == []
