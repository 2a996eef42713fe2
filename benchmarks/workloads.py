"""What the scripted server replies. A message is a workload's name and its size."""

from __future__ import annotations

import itertools
import random
import re
import time
from collections.abc import Iterator
from typing import Any

LAST_WORD = "FINIS"
_WORDS = [
    "the",
    "kiln",
    "is",
    "fired",
    "twice",
    "and",
    "each",
    "glaze",
    "needs",
    "its",
    "own",
    "curve",
    "so",
    "we",
    "log",
    "every",
    "batch",
    "with",
    "weight",
    "colour",
    "shrinkage",
    "and",
    "cracks",
    "before",
    "shipping",
    "orders",
    "to",
    "shops",
    "across",
    "Europe",
]

Frame = tuple[str, Any]


def _sentence(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(_WORDS, k=words))


def _sections() -> Iterator[str]:
    chance = random.Random(1)
    for number in itertools.count(1):
        yield f"## Batch {number}\n\n"
        yield f"{_sentence(chance, 25)} **{_sentence(chance, 3)}** `{number}` "
        yield f"{_sentence(chance, 30)}.\n\n"
        yield "".join(f"- {_sentence(chance, 9)}\n" for _ in range(4)) + "\n"
        yield "```python\n" + "".join(_code_line(line) for line in range(6)) + "```\n\n"


def _code_line(number: int) -> str:
    return f"batch_{number} = fire(load, degrees={900 + number})  # glaze\n"


def _tokens(texts: Iterator[str]) -> Iterator[str]:
    return (token for text in texts for token in re.findall(r"\s*\S+|\s+", text))


def _markdown(tokens: int) -> Iterator[str]:
    """Ends outside a code fence."""
    text = list(itertools.islice(_tokens(_sections()), tokens))
    return iter([*text, "\n```\n" * ("".join(text).count("```") % 2)])


def _paced(tokens: int) -> Iterator[str]:
    began = time.monotonic()
    for number, token in enumerate(_markdown(tokens)):
        time.sleep(max(0, began + number / 200 - time.monotonic()))
        yield token


TEXTS = {
    "paced": _paced,
    "burst": _markdown,
    "fence": lambda lines: _tokens(iter(["```python\n", *map(_code_line, range(lines)), "```\n"])),
    "table": lambda rows: _tokens(
        iter(
            [
                "| n | glaze | °C |\n|--:|---|--:|\n",
                *(f"| {n} | ash | {n % 1300} |\n" for n in range(rows)),
            ]
        )
    ),
    "cjk": lambda tokens: (
        ("陶器を焼く", "🔥👩‍🎨", "도자기 ", "釉薬。\n")[n % 4] for n in range(tokens)
    ),
}


def last_word(name: str, size: int) -> str:
    """Its own for each order, since an earlier reply may be drawn again."""
    return f"{LAST_WORD}{name.upper()}{size}"


def order_in(request: str) -> tuple[str, int]:
    name, size = re.findall(r"work (\w+) (\d+)", request)[-1]
    return name, int(size)


def text_of(name: str, size: int) -> Iterator[str]:
    yield from TEXTS[name](size) if name in TEXTS else ()
    yield f"\n\n{last_word(name, size)}"


def frames_of(name: str, size: int) -> Iterator[Frame]:
    """In the Agent Protocol."""
    for number in range(size if name == "calls" else name == "result"):
        call = {"id": f"call-{number}-{time.time_ns()}", "name": "inspect"}
        yield "tool_call", call | {"input": {"batch": number}}
        yield (
            "tool_result",
            call | {"output": _code_line(number) * (1 if name == "calls" else size // 46)},
        )
    if name == "ask":
        detail = {"command": "ls kiln", "suggestedPattern": "ls kiln"}
        yield (
            "interrupt",
            {
                "interruptId": f"perm-{time.time_ns()}",
                "type": "permission-request",
                "kind": "command",
                "detail": detail,
            },
        )
    else:
        yield from (("chunk", token) for token in text_of(name, size))
    yield "done", {"output": {"messages": history(size // 600)} if name == "done" else {}}


def history(messages: int) -> list[dict[str, Any]]:
    """In LangChain's form, at about 600 bytes each."""
    chance = random.Random(2)

    def message(number: int) -> dict[str, Any]:
        kind, words = ("AIMessage", 150) if number % 2 else ("HumanMessage", 12)
        content = f"{_sentence(chance, words)}\n\n{LAST_WORD * (number == messages - 1)}"
        return {"lc": 1, "id": ["langchain_core", "messages", kind], "kwargs": {"content": content}}

    return [message(number) for number in range(messages)]
