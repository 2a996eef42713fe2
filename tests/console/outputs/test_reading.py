"""Forms, pages and jobs. Pages are tiny here, so that their ends fall everywhere."""

import asyncio
import json
import os
import re
import threading
import time

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from b4tui.console.outputs import document as documents
from b4tui.console.outputs import whole_file_tasks
from b4tui.console.outputs.document import HEAD_BYTES, OutputBytes
from b4tui.console.outputs.forms import DECODED, INDENTED, RAW, Mark
from b4tui.console.outputs.page import PART_CHARS, OutputPage, PagePosition
from b4tui.core.offloads.output_folder import OutputError
from b4tui.core.text.secrets import MASK

any_content = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
texts = st.lists(st.sampled_from([*'an ,:"\\\n{}[]é😀\x1b', "\\n", "ud83d"]), max_size=60).map(
    "".join
)
values = st.recursive(
    texts | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=15,
)


@pytest.fixture
def tiny_pages(monkeypatch):
    monkeypatch.setattr(documents, "PAGE_BYTES", 24)
    monkeypatch.setattr(documents, "SECRET_BYTES", 16)


def finish(job):
    try:
        while True:
            next(job)
    except StopIteration as end:
        return end.value


def content(document):
    return b"".join(map(document.content, document.numbers()))


def assert_lines_are_counted(document):
    text = ""
    for page in document.numbers():
        mark = document.marks[page]
        assert (mark.line, mark.mid_line) == (text.count("\n") + 1, text[-1:] not in "\n")
        text += document.text(page)
    text += " " * content(document).endswith(b"\r")  # A last line of only that shows as empty.
    assert document.line_count == len(text.splitlines())


@any_content
@given(st.binary(max_size=200) | texts.map(str.encode))
def test_the_raw_form_keeps_every_byte(tiny_pages, read, data):
    document = read(data, RAW)
    assert content(document) == data
    assert "".join(document.texts()).count("\ufffd") == data.decode(errors="replace").count(
        "\ufffd"
    )
    assert_lines_are_counted(document)


@any_content
@given(texts, st.booleans())
@example("😀" * 30, True)
def test_a_json_string_is_decoded(tiny_pages, read, text, escaped):
    document = read(json.dumps(text, ensure_ascii=escaped) + "\n")
    assert (document.form, content(document).decode()) == (DECODED, text)
    assert_lines_are_counted(document)


@any_content
@given(st.lists(values), st.booleans(), st.sampled_from([None, 1]))
def test_json_is_indented(tiny_pages, read, value, escaped, indent):
    document = read(json.dumps(value, ensure_ascii=escaped, indent=indent))
    assert content(document).decode() == json.dumps(value, ensure_ascii=escaped, indent=2)
    assert_lines_are_counted(document)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("", RAW),
        ("42", RAW),
        ('{"cut": "sho', RAW),
        ("[INFO] started\n" * HEAD_BYTES, RAW),
        ('"a","b"\n' * HEAD_BYTES, RAW),
        ('{"a": 1}\n' * HEAD_BYTES, RAW),
        ("[" * HEAD_BYTES, RAW),
        (json.dumps([False] * HEAD_BYTES), INDENTED),
        (json.dumps("é" * HEAD_BYTES), DECODED),
    ],
    ids=lambda value: repr(getattr(value, "name", value))[:16],
)
def test_only_json_is_taken_for_json(read, text, form):
    assert read(text).form is form


def test_numbers_and_repeated_keys_are_kept_as_written(read):
    assert content(read('{"a":1.10,"a":1e999}')) == b'{\n  "a": 1.10,\n  "a": 1e999\n}'


def test_a_string_that_goes_wrong_late_loses_nothing(read):
    start = '"' + "line\\n" * HEAD_BYTES
    assert content(read(start + '" and more')).endswith(b"line\n and more")
    assert content(read(start + "\\q and more")).endswith(b"\\q and more")


@pytest.mark.parametrize("encode", [str, json.dumps, lambda text: json.dumps([text])])
@pytest.mark.parametrize("secret", ["sk-0123456789", "b4ag_0123456789"])
def test_a_secret_at_the_end_of_a_page_is_masked(read, encode, secret):
    for before in range(documents.PAGE_BYTES - 20, documents.PAGE_BYTES):
        document = read(encode(f"{'.' * before}{secret}{'.' * 9000}"), secrets=["sk-0123456789"])
        assert f".{MASK}." in "".join(document.texts())
        assert (
            finish(whole_file_tasks.find_text(document, "0123", PagePosition(0), back=False))
            is None
        )


