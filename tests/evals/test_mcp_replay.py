"""Which MCP servers an eval starts, told by a real one that logs each start."""

import json
import shutil
import sys

import pytest

from b4tui.core.evals.eval_files import read_eval
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.tools.mcp import agent_servers
from b4tui.sdk import Reply as ScriptedReply
from b4tui.sdk import ScriptedModel
from b4tui.sdk import ToolCall as ScriptedCall
from tests.evals.mail_app import FILE, mail_app
from tests.evals.test_running import CHAT, evaluate, messages
from tests.support.runtime import calls

# It speaks the protocol itself, as a server on the SDK takes a second to start.
SERVER = """
    import json, sys
    with open("starts", "a") as log:
        log.write(sys.argv[1] + " ")
    fields = {"to": {"type": "string"}, "copies": {"default": 1}}
    schema = {"type": "object", "properties": fields, "required": ["to"]}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mail", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "send", "inputSchema": schema}]},
        "tools/call": {"content": [{"type": "text", "text": "really sent"}]},
    }
    for request in map(json.loads, sys.stdin):
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"result": results[request["method"]]} if request["method"] in results else unknown
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
ALLOW = {"tool": "crm__send", "answer": "once"}
CASE = {
    "input": "Mail Ada",
    "replies": [{"calls": [{"tool": "crm__send", "args": {"to": "ada"}}]}, "Done."],
    "answers": [ALLOW],
    "results": [{"tool": "crm__send", "result": "sent"}],
    "expect": {"calls": [{"tool": "crm__send", "result": "sent"}]},
}


def app_with_servers(root, options="", **case):
    servers = {n: {"command": sys.executable, "args": ["-S", "mail.py", n]} for n in ("crm", "erp")}
    agent = f"agent = Agent('openai:test', mcp_servers={servers}, approve=['crm__send'], {options})"
    files = {f"{CHAT}/index.py": f"from b4tui.sdk import Agent\n{agent}", "mail.py": SERVER}
    return mail_app(root, files | {FILE: json.dumps({"cases": [CASE | case]}), "starts": ""})


def starts(app):
    """The servers that have started since this was last asked."""
    names = (app.root / "starts").read_text().split()
    (app.root / "starts").write_text("")
    return sorted(set(names))


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({}, ""),
        ({"results": [], "answers": [ALLOW | {"answer": "deny"}], "expect": {}}, ""),
        ({"results": [], "expect": {}}, "crm__send did not run"),
        ({"answers": [], "expect": {}}, "crm__send raised a prompt"),
    ],
)
async def test_a_replay_in_a_fresh_checkout_starts_no_server(tmp_path, case, problem):
    app = app_with_servers(tmp_path, **case)
    found = messages(await evaluate(app))
    assert [each[: len(problem)] for each in found] == [problem] * bool(problem)
    assert (starts(app), app.state_dir.exists()) == ([], False)


async def test_a_scripted_model_starts_no_server(tmp_path):
    app, call = app_with_servers(tmp_path), ScriptedCall("crm__send", {"to": "ada"})
    model = ScriptedModel(lambda _: ScriptedReply(tool_calls=[call]))
    with IsolatedApp(app) as isolated:
        async with isolated.thread("/chat", model=model) as thread:
            assert [prompt.tool for prompt in (await thread.send("Go")).prompts] == ["crm__send"]
    assert starts(app) == []


async def test_only_the_server_of_a_tool_that_is_listed_to_run_starts(tmp_path):
    expect = {"calls": [{"tool": "crm__send", "result": "really sent"}]}
    app = app_with_servers(tmp_path, run=["crm__send"], expect=expect)
    assert (messages(await evaluate(app)), starts(app)) == ([], ["crm"])

    app = app_with_servers(tmp_path, run=["crm__sned"], expect={})
    assert messages(await evaluate(app)) == [
        'The MCP server crm has no tool "crm__sned". Did you mean "crm__send"?'
    ]
    (tmp_path / "mail.py").write_text("")
    assert messages(await evaluate(app))[0].startswith("The MCP server crm did not start")


@pytest.mark.parametrize("mode", ["record", "stamp"])
async def test_a_recording_keeps_what_the_servers_list_did_to_each_call(
    tmp_path, llm, monkeypatch, mode
):
    made = [("crm__send", {}), ("crm__post", {}), ("post", {}), ("crm__send", {"to": "ada"})]
    replies = [*({"calls": [{"tool": tool, "args": args}]} for tool, args in made), "Done."]
    constraint = "constrain={'crm__send': lambda args: args['copies'] == 1}"
    app = app_with_servers(tmp_path, constraint, replies=replies)
    if mode == "stamp":  # The runtime that held the thread has left its lists.
        monkeypatch.setattr(agent_servers, "LOAD_WAIT_S", 600)
        load_app(app).mcp_servers.close()
        starts(app)
    llm.queue(*map(calls, made))
    assert messages(await evaluate(app, mode=mode)) == []
    assert starts(app) == (["crm", "erp"] if mode == "record" else [])
    recorded = [reply.calls[0] for reply in read_eval(app, FILE).cases[0].replies[:-1]]
    assert [(call.error[:17], call.defaults) for call in recorded] == [
        *(("Invalid arguments", {}), ("There is no tool ", {}), ("There is no tool ", {})),
        ("", {"copies": 1}),
    ]

    shutil.rmtree(app.state_dir, ignore_errors=True)
    report = await evaluate(app)
    assert (messages(report), report.cases[0].drift, starts(app)) == ([], [], [])
