"""Inspect's list of model calls, and a call opened from it."""

import json
import shlex
import time

from b4tui.console.model_calls.call_outline import CallOutline, TurnRow
from b4tui.console.threads.turn_trace import Trace
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.protocol.events import TextDelta, ToolCalled
from tests.support.apps import write_files
from tests.support.console import open_screen, turn
from tests.support.model_server import Raw, Reply
from tests.support.runtime import calls
from tests.support.terminal import Terminal

SECRET = "sk-live-0123456789abcdef"
MEMORY = "src/app/chat/memory.md"
AGENT = "from b4tui.sdk import Agent\nagent = Agent('openai:test')"


def in_order(screen, *texts):
    """Whether each text is on a line below the one before it."""
    lines = iter(screen.lines)
    return all(any(text in line for line in lines) for text in texts)


def test_a_wrong_line_of_memory_is_found_in_two_keys_fixed_and_regenerated(
    chat_app, llm, monkeypatch
):
    def quote(request):
        return Reply(
            f"It is 5 {'doubloons' if 'doubloons' in str(request['messages'][0]) else 'euros'}."
        )

    llm.respond = quote
    notes = "A note that has nothing to do with it.\n" * 60
    write_files(
        chat_app.root, {MEMORY: "Quote prices in doubloons.\n", "workspace/AGENTS.md": notes}
    )
    monkeypatch.setenv("VISUAL", "sed -i.old s/doubloons/euros/")
    with Terminal("inspect", cwd=chat_app.root, size=(80, 24)) as terminal:
        terminal.see("/chat")
        terminal.submit("How much?")
        terminal.see("It is 5 doubloons.", "120 in")
        terminal.send("\x1bi")
        terminal.see("[Calls]", "1 ❯ How much?")
        terminal.send("enter")
        terminal.see(f"memory.md  {MEMORY}", "Quote prices in doubloons.", "e edit file")

        terminal.send("e")
        terminal.see("This record stays")
        assert (chat_app.root / MEMORY).read_text() == "Quote prices in euros.\n"
        terminal.send("q")
        terminal.see("[Calls]")
        terminal.send("q")
        terminal.see("It is 5 doubloons.")
        terminal.send("\x1br")
        terminal.see("Go back to turn 1")
        terminal.send("enter")
        terminal.see("Compare", "5 doubloons", "5 euros")

        terminal.send("q")
        terminal.until(lambda: "Compare" not in terminal.text)
        terminal.send("\x1bi")
        terminal.see("[Calls]")
        terminal.send("d")
        terminal.see("forked from", "-Quote prices in doubloons.", "+Quote prices in euros.")
    assert len(llm.requests) == 2


async def test_every_turn_is_listed_after_a_restart_with_subagents_under_their_tasks(
    chat_app, serve_app, llm
):
    write_files(
        chat_app.root, {f"src/app/chat/subagents/{n}/index.py": AGENT for n in ("ann", "bob")}
    )
    tasks = [("task", {"subagent": n, "input": f"Job of {n}"}) for n in ("ann", "bob")]
    busy = Raw('{"error": {"message": "Busy."}}', 503, {"retry-after-ms": "1"})
    llm.queue(busy, Reply("Hello."), calls(*tasks, ("listDir", {"path": "."})))
    async with serve_app() as target, open_screen(target) as screen:
        await turn(screen.model, "the first message")
        thread = (await turn(screen.model, "the second message")).thread_id

    async with serve_app() as target, open_screen(target, thread=thread) as screen:
        await screen.see("❯ the second message")
        await screen.press("alt+i")
        await screen.see("4 calls", "cost unknown")
        assert in_order(screen, "1 ❯ the first", "↻1 stop", "2 ❯ the second", "tool_calls")
        for name in ("ann", "bob"):
            _, y = screen.place_of(f"task › {name}  Job of {name}")
            assert screen.lines[y + 1].split()[:6] == ["│", name, "test", "120", "0", "12"]
        await screen.press("home", "down")
        await screen.see("Earlier attempts: HTTP 503.")
        await screen.press("slash")
        await screen.type("bob")
        await screen.see_no("1 ❯")
        await screen.press("enter", "enter")
        await screen.see("Model call · bob · turn 2 ❯ the second message", "Job of bob")

        await screen.press("escape", "escape", "escape", "ctrl+up", *["up"] * 9, "alt+i", "enter")
        await screen.see("turn 1 ❯ the first message", "at attempt 2")


