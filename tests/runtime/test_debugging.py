"""A call's traceback and what it printed, and calls made by hand."""

import asyncio
import json
from contextlib import nullcontext

import pytest

from b4tui.console.threads.export import to_json, to_markdown
from b4tui.console.transcript.blocks import tool_calls
from b4tui.core.errors import B4Error
from b4tui.runtime.debugging.printed import MAX_PRINTED_CHARS
from b4tui.ui.panels.run.call_actions import _file_in
from tests.support.apps import write_files
from tests.support.console import open_model, open_screen, turn
from tests.support.runtime import calls, fault
from tests.support.terminal import run

KEY = "sk-proj-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"
FILE = "src/app/chat/tools/bill.py"
TOOLS = {
    FILE: '''\
        import json
        def _customer(order):
            return json.loads(order)["customer"]
        def bill(order: str):
            """Bill an order."""
            print("billing" + "-now")
            return _customer(order)
    ''',
    "src/app/chat/tools/talk.py": """
        import sys, threading
        both = threading.Barrier(2, timeout=20)
        def talk(word: str, times: int):
            for stream in (sys.stdout, sys.stderr):
                both.wait()
                print((word + "\\n") * times, end="", file=stream)
    """,
}
HELPER = {
    "src/app/chat/subagents/clerk/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", "Bill.", description="Bills.")
    """,
    "src/app/chat/subagents/clerk/tools/bill.py": TOOLS[FILE],
}

GRAPH = """
    import asyncio
    from langchain_core.messages import AIMessage
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    @tool
    def look(key: str):
        "Look."
        print("looking", key)
        return {}[key]

    @tool
    async def wait(key: str):
        "Wait."
        await asyncio.sleep(0)
        print("waiting", key)

    def ask(state):
        made = [{"name": n, "args": {"key": n}, "id": n} for n in ("look", "wait")]
        return {"messages": [AIMessage("", tool_calls=made)]}

    steps = [("ask", ask), ("tools", ToolNode([look, wait], handle_tool_errors=True))]
    graph = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "ask").compile()
