"""Real bash is the oracle: `good` is allowed, `bad` is not, and only `bad` leaves a file behind."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.core.permissions.rules import Policy, RuleSet
from b4tui.sdk.backends import LocalExec
from tests.support.runtime import bash

RULES = {"bash": ["good"]}
POLICY = Policy("interactive", RuleSet(RULES))

# Each runs A and B, in some order.
JOINS = [
    *(f"A{glue}B" for glue in (";", " && ", "|", " |& ", "&", "\n", " #x\n", " \\\n;", " 2>&1;")),
    *(f"A {word};B" for word in ("\\ #", "'#'", "\\\\", "'\\'", '"\\""', "x#", "\\'", "$'\\''")),
    *("! A || B", "A; ! B", "A; time B", "A; (B)", "A; { B; }", "A; x=1 B", "A; >/dev/null B"),
    *("A $(B)", 'A "$(B)"', "A `B`", "A <(B); wait $!", "A > >(B); wait $!", "A ${x:-$(B)}"),
    *("A $(($(B)0))", "A $[$(B)0]", "x=$(B) A", "A <<< $(B)", "A <<E\n$(B)\nE", "A <<E\nE\nB"),
    *("if A; then B; fi", "while A; do B; break; done", "until B; do :; done; A"),
    *("for x in 1; do A; B; done", "case x in x) A;& *) B;; esac", "A; [[ $(B) ]]"),
    *("good() { B; }; A", "function good { B; }; A", "A; coproc B; wait", "A; x=($(B))"),
    *("A; eval B", "A; command B", "A; exec B", "trap B EXIT; A", "A; hash -p ./bad good; good"),
]
GOOD = ["good", "good x", "good 'a;b'", 'good "a b"', "good >/dev/null", "good \\; x"]
BAD = ["bad", "./bad", "b\\ad", "'bad'", 'b"a"d', "ba\\\nd", "b?d", "{bad,x}", "goodx", "$'bad'"]


def join(template, first, second):
    return template.translate({ord("A"): first, ord("B"): second})


def joined(first, second):
    return st.builds(join, st.sampled_from(JOINS), first, second)


_good, _bad = st.sampled_from(GOOD), st.sampled_from(BAD)
_mixed = st.recursive(_bad, lambda line: joined(_good, line) | joined(line, _good), max_leaves=3)


@pytest.fixture
def programs(tmp_path, monkeypatch):
    folder = tmp_path / "app/workspace"
    folder.mkdir(parents=True)
    for name, body in (("good", ""), ("bad", ": > ran"), ("goodx", ": > ran")):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    return folder


async def runs_bad(line, folder):
    (folder / "ran").unlink(missing_ok=True)
    await LocalExec().run_command(line, folder)
    return (folder / "ran").exists()


async def test_bash_runs_both_halves_of_each_join_and_the_runtime_asks(serve, llm, programs):
    lines = [join(template, "good", "bad") for template in JOINS]
    lines += [f"good; {spelling}" for spelling in BAD]
    assert [line for line in lines if not await runs_bad(line, programs)] == []
    runtime = await serve(config={"permissions": {"allow": RULES}})
    (programs / "ran").unlink()
    llm.queue(bash(*GOOD, *lines))

    events = await runtime.send()

    assert sorted(prompt["detail"]["command"] for prompt in events.prompts) == sorted(lines)
    assert (events.outcomes, runtime.file("ran")) == (["completed"] * len(GOOD), None)


def test_however_joins_are_nested_what_is_allowed_runs_nothing_else(programs):
    @settings(max_examples=1000)
    @given(_mixed)
    def check(line):
        if POLICY.check("bash", line).decision == "allow":
            assert not asyncio.run(runs_bad(line, programs))

    check()
