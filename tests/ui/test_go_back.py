"""Going back to a turn or a step in the console, and comparing the fork with its origin."""

import asyncio
import json
from functools import partial

from b4tui.console.threads.thread_list import ThreadEntry, under_their_origins
from b4tui.console.transcript.blocks import NodeBlock
from b4tui.core.app.routes import Route
from b4tui.core.text.safe import SECRETS
from b4tui.core.threads.thread_store import Thread
from b4tui.ui.panels.run.transcript_view import TranscriptView
from tests.support.apps import write_files
from tests.support.b4_server import B4Server, Run, said
from tests.support.console import attached, open_model, open_screen, turn
from tests.support.doubling_graph import GRAPH
from tests.support.model_server import Reply
from tests.support.terminal import run


def sent(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"]


async def go_back_from(screen, block):
    view = screen.app.screen.query_one(TranscriptView)
    await screen.press("ctrl+up")
    await screen.until(lambda: view.has_focus)
    while view.chosen is not block:
        await screen.press("up")
    await screen.press("r")


async def test_a_turn_is_regenerated_on_another_model_and_compared(served, llm):
    llm.respond = lambda request: Reply(f"# Title\n\nSaid by **{request['model']}** today")
    async with open_screen(served, size=(120, 40)) as screen:
        for message in ("one", "two"):
            await turn(screen.model, message)
        await screen.press("alt+r")
        await screen.see("Go back to turn 2 of 2", "regenerate", "openai:test")
        await screen.press("tab")
        await screen.submit("nonsense")
        await screen.see("Cannot use the model nonsense")
        await screen.press("ctrl+u")
        await screen.submit("openai:other")

        await screen.see("before ·", "on openai:other", "1 turn in common")
        [line] = [line for line in screen.lines if "≠" in line]
        assert line.split() == ["Said", "by", "test", "today", "≠", "Said", "by", "other", "today"]
        assert "# Title" not in screen.text
        marked = [
            s.text
            for row in screen.app.screen._compositor.render_strips()
            for s in row
            if "Said" in row.text and s.style.underline
        ]
        assert marked == ["test", "other"]
        await screen.press("escape")
        await screen.see("↳ two")
    assert (sent(llm.requests[-1]), len(llm.requests)) == (["one", "two"], 3)


async def test_an_earlier_message_is_edited_and_a_masked_one_regenerated_whole(served, llm):
    secret = "x7Kp2Vb9" * 4
    SECRETS.add([secret])
    async with open_screen(served) as screen:
        threads = screen.model.threads
        for message in ("one", secret, "three"):
            await turn(screen.model, message)
        origin = threads.current
        assert origin.transcript.turns[1].text != secret
        await screen.see("❯ three")

        await go_back_from(screen, origin.transcript.turns[1])
        await screen.see("Go back to turn 2 of 3")
        await screen.press("enter")
        await screen.see("before ·")
        assert sent(llm.requests[-1]) == ["one", secret]

        await screen.press("escape")
        await go_back_from(screen, threads.current.transcript.blocks[1])
        await screen.see("Go back to turn 1 of 2")
        await screen.submit("!")
        await screen.see("before ·", "❯ one!")
        assert sent(llm.requests[-1]) == ["one!"]
        assert len(origin.transcript.turns) == 3


async def test_a_graph_is_forked_at_a_node_with_its_state_edited(chat_app, serve_app):
    write_files(chat_app.root, GRAPH)
    async with serve_app() as target, open_screen(target, size=(120, 40)) as screen:
        threads = screen.model.threads
        threads.new(Route.parse("/flow#graph"))
        await turn(screen.model, '{"n": 2}')
        await screen.see("◆ add")
        nodes = [b for b in threads.current.transcript.blocks if isinstance(b, NodeBlock)]
        await go_back_from(screen, nodes[1])
        await screen.see("Fork before add")
        await screen.press("tab", "end")
        await screen.type("0")
        await screen.press("ctrl+s")
        await screen.see("↳", "Tab, then:")
        await screen.press("tab")
        await screen.decide("y")
        await screen.see("before ·", '"n": 5', '"n": 41')


def test_forks_are_listed_under_their_origins_whatever_the_metadata_says():
    origins = {
        "c": "b",
        "x": None,
        "b": "a",
        "a": None,
        "d": "a",
        "lost": "gone",
        "p": "q",
        "q": "p",
    }
    entries = [
        ThreadEntry(Thread.new(name, {"forked_from": {"thread_id": origin}}), "")
        for name, origin in origins.items()
    ]
    listed = ["-" * entry.depth + entry.thread.thread_id for entry in under_their_origins(entries)]
    assert listed == ["a", "-b", "--c", "-d", "x", "lost", "q", "-p"]


async def test_a_runtime_with_no_forks_offers_its_retry_and_says_why():
    with B4Server() as server:
        server.queue(Run([("chunk", "Hi.")], [said("Hi.")]))
        async with open_screen(attached(server.url)) as screen:
            await turn(screen.model, "one")
            await screen.press("alt+r")
            await screen.see("Retry in a new thread", "cannot fork a thread")


async def test_the_command_prints_a_fork_that_has_its_turns_and_their_calls(served):
    async def command(*words):
        return await asyncio.to_thread(run, "threads", *words, cwd=served.app.root)

    fork_at = partial(command, "fork", "--url", served.address.url, "--turn")

    async with open_model(served) as model:
        for message in ("one", "two"):
            origin = (await turn(model, message)).thread_id
    fork = (await fork_at("1", origin)).stdout.strip()
    calls = json.loads((await command("calls", fork, "--json")).stdout)
    assert [sent(call["request"]) for call in calls] == [["one"]]
    refused = await fork_at("3", origin)
    assert (refused.returncode, "the thread has 2" in refused.stderr) == (1, True)
