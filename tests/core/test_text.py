import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from b4tui.core.text.characters import printable, printable_json, revealed, text_diff
from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import MASK, Secrets, secret_values

any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\x1b\x9b\r\u202e\ud800"))


@given(any_text, any_text)
def test_printable_text_has_no_controls_and_can_be_made_in_pieces(start, end):
    whole = printable(start + end)
    assert whole == printable(start) + printable(end)
    assert {c for c in whole if unicodedata.category(c) in ("Cc", "Cs")} <= {"\n", "\t"}
    assert "\u202e" not in whole


@given(any_text)
def test_printable_json_keeps_its_value(text):
    encoded = printable_json(dump_json(text))
    assert encoded == printable(encoded)
    assert json.loads(encoded) == json.loads(json.dumps(text))


def test_what_is_approved_hides_nothing():
    assert revealed("ls\u202e\u200b\xa0\r\tx é") == "ls<U+202E><U+200B><U+00A0>␍␉x é"


def test_secrets_are_known_by_name_or_form():
    environment = {
        "OPENAI_API_KEY": "sk-12345678",
        "DB": "pg://u:passw0rd!@h/db",
        "HOME": "/home/ab",
    }
    masked = Secrets(secret_values(environment)).mask("sk-12345678 passw0rd! /home/ab b4ag_x-Y_z")
    assert masked == f"{MASK}‹OPENAI_API_KEY› {MASK}‹DB› /home/ab {MASK}"


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("", "a\n", ["+a"]),
        ("a\n", "", ["-a"]),
        ("", "a", ["+a"]),
        ("a\n", "a\n\n", [" a", "+"]),
        ("a", "a\n", [" a", "+"]),
    ],
)
def test_a_last_line_end_is_no_line_of_a_diff(old, new, lines):
    assert text_diff(old, new).split("\n")[1:] == lines
