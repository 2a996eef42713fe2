import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from textual.app import App

from b4tui.core.text.characters import printable
from b4tui.ui.rendering.markdown.blocks import render_part
from b4tui.ui.rendering.markdown.document import MarkdownDocument
from b4tui.ui.rendering.markdown.highlight import MAX_HIGHLIGHTED, highlight
from b4tui.ui.rendering.markdown.splitter import MarkdownPart
from b4tui.ui.rendering.styles import ThemeStyles


def styles_of(theme):
    app = App()
    app.theme = theme
    app.get_css_variables()
    return ThemeStyles.of(app)


DARK, LIGHT = styles_of("textual-dark"), styles_of("textual-light")


def document_of(text):
    document = MarkdownDocument()
    document.append(text)
    return document


def rows_of(document, width=40):
    return [row for part in range(len(document)) for row in document.lines(part, width, DARK)]


def drawn(text, width=40):
    return [row.text.rstrip() for row in rows_of(document_of(text), width)]


def style_of(text, word):
    return next(s.style for row in rows_of(document_of(text)) for s in row if s.text == word)


def numbered(template, count):
    return "".join(template.format(number) for number in range(count))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("\n\none\ntwo\n\n\n\nthree\n\n", ["one", "two", "", "three"]),
        ("text\n# Title\nmore", ["text", "", "Title", "more"]),
        ("Title\n===", ["Title"]),
        ("[docs](https://a.example/x)", ["docs (https://a.example/x)"]),
        ("<https://a.example> <me@a.example>", ["https://a.example me@a.example"]),
        ('[a](b "c")', ['a (b "c")']),
        ("[a][1]\n\n[1]: https://a.example", ["[a][1]", "", "[1]: https://a.example"]),
        ("![a *cat*](cat.png) ![](dog.png)", ["[image: a cat] [image: dog.png]"]),
        ("<div>\n<b>x</b> [bold]y[/]", ["<div>", "<b>x</b> [bold]y[/]"]),
        ("- a\n  - b\n\n- c", ["• a", "  ◦ b", "", "• c"]),
        ("9. a\n10. b\n    c", ["9. a", "10. b", "    c"]),
        ("- [ ] a\n- [x] b", ["☐ a", "✓ b"]),
        ("Steps:\n-", ["Steps:", "•"]),
        ("> a\n>\n> > b", ["│ a", "│", "│ │ b"]),
        ("***", ["─" * 40]),
        ("```py\nif a:\n\tb\n\n```\nafter", ["py", "if a:", "    b", "", "after"]),
        ("    a\n\n    b", ["a", "", "b"]),
        ("```\n" + "x" * 50, ["x" * 40, "x" * 10]),
        ("a|b|c\n-:|:-:|-\n123|456|7", ["  a │  b  │ c", "────┼─────┼──", "123 │ 456 │ 7"]),
        ("|a|b|\n|-|-|\n|1\\|2|3|4|\n|5|", ["a   │ b", "────┼────", "1|2 │ 3|4", "5   │"]),
        ("&#x202e; [a](%1b&#x2066;) &amp;", ["<U+202E> a (%1b<U+2066>) &"]),
    ],
)
def test_draws(text, expected):
    assert drawn(text) == expected


def test_styles_do_not_rely_on_colour():
    assert style_of("**a *b***", "b").bold
    assert style_of("**a *b***", "b").italic
    assert style_of("~~a~~", "a").strike
    assert style_of("## a", "a").bold
    assert style_of("[a](b)", "a").underline


def test_code_is_highlighted_on_the_shade():
    assert style_of("```python title=x\nreturn 1", "return") == DARK.accent + DARK.shaded


def test_a_narrow_table_wraps_and_then_becomes_records():
    table = "|Name|Note|\n|-|-|\n|pen|runs out of ink|\n|cup|chipped|"
    assert drawn(table, 15)[2:] == ["pen  │ runs out", "     │ of ink", "cup  │ chipped"]
    assert drawn(table, 10)[-3:] == ["Name: cup", "Note:", "chipped"]


LONG = {
    "fence": "```python\n" + numbered("x = {}\n\n", 200) + "```\n",
    "docstring": "```python\n" + "x = 1\n" * 25 + '"""\n' + "if\n" * 20 + '"""\n' + "y\n" * 300,
    "indented code": numbered("    x{}\n", 400),
    "list": numbered("{}. item\n", 400),
    "nested list": "- top\n" + numbered("  - item {}\n\n", 400),
    "fence in an item": "1. run\n\n   ```sh\n" + numbered("   echo {}\n", 400) + "   ```\n2. end",
    "quote": numbered("> line {}\n>\n", 400) + "> end",
    "list in a quote": numbered("> - item {}\n>   more\n", 400),
    "paragraph": numbered("line **{}**\n", 400),
}