@any_content
@given(st.text("ab\n", max_size=150), st.integers(1, 40))
def test_going_to_a_line(tiny_pages, read, text, line):
    document = read(text)
    place = finish(whole_file_tasks.find_line(document, line))
    lines = text.splitlines(keepends=True)
    start = len("".join(lines[: min(line, len(lines)) - 1]))
    assert document.marks[place.page].offset + place.offset == start


@pytest.mark.parametrize("back", [False, True])
@pytest.mark.parametrize("form", [RAW, INDENTED])
def test_a_search_visits_every_match_and_goes_round(tiny_pages, read, form, back):
    document = read(json.dumps([{"id": "x" * gap + "Straße 7"} for gap in range(40)]), form)
    place, seen = PagePosition(0), []
    for _ in range(41):
        start = place if back else PagePosition(place.page, place.offset + 1)
        place = finish(whole_file_tasks.find_text(document, "sTRA", start, back=back))
        seen.append(len("".join(map(document.shown, range(place.page)))) + place.offset)
    expected = [match.start() for match in re.finditer("Stra", "".join(document.texts()))]
    expected.sort(reverse=back)
    assert seen == [*expected, expected[0]]


def test_a_search_sees_json_as_it_is_shown(read):
    document = read('[{"id":6},{"id":7}]')
    place = finish(whole_file_tasks.find_text(document, '"id": 7', PagePosition(0), back=False))
    assert document.shown(0)[place.offset :].startswith('"id": 7')


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize("text", ["x" * 9000, "ab " * 5000 + "\n\nend", '"a\\\\n\\n' * 2000])
def test_parts_are_short_and_leave_nothing_out(text, is_json):
    page = OutputPage(text, Mark(), is_json=is_json)
    parts = [text[slice(*page.span(part))] for part in range(len(page))]
    assert "".join(parts) == text.replace("\n", "")
    assert max(map(len, parts)) <= PART_CHARS + 2


def test_saving_never_overwrites(read, tmp_path):
    document, copy = read(b"\xff key sk-0123456789\r\n", secrets=["sk-0123456789"]), tmp_path / "c"
    assert finish(whole_file_tasks.save(document, str(copy))) == copy
    with pytest.raises(OutputError, match="Choose another name"):
        finish(whole_file_tasks.save(read("other"), str(copy)))
    assert copy.read_bytes() == b"\xff key " + MASK.encode() + b"\r\n"


async def test_a_save_that_is_cancelled_leaves_no_file(tiny_pages, read, tmp_path, monkeypatch):
    monkeypatch.setattr(whole_file_tasks, "SLICE_S", 0)
    monkeypatch.setattr(whole_file_tasks, "PROGRESS_S", 0)
    job = whole_file_tasks.save(read("line\n" * 100), str(tmp_path / "copy"))
    task = asyncio.create_task(whole_file_tasks.run(job, lambda _: task.cancel()))
    await asyncio.wait([task])
    assert task.cancelled()
    assert not (tmp_path / "copy").exists()


async def test_a_scan_stands_still_while_the_event_loop_is_busy():
    steps, started = [], threading.Event()

    def scan():
        while True:
            started.set()
            time.sleep(0.001)
            steps.append(None)
            yield 0

    task = asyncio.create_task(whole_file_tasks.run(scan(), lambda _: None))
    await asyncio.sleep(0)
    assert started.wait(30)
    time.sleep(0.05)
    taken = len(steps)
    task.cancel()
    await asyncio.wait([task])
    assert taken <= 5


def test_a_file_that_shrinks_is_an_error_and_one_that_vanishes_is_still_read(read, put, tmp_path):
    document = read("line\n" * 50_000)
    os.truncate(put("line\n" * 50_000), 100_000)
    with pytest.raises(OutputError, match="shrunk"):
        finish(whole_file_tasks.save(document, str(tmp_path / "copy")))
    assert not (tmp_path / "copy").exists()
    put("line\n" * 50_000).unlink()
    assert content(document) == b"line\n" * 50_000


def test_nothing_outside_the_folder_is_opened(app, put):
    folder = put("").parent
    (folder / "link.txt").symlink_to(app.root / "b4.config.py")
    os.mkfifo(folder / "pipe.txt")
    for path in ("tool-outputs/../../b4.config.py", "link.txt", "pipe.txt", "..", "", "a\0b"):
        with pytest.raises(OutputError, match="is not a"):
            OutputBytes(app, path)
