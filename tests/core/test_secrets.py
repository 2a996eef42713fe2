import pytest

from b4tui.core.jsontext import dump_json
from b4tui.core.secrets import MASK, Secrets, secret_values


@pytest.mark.parametrize("name", ["OPENAI_API_KEY_2", "GITHUB_TOKEN_RO", "DB_PWD", "Authorization"])
def test_a_secret_is_known_by_a_word_of_its_name(name):
    assert secret_values({name: "value"}) == {"value"}


def test_what_only_looks_like_one_is_not():
    plain = {"PWD": "/home", "KEY_FILE": "a.pem", "MONKEY": "x", "URL": "pg://postgres:postgres@db"}
    assert secret_values(plain) == set()


def test_it_is_masked_inside_json_too():
    assert Secrets(['pa"ss\\word']).mask(dump_json(['pa"ss\\word'])) == f'["{MASK}"]'
