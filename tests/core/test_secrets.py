import pytest
from hypothesis import given
from hypothesis import strategies as st

from b4tui.core.text.json_text import dump_json
from b4tui.core.text.secrets import MASK, Secrets, secret_values

KEY = "sk-x7Kp2Vb9Nm4Ls6Hd1Fg5Jt0Wc3Ye8Ua2Io7Er"
WORD = "q7Xw-9fLm2Zr"


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY_2", "DB_PWD", "Authorization", "GITHUB_PAT", "dbPasswordProd"]
)
def test_some_names_make_any_value_a_secret(name):
    assert secret_values({name: "sunshine"}) == {"sunshine": name}


@pytest.mark.parametrize("name", ["GITHUB_TOKEN_RO", "SORT_KEY", "SECRET_MODE", "SESSION_COOKIE"])
def test_under_others_the_value_decides(name):
    assert secret_values({name: WORD}) == {WORD: name}
    for plain in ("production", "created_at", "10000000", "eu-west-1"):
        assert secret_values({name: plain}) == {}


@pytest.mark.parametrize(
    "value",
    [
        f"host=db user=shop password={WORD} sslmode=require",
        f"Server=db;Pwd={WORD};Database=shop",
        f"https://example.test/v1?api_key={WORD}&page=2",
        f"https://{WORD}@example.test/repo.git",
        f"postgres://shop:{WORD.replace('-', '%2D')}@db/shop",
        f'{{"user": "shop", "client_secret": "{WORD}"}}',
        f"--verbose --token={WORD}",
    ],
)
def test_a_secret_inside_a_value_is_found_under_any_name(value):
    secrets = Secrets(secret_values({"SHOP": value}))
    assert secrets.mask(f"shop {WORD} require") == f"shop {MASK}‹SHOP› require"


def test_an_issuers_form_needs_no_name():
    assert secret_values({"LLM": KEY}) == {KEY: "LLM"}


def test_what_only_looks_like_one_is_not():
    plain = {
        "PWD": "/home",
        "KEY_FILE": "a.pem",
        "MONKEY": "x",
        "URL": "pg://postgres:postgres@db",
        "CACHE_KEY_PREFIX": "production",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/shop/key.json",
        "REPOSITORY": "ssh://git@example.test/sk-learn-examples-and-more",
    }
    assert secret_values(plain) == {}


def test_it_is_masked_inside_json_too():
    assert Secrets(['pa"ss\\word']).mask(dump_json(['pa"ss\\word'])) == f'["{MASK}"]'


@pytest.mark.parametrize(("part", "after"), [(KEY[:-2], " x"), (KEY[9:], ""), (KEY[:5], "…")])
def test_what_another_program_cut_is_masked_too(part, after):
    assert Secrets({KEY: "K"}).mask(f"a {part}{after}") == f"a {MASK}‹part of K›{after}"


def test_plain_words_that_begin_a_secret_stay_and_no_mask_is_masked_again():
    secrets = Secrets({"production-db-8Zq": "DB_PASSWORD", "PASSWORD": "OTHER"})
    once = secrets.mask("production-db production-db-8Zq")
    assert once == secrets.mask(once) == f"production-db {MASK}‹DB_PASSWORD›"


@given(st.lists(st.sampled_from([KEY, "sunshines", "s", " "])), st.integers(1, 50))
def test_streaming_in_any_pieces_masks_as_the_whole_does(parts, step):
    secrets, text = Secrets({KEY: "K", "sunshines": "P"}), "".join(parts)
    shown = held = ""
    for start in range(0, len(text), step):
        ready, held = secrets.split_unfinished(held + text[start : start + step])
        shown += secrets.mask(ready)
    assert shown + secrets.mask(held) == secrets.mask(text)
