import pytest

from b4tui.core.models.token_count import estimate_tokens


@pytest.mark.parametrize(
    ("text", "count"),
    [("", 0), ("Hello, world.", 4), ("readFile 1234567", 6), ("日本語", 3), ("a" * 9000, 1000)],
    ids=["empty", "words", "code", "ideographs", "one long word"],
)
def test_text_is_cut_into_words_and_short_pieces(text, count):
    assert estimate_tokens(text) == count
