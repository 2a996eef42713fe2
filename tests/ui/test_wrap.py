import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from b4tui.ui.rendering.wrap import wrap

BOLD = Style(bold=True)
PIECES = st.sampled_from(
    ["a", "word", " ", "  ", "漢", "字", "👩‍💻", "❤️", "e\u0301", "\u200b", "é"]
)
SEGMENTS = st.lists(
    st.builds(Segment, st.lists(PIECES).map("".join), st.sampled_from([None, BOLD]))
)


@pytest.mark.parametrize(
    ("text", "width", "expected"),
    [
        ("", 5, [""]),
        ("a\n\nb\n", 5, ["a", "", "b", ""]),
        ("one two three", 7, ["one two", "three"]),
        ("one    two   ", 4, ["one", "two"]),
        ("a abcdefgh b", 4, ["a", "abcd", "efgh", "b"]),
        ("  abcdef", 4, ["  ab", "cdef"]),
        ("a\tb\n漢\tc", 9, ["a   b", "漢  c"]),
        ("see 漢字漢字", 7, ["see 漢", "字漢字"]),
        ("👩‍💻👩‍💻", 3, ["👩‍💻", "👩‍💻"]),
        ("a漢b", 1, ["a", "…", "b"]),
        ("ab", 0, ["a", "b"]),
    ],
)
def test_wraps_on_words(text, width, expected):
    assert [row.text for row in wrap([Segment(text)], width)] == expected


@pytest.mark.parametrize(
    ("code", "width", "expected"),
    [
        ("ab   cd ", 3, ["ab ", "  c", "d "]),
        ("total = price * count", 12, ["total = ", "price * ", "count"]),
        ("    shop.orders.latest()", 18, ["    shop.orders.", "latest()"]),
        ("café.menü.latest", 12, ["café.menü.", "latest"]),
        ("  abcdef", 4, ["  ab", "cdef"]),
    ],
)
def test_code_wraps_between_words_and_keeps_its_spaces(code, width, expected):
    assert [row.text for row in wrap([Segment(code)], width, words=False)] == expected


def test_a_word_in_two_styles_stays_whole():
    first, second = wrap([Segment("an un"), Segment("usual", BOLD)], 8)
    assert first.text == "an"
    assert list(second) == [Segment("un", Style.null()), Segment("usual", BOLD)]


@given(SEGMENTS, st.integers(2, 12), st.booleans())
def test_rows_fit_and_lose_nothing(segments, width, words):
    rows = wrap(segments, width, words=words)
    assert rows
    assert all(cell_len(row.text) == row.cell_length <= width for row in rows)
    assert all(segment.style is not None for row in rows for segment in row)
    before, after = ("".join(item.text for item in items) for items in (segments, rows))
    if words:
        before, after = (text.replace(" ", "").replace("\u200b", "") for text in (before, after))
    assert after == before
