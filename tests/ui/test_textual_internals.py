"""Textual's private API is used in one module, and is still where that module expects it."""

import ast
import inspect
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.app import App
from textual.geometry import Region
from textual.strip import Strip

import b4tui.ui
from b4tui.ui.shell import textual_internals

OTHER_MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(b4tui.ui.__path__, "b4tui.ui.")
    if found.name != textual_internals.__name__
]


@pytest.mark.parametrize("name", ["_handle_exception", "_batch_count", "_display"])
def test_textual_still_has_the_private_names_that_we_use(name):
    assert hasattr(App(), name)


def test_textuals_driver_still_looks_up_the_names_that_we_replace():
    reading = textual_internals.linux_driver.LinuxDriver.run_input_thread
    assert {"XTermParser", "getincrementaldecoder"} <= set(reading.__code__.co_names)


def test_textuals_screen_still_looks_up_the_gap_that_we_replace():
    making = textual_internals.textual_screen.Screen._update_timer
    assert "UPDATE_PERIOD" in making.fget.__code__.co_names


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (App._handle_exception, ["self", "error"]),
        (App._display, ["self", "screen", "renderable"]),
        (textual_internals.LayoutUpdate, ["strips", "region"]),
        (textual_internals.XTermParser, ["debug"]),
        (textual_internals.XTermParser.feed, ["self", "data"]),
        (textual_internals.XTermParser.tick, ["self"]),
        (textual_internals.XTermParser._sequence_to_key_events, ["self", "sequence", "alt"]),
    ],
)
def test_textuals_private_functions_still_take_what_we_pass(function, parameters):
    assert list(inspect.signature(function).parameters) == parameters


def test_our_update_of_rows_writes_what_textuals_own_does():
    rows = [[Strip([Segment(text, Style(bold=True))])] for text in ("one", "two")]
    ours, theirs = (
        kind(rows, Region(30, 4, 3, 2)).render_segments(Console())
        for kind in (textual_internals._RowsUpdate, textual_internals.LayoutUpdate)
    )
    assert ours == theirs.replace("\n", "")


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def test_no_other_module_imports_or_reads_a_private_name():
    strays = []
    for module in OTHER_MODULES:
        for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                paths = (f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names)
                strays += [path for path in paths if any(map(is_private, path.split(".")))]
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                ours = ast.unparse(node.value) == "self" or node.attr == "_replace"  # A tuple's.
                strays += [] if ours else [ast.unparse(node)]
    assert strays == []


@cache
def private_names(kind):
    """Those that the class defines, or that its methods use on `self`."""
    used = (
        node.attr
        for node in ast.walk(class_definitions(kind.__module__)[kind.__name__])
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    )
    return set(filter(is_private, used)) | {
        name for name, value in vars(kind).items() if is_private(name) and inspect.isfunction(value)
    }


@cache
def class_definitions(module):
    tree = ast.parse(Path(import_module(module).__file__).read_text())
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}


def test_no_other_class_shares_a_private_name_with_its_textual_bases():
    """It would override Textual's, or be overwritten by it, without a word."""
    shared = [
        (kind.__name__, name)
        for module in OTHER_MODULES
        for kind in vars(module).values()
        if inspect.isclass(kind) and kind.__module__ == module.__name__
        for base in kind.__mro__
        if base.__module__.startswith("textual.")
        for name in private_names(kind) & private_names(base)
    ]
    assert shared == []
