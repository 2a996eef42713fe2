"""A diff's rows say truly what is added and removed, however its lines wrap."""

import pytest
from textual.app import App

from b4tui.ui.rendering.documents import PART_CHARS, TextDocument, letter_count
from b4tui.ui.rendering.styles import ThemeStyles


@pytest.fixture(scope="module")
def styles():
    app = App()
    app.get_css_variables()
    return ThemeStyles.of(app)


def rows_of(diff, width, styles):
    document = TextDocument(diff, styles.text, "diff")
    return [row for part in range(len(document)) for row in document.lines(part, width, styles)]


def test_a_wrapped_line_keeps_its_sign(styles):
    rows = rows_of("@@ -1 +1 @@\n kept as it was\n\n-old\n+rm the files -rf now", 14, styles)
    assert [row.text.rstrip() for row in rows] == [
        *("@@ -1 +1 @@", " kept as it", " was", "", "-old", "+rm the files", "+-rf now"),
    ]


def test_a_line_that_is_longer_than_a_part_stays_an_added_line(styles):
    *added, removed = rows_of(f"+{'-gone ' * PART_CHARS}\n-old", 60, styles)
    assert {row.text[0] for row in added} == {"+"}
    assert {segment.style for row in added for segment in row} == {styles.success}
    assert "".join(row.text[1:] for row in added) == "-gone " * PART_CHARS
    assert (removed.text, {segment.style for segment in removed}) == ("-old", {styles.error})


def test_a_search_counts_no_repeated_sign(styles):
    diff = f"+{'word ' * 50}needle"
    [(_, before)] = TextDocument(diff, styles.text, "diff").find("needle", 9)
    drawn = "".join(row.text for row in rows_of(diff, 12, styles))
    assert letter_count(drawn.partition("needle")[0]) == before
