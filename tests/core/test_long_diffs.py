"""A diff of a long text, of which only the part that differs is matched."""

import difflib
import random

from b4tui.core.text.characters import text_diff


def test_hunks_and_their_line_numbers_are_those_of_difflib():
    rng = random.Random(1)
    for _ in range(200):
        old = [f"@{n} -{n}" for n in range(rng.randint(1, 40))]
        new = list(old)
        for edit in range(rng.randint(0, 3)):
            at = rng.randint(0, len(new))
            new[at : at + rng.randint(0, 2)] = [f"new {edit}"] * rng.randint(0, 1)
        wanted = list(difflib.unified_diff(old, new, lineterm=""))[2:]
        assert text_diff(*("".join(f"{line}\n" for line in x) for x in (old, new))) == "\n".join(
            wanted
        )


def test_one_changed_line_among_many_equal_ones_is_one_small_hunk():
    half = "same\n" * 2000
    lines = text_diff(f"{half}old\n{half}", f"{half}new\n{half}").split("\n")
    assert lines == ["@@ -1998,7 +1998,7 @@", *[" same"] * 3, "-old", "+new", *[" same"] * 3]
