"""Counting tokens without a tokenizer, whose vocabulary would have to be downloaded."""

from __future__ import annotations

import re

# Cuts text roughly where OpenAI's o200k_base does.
_TOKEN = re.compile(
    r"""
      [ ._/-]?(?:[A-Z]?[a-z]{1,9}|[A-Z]{1,4})   # a word, or a piece of a long or mixed-case one
    | [0-9]{1,3}
    | [ ]?[\u00c0-\u1fff]{1,4}                  # the letters of other alphabets
    | [ ]?[!-/:-@\[-`{-~]{1,3}\n*               # punctuation
    | \s{1,64}
    | .
    """,
    re.VERBOSE,
)


def estimate_tokens(text: str) -> int:
    return _TOKEN.subn("", text)[1]