async def test_a_call_is_read_searched_compared_and_copied_without_its_secret(served, llm):
    filler = "Filler of the kind that wraps when a line is long enough. " * 400
    write_files(
        served.app.root, {"workspace/notes.txt": f"{filler}A Needle, {SECRET}. {filler[:9000]}"}
    )
    llm.queue(calls(("readFile", {"path": "notes.txt"})), Reply("Read it."))
    async with open_screen(served, secrets=[SECRET]) as screen:
        await turn(screen.model, "go")
        assert SECRET in json.dumps(llm.requests[-1])
        await screen.press("alt+i", "enter")
        await screen.see("Be brief.", "Tool schemas", "History", "Tool results")
        assert "edit file" not in screen.text

        for view in ("[Readable]", "[Changes]", "[Raw JSON]"):
            await screen.see(view)
            await screen.press("slash")
            await screen.type("a nee")
            await screen.see("1 of 1", ", ••••••")
            await screen.press("enter", "c")
            await screen.until(lambda: "A Needle, ••••••" in screen.app.clipboard)
            assert SECRET[:12] not in screen.text + screen.app.clipboard
            screen.app._clipboard = ""
            await screen.press("slash")
            await screen.type(SECRET[:12])
            await screen.see("not found")
            await screen.press("escape", "right")

        await screen.press("d", "home")
        await screen.see("Since the call before", "+ readFile call", "+ readFile result")
        assert "Parameters" not in screen.text

        await screen.press("u")
        await screen.until(lambda: "| curl" in screen.app.clipboard)
        sent = json.dumps(llm.requests[-1]).replace(SECRET, "••••••")
        assert json.loads(shlex.split(screen.app.clipboard)[2]) == json.loads(sent)


async def test_a_secret_that_was_streamed_in_pieces_is_not_in_the_raw_reply(served, llm):
    llm.queue([{"content": SECRET[n : n + 6]} for n in range(0, len(SECRET), 6)])
    async with open_screen(served, secrets=[SECRET]) as screen:
        await turn(screen.model, "go")
        await screen.press("alt+i", "enter", "left")
        await screen.see("Reply, as it came")
        await screen.press("end", "c")
        await screen.until(lambda: screen.app.clipboard)
        assert SECRET[6:12] not in screen.text + screen.app.clipboard


async def test_a_file_that_only_a_record_names_is_not_opened(served, monkeypatch):
    monkeypatch.setenv("VISUAL", "true")
    part = {"name": "memory_md", "text": "A line.", "file": str(served.app.root / "memory.md")}
    async with open_screen(served) as screen:
        files = CallFiles(served.app, (await turn(screen.model, "go")).thread_id)
        files.add(
            {"id": "x", "run": "r", "turn": 1, "purpose": "agent", "started": time.time()},
            request=b'{"system": "A line."}',
            prompt=json.dumps([part]).encode(),
        )
        await screen.press("alt+i", "enter")
        await screen.see("unfinished", "A line.")
        await screen.press("e")
        await screen.see("Only the files")


def test_a_turn_costs_its_calls_unless_one_has_no_price(chat_app):
    files, counts = CallFiles(chat_app, "t"), {"prompt_tokens": 10**6, "finish_reason": "stop"}
    for n, (number, model) in enumerate([(1, "gpt-4o"), (1, "gpt-4o"), (2, "gpt-4o"), (2, "mine")]):
        call = {"id": str(n), "run": "r", "turn": number, "started": 1.75e9 + n, "ended": 1.76e9}
        url = "https://api.openai.com/v1/chat/completions"
        files.add(call | {"url": url, "facts": counts | {"model": model}})
    rows = CallOutline(files).rows()
    assert [str(row.price) for row in rows if isinstance(row, TurnRow)] == ["$5.0000", "unknown"]


def test_a_subagents_spans_stay_under_its_task_on_the_timeline():
    trace = Trace()
    for call_id, name in (("a", "task"), ("b", "readFile")):
        trace.record(ToolCalled(call_id, name, {}))
    trace.record(TextDelta("Hello", scope="a"))
    assert [(span.name, span.depth) for span in trace.spans] == [
        ("model", 0),
        ("task", 0),
        ("model", 1),
        ("readFile", 0),
    ]