"""


def by_hand(name, **args):
    return {"route": "/chat#agent", "name": name, "args": args}


def told(events):
    return [r["additional_kwargs"]["b4_step"].get("diagnostics") for r in events.results]


async def test_a_failure_has_the_apps_frames_first_and_the_model_gets_none(serve, llm, capsys):
    runtime = await serve(TOOLS)
    llm.queue(calls(("bill", {"order": "{"}), ("bill", {})))
    failed, misused = told(await runtime.send())
    lines = failed["traceback"].split("\n")
    assert (lines[0], failed["file"], failed["line"]) == (f"{FILE}:3 in _customer", FILE, 3)
    assert '→    3      return json.loads(order)["customer"]' in lines
    library = next(index for index, line in enumerate(lines) if "json/decoder.py" in line)
    assert lines.index(f"called from {FILE}:7 in bill") < library
    assert "anyio" not in failed["traceback"]
    assert (failed["printed"], misused) == ("billing-now\n", None)
    assert "billing-now" in capsys.readouterr().out
    sent = json.dumps(llm.requests[-1], default=vars)
    assert [text in sent for text in ("JSONDecodeError", "billing-now", "_customer")] == [
        True,
        False,
        False,
    ]


async def test_what_parallel_calls_print_is_apart_bounded_and_masked(serve, llm, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    runtime = await serve(TOOLS)
    llm.queue(calls(("talk", {"word": "a", "times": 2}), ("talk", {"word": KEY, "times": 9999})))
    short, long = (each["printed"] for each in told(await runtime.send()))
    assert (short, long.startswith("[Only the end")) == ("a\n" * 4, True)
    assert len(long) < MAX_PRINTED_CHARS + 100
    assert KEY[-6:] not in long


async def test_a_graphs_tools_have_both_too(serve):
    runtime = await serve({"src/app/flow/index.py": GRAPH})
    body = {"route": "/flow#graph", "input": {"messages": []}}
    look, wait = told(await runtime.stream("runs/stream", body))
    assert (look["printed"], wait) == ("looking look\n", {"printed": "waiting wait\n"})
    assert (look["file"], "return {}[key]" in look["traceback"]) == ("src/app/flow/index.py", True)
    refused = await runtime.http.get("/tools", params={"route": "/flow#graph"})
    assert fault(refused) == (400, "not_an_agent")


def test_a_server_cannot_name_a_file_outside_the_app(chat_app, tmp_path):
    (outside := tmp_path / "outside").touch()
    for name in ("../outside", str(outside), "gone.py"):
        with pytest.raises(B4Error, match="has no file"):
            _file_in(chat_app.root, name)


async def test_a_call_by_hand_passes_the_gates_and_leaves_a_whole_thread(serve, llm):
    runtime = await serve(HELPER)
    listed = (await runtime.http.get("/tools", params={"route": "/chat#agent"})).json()["tools"]
    assert [tool["name"] for tool in listed if tool["asks"]] == ["deploy"]
    for body, why in (
        (by_hand("task"), "tool_not_callable"),
        (by_hand("none"), "tool_not_callable"),
    ):
        assert fault(await runtime.http.post("/threads/t/tools/call", json=body)) == (400, why)
    malformed = await runtime.http.post(
        "/threads/t/tools/call", json=by_hand("deploy") | {"args": 1}
    )
    assert (malformed.status_code, (await runtime.http.get("/threads/t")).status_code) == (400, 404)

    for answer, deployed in (("deny", None), ("once", "prod\n")):
        parked = await runtime.stream("tools/call", by_hand("deploy", env="prod"))
        assert runtime.file("deployed") is None
        await runtime.answer(parked, answer)
        assert runtime.file("deployed") == deployed
    assert (llm.requests, (await runtime.get())["status"]) == ([], "idle")
    logged = await asyncio.to_thread(run, "approvals", "log", "--json", cwd=runtime.app.root)
    assert sorted(entry["answer"] for entry in json.loads(logged.stdout)) == ["deny", "once"]

    assert "error" not in (await runtime.send()).output
    sent = llm.requests[-1]
    assert "deployed to prod" in json.dumps(sent["messages"])
    keys = ("name", "description")
    assert [[t["function"][k] for k in keys] for t in sent["tools"]] == [
        [t[k] for k in keys] for t in listed
    ]


async def test_a_subagents_traceback_is_there_live_and_reopened(chat_app, serve_app, llm):
    write_files(chat_app.root, HELPER)
    llm.queue(
        calls(("task", {"subagent": "clerk", "input": KEY})), calls(("bill", {"order": "{}"}))
    )
    async with serve_app() as served:
        async with open_model(served, secrets={KEY: "K"}) as console:
            await turn(console, "go")
            live = console.threads.current
        async with open_model(served, thread=live.thread_id) as console:
            reopened = console.threads.conversation(live.thread_id)
            await reopened.wait()
    before, after = (
        [call.diagnostics for call in tool_calls(c.transcript.blocks)] for c in (live, reopened)
    )
    assert (before[1].line, before[1].printed, before) == (3, "billing-now", after)
    blocks = live.transcript.blocks
    for exported in (json.dumps([*map(to_json, blocks)]), to_markdown(blocks)):
        assert ("in _customer" in exported, "billing-now" in exported, KEY in exported) == (
            True,
            True,
            False,
        )


async def test_a_call_is_made_from_a_form_opened_at_its_line_and_tried_again(
    chat_app, serve_app, llm, monkeypatch, tmp_path
):
    write_files(chat_app.root, TOOLS)
    opened = tmp_path / "opened"
    monkeypatch.setenv("VISUAL", f"""sh -c 'echo "$@" > {opened}' editor""")
    async with serve_app() as served, open_screen(served) as screen:
        monkeypatch.setattr(screen.app, "suspend", nullcontext)  # A headless app has no terminal.
        await screen.panel("f8")
        await screen.press("left")
        await screen.see("Bill an order.", '"order"')
        await screen.press("enter")
        await screen.see("Call bill")
        await screen.type("{}")
        await screen.press("ctrl+s")
        await screen.see("KeyError: 'customer'", f"at {FILE}:3 · printed 1 line")
        await screen.press("ctrl+up", "enter")
        await screen.see("Traceback", "return json.loads(order)", "billing-now")
        await screen.press("o")
        await screen.until(lambda: opened.exists() and opened.read_text())
        assert opened.read_text() == f"+3 {chat_app.root / FILE}\n"
        await screen.press("t")
        await screen.see("really runs")
        await screen.press("backspace")
        await screen.type('"customer": "Ann"}')
        await screen.press("ctrl+s")
        await screen.see("✓ bill", "│ Ann")
    assert llm.requests == []


async def test_the_commands_list_call_and_show_both_on_stderr(chat_app, serve_app, llm):
    write_files(chat_app.root, TOOLS)
    llm.queue(calls(("bill", {"order": "{}"})))
    async with serve_app() as served:

        def b4(*words):
            return asyncio.to_thread(
                run, *words, "--url", served.address.url, "--cwd", str(chat_app.root)
            )

        ran, listed, good, waiting = await asyncio.gather(
            b4("run", "/chat", "go"),
            b4("tools", "list", "/chat", "--json"),
            b4("tools", "call", "/chat", "bill", json.dumps({"order": '{"customer": "Ann"}'})),
            b4("tools", "call", "/chat", "deploy", '{"env": "prod"}', "--json"),
        )
    for text in ("billing-now", f"{FILE}:3 in _customer"):
        assert (text in ran.stderr, text in ran.stdout) == (True, False)
    assert {"bill", "deploy", "runBash"} < {tool["name"] for tool in json.loads(listed.stdout)}
    assert (good.returncode, good.stdout, "billing-now" in good.stderr) == (0, "Ann\n", True)
    assert (waiting.returncode, json.loads(waiting.stdout)["status"]) == (1, "waiting")
    assert "approvals answer" in waiting.stderr
