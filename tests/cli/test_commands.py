"""The commands, as processes."""

import asyncio
import json

import pytest

from tests.support.model_server import Reply
from tests.support.runtime import bash
from tests.support.terminal import Terminal, run


@pytest.fixture
def b4(served):
    """A command on the runtime that this process serves."""
    where = ("--url", served.address.url, "--cwd", served.app.root)
    return lambda *arguments, **options: asyncio.to_thread(run, *arguments, *where, **options)


def test_outside_an_app_the_error_says_what_to_do(tmp_path):
    result = run("routes", cwd=tmp_path)
    assert result.returncode == 1
    assert all(word in result.stderr for word in ("b4.config.py", "demo", "init"))
    assert run("routes", "--nope").returncode == 2


def test_a_new_app_lists_its_routes_and_runs_a_workflow(tmp_path):
    assert run("init", tmp_path / "my app é").returncode == 0
    assert "already has" in run("init", tmp_path / "my app é").stderr
    inside = tmp_path / "my app é/src"
    listed = json.loads(run("routes", "--json", cwd=inside).stdout)["routes"]
    assert ("/shipping", "workflow") in [(route["id"], route["kind"]) for route in listed]
    report = json.loads(run("run", "/shipping", cwd=inside, stdin='{"grams": 1800}').stdout)
    assert (report["status"], report["output"]) == ("passed", {"kilos": 2, "euros": 7.0})


async def test_a_thread_is_run_listed_exported_and_deleted(b4, llm, tmp_path):
    llm.queue(Reply("Hello \x1b[31m**there**."))
    ran = await b4("run", "/chat", "Say hello")
    assert (ran.returncode, ran.stdout) == (0, "Hello ␛[31m**there**.\n")

    (thread,) = json.loads((await b4("threads", "list", "--json")).stdout)
    assert (thread["title"], thread["status"]) == ("Say hello", "idle")
    assert "> Say hello" in (await b4("threads", "show", thread["thread_id"])).stdout
    export = ("threads", "export", thread["thread_id"], "-o", tmp_path / "t.json")
    await b4(*export)
    assert json.loads((tmp_path / "t.json").read_text())["transcript"][0]["text"] == "Say hello"
    assert "File exists" in (await b4(*export)).stderr

    assert (await b4("threads", "delete", thread["thread_id"])).returncode == 0
    assert "not found" in (await b4("threads", "show", thread["thread_id"])).stderr


async def test_without_a_terminal_a_prompt_stays_parked(b4, llm, served):
    llm.queue(bash("touch ran"))
    result = await b4("run", "/chat", "go", stdin="y\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert "│ touch ran" in result.stderr
    assert not (served.app.workspace / "ran").exists()


async def test_on_a_terminal_run_asks_and_ignores_what_was_typed_before(served, llm):
    llm.queue(bash("touch ran"), Reply("Not done."))

    def converse():
        with Terminal("run", "/chat", "go", "--url", served.address.url) as terminal:
            terminal.send("y\r")
            terminal.see("n deny:")
            terminal.send("n\r")
            return terminal.wait_for_exit(), terminal.text

    code, text = await asyncio.to_thread(converse)
    assert (code, "Not done." in text) == (0, True)
    assert not (served.app.workspace / "ran").exists()