@pytest.mark.parametrize("text", LONG.values(), ids=LONG)
def test_a_long_block_is_sliced_without_a_seam(text):
    document = document_of(text)
    assert max(len(document.lines(part, 40, DARK)) for part in range(len(document))) <= 70
    assert rows_of(document) == render_part(MarkdownPart(text), 40, DARK)


@pytest.mark.parametrize("prefix", ["", "> "])
def test_a_long_table_keeps_its_columns(prefix):
    text = f"Intro\n\n{prefix}|n|text|\n{prefix}|-|-|\n" + numbered(
        prefix + "|{0}|row {0}|\n", 1200
    )
    assert len(document_of(text)) > 30
    _, _, header, _, *body = drawn(text)
    assert [re.findall(r"\d+", row) for row in body] == [[str(n)] * 2 for n in range(1200)]
    assert {row.rindex("│") for row in body} == {header.rindex("│")}


@pytest.mark.parametrize("opening", ["", "- ", "> ", "```\n", "|a|\n|-|\n"])
def test_a_huge_line_is_sliced_and_kept(opening):
    text = opening + "w " * 20_000
    assert len(document_of(text)) >= 9
    assert "".join(drawn(text)).count("w") == 20_000


@pytest.mark.parametrize("marker", ["> ", "- ", "1. > ", "[", "![", "*a "])
def test_text_survives_any_nesting(marker):
    assert "needle" in "".join(drawn(marker * 500 + "needle"))


def test_finished_parts_keep_their_rows():
    document = document_of("first\n\nsec")
    rows = document.lines(0, 40, DARK)
    assert document.lines(1, 40, DARK)[-1].text == "sec"
    document.append("ond\n\nthird")
    assert document.lines(0, 40, DARK) is rows
    assert document.lines(1, 40, DARK)[-1].text == "second"


def test_a_new_width_or_theme_redraws():
    document = document_of("one two")
    assert len(document.lines(0, 40, DARK)) == 1
    assert len(document.lines(0, 4, DARK)) == 2
    assert {s.style for row in document.lines(0, 4, LIGHT) for s in row} == {LIGHT.text}


FRAGMENTS = [
    *["\n", "\n", "\n\n", " ", "  ", "    ", "\t", "- ", "-", "1. ", "7) ", "> ", ">", "# "],
    *["```", "```py\n", "~~~\n", "---", "===", "|", "|a|b|\n|-|:-:|\n", "- [x] ", "\\", "<b>"],
    *["Q", "Q Q", "*", "**", "~~", "`", "[Q](u)", "![Q](u)", "漢字", "👩‍💻", "❤️", "e\u0301"],
    *["&#27;", "&#x9b;", "&#x202e;", "&#13;", "&#9;", "&#10;", "&#xd800;", "<http://a/%1b%07>"],
    *["Q\n" * 40, "  - Q\n" * 40, "> Q\n" * 40, "|Q|Q|\n" * 40, "Q " * 2100],
]
DOCUMENTS = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)


@settings(max_examples=150)
@given(DOCUMENTS, st.lists(st.floats(0, 1), max_size=12), st.integers(10, 60))
def test_streaming_gives_the_same_rows(text, cuts, width):
    document, start = MarkdownDocument(), 0
    for end in [*sorted(int(cut * len(text)) for cut in cuts), len(text)]:
        parts = len(document)
        document.append(text[start:end])
        assert len(document) >= parts
        streamed, start = rows_of(document, width), end
    assert streamed == rows_of(document_of(text), width)


@settings(max_examples=200)
@given(DOCUMENTS, st.sampled_from([1, 2, 7, 30, 80]))
def test_rows_fit_are_safe_and_lose_no_text(text, width):
    rows = rows_of(document_of(text), width)
    assert all(cell_len(row.text) <= row.cell_length <= width for row in rows)
    shown = "".join(row.text for row in rows)
    assert shown == printable(shown)
    assert not {"\n", "\t"} & set(shown)
    assert shown.count("Q") >= text.count("Q")
    styles = {segment.style for row in rows for segment in row}
    assert all(style is not None and not style.link and not style.meta for style in styles)


@given(st.text(), st.sampled_from(["python", "JSON", "console", "yml", "md", "", "unheard-of"]))
def test_highlighting_keeps_the_code(code, language):
    segments = highlight(code, language, DARK)
    assert "".join(segment.text for segment in segments) == code
    assert all(segment.style for segment in segments)


@pytest.mark.parametrize("filler", ["pass\n" * MAX_HIGHLIGHTED, " " * 200, "x" * 500], ids=len)
def test_code_past_a_highlighting_limit_is_plain(filler):
    code = f"pass {filler} pass"
    first, *_, last = segments = highlight(code, "python", LIGHT)
    assert (first.style, last.style) == (LIGHT.accent, LIGHT.text)
    assert "".join(segment.text for segment in segments) == code


def test_importing_loads_no_parser_and_no_lexer():
    script = "import sys, b4tui.ui.rendering.markdown.document; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "b4tui.ui.rendering.markdown.highlight" in modules
    assert not {"markdown_it", "pygments.lexers"} & set(modules)
