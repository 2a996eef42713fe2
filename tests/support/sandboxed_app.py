"""The chat app with a real bubblewrap sandbox for each thread."""

import json
import shutil

import pytest

from tests.support.runtime import bash, calls

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="There is no bwrap on PATH")

PROVIDER = "BubblewrapSandbox(scope='test', storage=Path(__file__).parents[1] / 'storage')"
SEEDED = "'workspace': {'source': {'directory': 'workspace', 'include': ['notes.txt']}}"


def sandboxed(keys="", *, mode="bypass", rest="", prelude="", provider=PROVIDER, rules=""):
    """The files that give the app a sandbox. Each argument is Python source."""
    config = (
        "from pathlib import Path\nfrom b4tui.sdk.sandbox import *\n"
        f"{prelude}\nconfig = {{'permissions': {{'mode': {mode!r}, {rules}}},\n"
        f"'sandbox': {{'provider': {provider}, {keys}}}, {rest}}}\n"
    )
    return {"b4.config.py": config}


async def tool_results(runtime, llm, *pairs, thread="t"):
    llm.queue(calls(*pairs))
    events = await runtime.send(thread=thread)
    assert events.results, events
    return [result["content"] for result in events.results]


async def run_command(runtime, llm, command, thread="t"):
    """The result of one command, as the model gets it."""
    llm.queue(bash(command))
    events = await runtime.send(thread=thread)
    assert events.results, events
    return json.loads(events.results[0]["content"])


async def stdout(runtime, llm, command, thread="t"):
    result = await run_command(runtime, llm, command, thread)
    assert result["exitCode"] == 0, result
    return result["stdout"]


def stored_names(app):
    """The names of all files that the provider holds."""
    return [path.name for path in (app.root.parent / "storage").rglob("*") if path.is_file()]
