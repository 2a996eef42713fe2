"""Evals on the real runtime, in this process."""

import json
import re
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from b4tui.console.transcript.blocks import tool_calls
from b4tui.console.transcript.reducer import Transcript
from b4tui.core.errors import B4Error
from b4tui.core.evals.cases import PromptAnswer, RecordedReply
from b4tui.core.evals.eval_files import read_eval
from b4tui.core.evals.file_names import find_eval_files
from b4tui.core.evals.report import EvalOptions, EvalReport
from b4tui.protocol.decoder import decode_state
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.sdk.backends.boundary.probe import engine_fault
from tests.evals.in_process import run_evals
from tests.evals.mail_app import AGENT, CASE, FILE, files_of, mail_app
from tests.support.apps import write_files
from tests.support.model_server import Reply, ToolCall
from tests.support.users import auth

CHAT = "src/app/chat"
ALLOW_BASH = PromptAnswer(tool="runBash", answer="once", optional=True)


async def evaluate(app, **options):
    """The report of the last eval file."""
    options = EvalOptions(tuple(find_eval_files(app)[-1:]), **options)
    [report] = [item async for item in run_evals(app, options) if isinstance(item, EvalReport)]
    return report


def calling(*calls):
    """Replies that make each call in turn."""
    made = [RecordedReply(calls=[{"tool": tool, "args": args}]) for tool, args in calls]
    return [*made, RecordedReply(text="Done.")]


async def replay(app, *calls, answers=(), **options):
    with IsolatedApp(app) as isolated:
        async with isolated.thread("/chat", offline=True, **options) as thread:
            return await thread.send("Go", answers, calling(*calls))


def messages(report):
    return [each.message for case in report.cases for each in case.differences]


def queue_mail(llm, to="ada", text="Done."):
    llm.queue(
        Reply(tool_calls=[ToolCall("add", {"a": 1, "b": 2})]),
        Reply(tool_calls=[ToolCall("send_mail", {"to": to})]),
        Reply(text),
    )


async def test_a_replay_asks_no_model_and_changes_no_file(tmp_path, llm):
    app = mail_app(tmp_path)
    before = files_of(app)
    report = await evaluate(app)
    assert (report.passed, report.gated, messages(report)) == (True, True, [])
    assert (llm.requests, files_of(app)) == ([], before)
    assert not app.state_dir.exists()


async def test_a_broken_tool_fails_with_a_diff_and_both_transcripts(tmp_path):
    app = mail_app(tmp_path, {f"{CHAT}/tools/add.py": "def add(a: int, b: int): return a - b"})
    report = await evaluate(app)
    [case] = report.cases
    assert not report.passed
    assert [*case.explanation()] == [
        *("Turn 1: add gave another result.", "  --- expected", "  +++ actual", "  -3", "  +-1")
    ]
    for entries, result in ((case.recording, "3"), (case.transcript, "-1")):
        blocks = Transcript(decode_state({"transcript": entries}).history).blocks
        assert blocks[0].text == "Add, then mail Ada"
        assert [(c.name, c.status) for c in tool_calls(blocks)] == [
            *(("add", "completed"), ("send_mail", "completed"))
        ]
        assert next(tool_calls(blocks)).result == result


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("send_mail, answer", "add, answer", "send_mail raised a prompt that the case does not"),
        ("answer: once", "answer: deny", "send_mail was denied, but should succeed."),
        ("answer: once", "answer: once, args: {to: 1}", "must fit the prompt's schema"),
        (
            "    answers:\n",
            "    answers:\n      - {tool: add, answer: once}\n",
            "add did not raise",
        ),
        ("run: [add]", "run: []", "add did not run, and the case has no result"),
        ("args: {a: 1}, r", "args: {a: true}, r", "add was called with other arguments."),
        ("      calls:\n        - {", "      calls:\n        - task\n        - {", "task was not"),
        ("        - {tool: add, args: {a: 1}, result: 3}\n", "", None),
        (
            "calls:\n        - {tool: add, args: {a: 1}, result: 3}",
            "otherCalls: false\n      calls:",
            "add was called, which",
        ),
        ("text: Done.", "text: Fine.", "The final text differs."),
        ("text: Done.", "text: D{any}.", None),
        ("text: Done.", "state: {todos: []}", "The state differs."),
        ("      - Done.\n", "", "called its model more often than was recorded"),
        ("      - Done.\n", "      - Done.\n      - More.\n", "before these replies were used"),
    ],
)
async def test_each_kind_of_difference(tmp_path, old, new, problem):
    assert old in CASE
    report = await evaluate(mail_app(tmp_path, {FILE: CASE.replace(old, new, 1)}))
    assert report.passed == (problem is None)
    assert problem in messages(report)[0] if problem else not messages(report)
    assert not (tmp_path / "SENT").exists()


async def test_saved_rules_bypass_and_custom_stores_are_ignored(tmp_path, monkeypatch):
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "bypass")
    config = """
        from unittest.mock import Mock
        from langgraph.checkpoint.memory import InMemorySaver
        from b4tui.sdk.backends import LocalExec, LocalFilesystem
        def real(**fields):
            return Mock(**fields)
        class Saver(InMemorySaver):
            def get_tuple(self, config): raise SystemError("the real store")
        memory, threads, files, shell = real(), real(), real(), real()
        config = {
            "permissions": {"mode": "bypass"}, "checkpointer": Saver(), "threadsStore": threads,
            "memory": {"store": memory, "writes": "auto"},
            "backends": {"filesystem": files, "exec": shell},
        }
    """
    memory = """
        from pydantic import BaseModel
        from b4tui.sdk import Memory
        class Fact(BaseModel):
            subject: str
            predicate: str
            value: str
        memory = Memory(kind="semantic", scope=["route"], schema=Fact)
    """
    saved = json.dumps(
        {"version": 1, "allow": {"tool": ["send_mail"]}, "deny": {"tool": ["recall"]}}
    )
    files = {"b4.config.py": config, f"{CHAT}/memory.py": memory, ".b4/permissions.json": saved}
    app = mail_app(tmp_path, files)
    before, fact = files_of(app), {"subject": "tea", "predicate": "is", "value": "green"}
    from b4tui.sdk.evals import SeededMemory

    result = await replay(
        app,
        ("remember", {"data": fact}),
        ("recall", {}),
        ("readFile", {"path": "notes.txt"}),
        ("send_mail", {"to": "ada"}),
        memories=[SeededMemory(data=fact | {"subject": "grass"}, id="seed_1")],
        run=["send_mail"],
    )
    assert [call.status for call in result.calls] == [*["completed"] * 3, "waiting"]
    assert all(word in result.calls[1].result for word in ("tea", "seed_1"))
    assert [(each.tool, each.answer) for each in result.prompts] == [("send_mail", None)]
    assert files_of(app) == before
    real = next(m for name, m in sys.modules.items() if name.startswith("b4app.b4"))
    assert [getattr(real, n).method_calls for n in ("memory", "threads", "files", "shell")] == [
        []
    ] * 4


async def test_workspace_tools_stay_on_the_copy_whatever_is_allowed(tmp_path):
    outside = str(tmp_path / "outside.txt")
    rules = {
        "allow": {"writeFile": ["/"], "hostBash": [f"touch {outside}"]},
        "deny": {"readFile": ["workspace/private"]},
    }
    config = {"permissions": rules, "shell": {"confine": False}}
    tool = f"""
        from b4tui.sdk import current_run
        def save(): current_run().fs.write_file({outside!r}, "x")
    """
    files = {"b4.config.py": f"config = {config}", f"{CHAT}/tools/save.py": tool}
    app = mail_app(tmp_path / "app", files | {"workspace/private": "x"})
    (app.workspace / "away").symlink_to(tmp_path)
    (app.workspace / "own").symlink_to(app.workspace / "notes.txt")
    before = files_of(app)
    result = await replay(
        app,
        ("writeFile", {"path": "own", "content": "changed"}),
        ("readFile", {"path": "{workspace}/notes.txt"}),
        ("readFile", {"path": "private"}),
        ("writeFile", {"path": outside, "content": "x"}),
        ("writeFile", {"path": "away/outside.txt", "content": "x"}),
        ("runBash", {"command": f"touch {outside}", "unconfined": True}),
        ("save", {}),
        ("runBash", {"command": f"cat notes.txt; touch {outside} {app.workspace}/new"}),
        answers=[ALLOW_BASH],
        run=["save"],
    )
    statuses = [call.status for call in result.calls]
    assert statuses[:7] == ["completed", "completed", "denied", *["failed"] * 4]
    assert "changed" in str(result.calls[1].result)
    if not engine_fault(False):
        assert result.calls[7].result["stdout"] == "changed"
    assert ["would not be confined" in each.message for each in result.differences[:3]] == [
        True
    ] * 3
    assert files_of(app) == before
    assert not (tmp_path / "outside.txt").exists()
    with pytest.raises(B4Error, match="behind a link"):
        await replay(app, files={"away/outside.txt": "x"})


async def test_cases_side_by_side_share_nothing_and_always_lasts_for_one(tmp_path):
    write = {"tool": "editFile", "args": {"path": "n.txt", "oldText": "0", "newText": "1"}}
    mail = {"tool": "send_mail", "args": {"to": "ada"}}
    case = {
        "files": {"n.txt": "0"},
        "results": [{"tool": "send_mail", "result": "ok"}],
        "turns": [
            {
                "input": "One",
                "replies": [{"calls": [write, mail]}, "Done."],
                "answers": [{"tool": "send_mail", "answer": "always"}],
                "expect": {"calls": ["send_mail", "editFile"]},
            },
            {"input": "Two", "replies": [{"calls": [mail]}, "Done."]},
        ],
    }
    report = await evaluate(mail_app(tmp_path, {FILE: json.dumps({"cases": [case] * 4})}), jobs=2)
    assert (messages(report), [c.name for c in report.cases][-1]) == ([], "case 4")


async def test_live_sends_no_mail_and_a_gate_takes_the_pass_rate(tmp_path, llm):
    app = mail_app(tmp_path, {FILE: f"{CASE}gate: {{passRate: 0.5}}\n"})
    queue_mail(llm, to="someone else")
    queue_mail(llm, text="No.")
    report = await evaluate(app, mode="live", model="openai:other", repeat=2, jobs=1)
    assert (report.passed, report.pass_rate) == (True, 0.5)
    assert {request["model"] for request in llm.requests} == {"other"}
    assert json.loads(llm.requests[2]["messages"][-1]["content"]) == {"sent": "recorded"}
    assert not (tmp_path / "SENT").exists()


async def test_record_renews_replies_in_place_and_a_replay_then_notices_drift(tmp_path, llm):
    app = mail_app(tmp_path, {".env": "SHOP_TOKEN=tok-0123456789abcdef\n"})
    queue_mail(llm)
    await evaluate(app, mode="record")
    queue_mail(llm, text=f"Sent: tok-0123456789abcdef\nfrom {tmp_path}/x")
    assert (await evaluate(app, mode="record")).passed
    text = (tmp_path / FILE).read_text()
    assert all(part in text for part in ("# Kept.", "# The prompt.", "from {app}/x"))
    assert "0123456789" not in text
    assert not (tmp_path / "SENT").exists()

    report = await evaluate(app)
    assert (messages(report), report.cases[0].drift) == ([], [])
    write_files(tmp_path, {f"{CHAT}/index.py": AGENT.replace("brief", "long")})
    report = await evaluate(app)
    assert report.passed
    assert report.cases[0].drift == [
        "The system prompt has changed since the replies were recorded."
    ]
    write_files(tmp_path, {f"{CHAT}/tools/add.py": "def add(a: int, b: int, c=0): return 4"})
    assert len((await evaluate(app)).cases[0].drift) == 3

    llm.queue(Reply(tool_calls=[ToolCall("runBash", {"command": "ls"})]))
    assert "Nothing was recorded" in (await evaluate(app, mode="record")).cases[0].drift[-1]
    assert (tmp_path / FILE).read_text() == text


async def test_a_subagent_is_recorded_and_replayed_and_its_tools_do_not_run(tmp_path, llm):
    case = """
        cases:
          - input: Post it
            answers: [{tool: post, answer: once}]
            results: [{tool: post, error: Closed.}]
            expect: {calls: [{tool: post, status: failed, result: "Error: Closed."}]}
    """
    app = mail_app(tmp_path, {FILE: case})
    with pytest.raises(B4Error, match=r"mail.eval.yaml:3: .*--record"):
        await evaluate(app)
    llm.queue(
        Reply(tool_calls=[ToolCall("task", {"subagent": "clerk", "input": "Post"})]),
        Reply(tool_calls=[ToolCall("post", {"to": "ada"})]),
        *(Reply("It is closed."), Reply("Sorry.")),
    )
    assert messages(await evaluate(app, mode="record")) == []
    task, last = read_eval(app, FILE).cases[0].replies
    assert ([r.text for r in task.calls[0].replies], last.text) == (["", "It is closed."], "Sorry.")
    report = await evaluate(app)
    assert (messages(report), report.cases[0].drift, len(llm.requests)) == ([], [], 4)
    assert not (tmp_path / "SENT").exists()


async def test_a_stamp_runs_no_tool_of_the_apps_and_adds_digests(tmp_path):
    app = mail_app(
        tmp_path,
        {
            FILE: CASE.replace("[add]", "[send_mail]").replace(
                "    results:\n", "    results:\n      - {tool: add, result: 3}\n"
            )
        },
    )
    assert (await evaluate(app, mode="stamp")).passed
    assert all(reply.request for reply in read_eval(app, FILE).cases[0].replies)
    assert not (tmp_path / "SENT").exists()
    await evaluate(app)
    assert (tmp_path / "SENT").exists()


async def test_an_offloaded_output_is_read_back_under_another_id(tmp_path):
    app = mail_app(tmp_path, {f"{CHAT}/tools/dump.py": "def dump(): return 'row ' * 20_000"})
    read = ("readFile", {"path": "tool-outputs/dump-{id}.txt"})
    result = await replay(app, ("dump", {}), read, run=["dump"])
    assert "tool-outputs/dump-{id}.txt" in result.calls[0].result
    assert (result.calls[1].status, "row row" in str(result.calls[1].result)) == ("completed", True)


async def test_a_python_eval_with_a_dataset_scorers_and_a_judge(tmp_path, llm):
    source = """
        from b4tui.sdk.evals import *
        async def short(run, case): return {"score": 7, "label": case.metadata["tag"]}
        def broken(run, case): raise KeyError("x")
        evaluation = Eval(
            dataset="data.jsonl",
            scorers=[
                exact_match(), contains("4"), regex(r"^\\d$"), json_equals(), tokens_under(99),
                short, custom(broken, threshold=0), llm_judge("Says {{expected}}", threshold=0.7),
            ],
            gate=all_of(per_scorer(), every_case(0.8)),
        )
    """
    row = (
        '\ufeff{"name": "Two + two", "input": "2+2", "expected": 4, "metadata": {"tag": "t"}}\r\n\n'
    )
    app = mail_app(
        tmp_path, {f"{CHAT}/evals/sums.eval.py": source, f"{CHAT}/evals/data.jsonl": row}
    )
    llm.queue(Reply("4"), Reply('```json\n{"score": 0.75, "reason": "It does."}\n```'))
    recorded = await evaluate(app, mode="record")
    assert "Says 4" in llm.requests[1]["messages"][0]["content"]
    assert (tmp_path / CHAT / "evals/sums.two-two.replies.yaml").exists()
    replayed = await evaluate(app)
    assert (replayed.passed, len(llm.requests)) == (True, 2)
    assert replayed.cases[0].scores == recorded.cases[0].scores
    assert [*replayed.by_scorer.values()] == [1, 1, 1, 1, 1, 1, 0, 0.75]
    write_files(tmp_path, {f"{CHAT}/evals/sums.eval.py": source.replace("Says", "Is")})
    assert messages(await evaluate(app))[0].startswith("llmJudge gave no verdict. None is recorded")


async def test_scorers_alone_never_fail_an_eval(tmp_path):
    case = "cases: [{input: Hi, replies: [Hello]}]\nscorers: [contains: Bye]\n"
    report = await evaluate(mail_app(tmp_path, {FILE: case}))
    assert (report.gated, report.passed, report.cases[0].passed) == (False, True, False)
    report = await evaluate(mail_app(tmp_path, {FILE: f"{case}threshold: 0.5"}))
    assert (report.passed, report.reason) == (False, "mean 0.00 < 0.5")


async def test_a_case_that_hangs_fails_alone(tmp_path):
    tool = "import asyncio\nasync def add(a: int, b: int): await asyncio.Event().wait()"
    report = await evaluate(mail_app(tmp_path, {f"{CHAT}/tools/add.py": tool}), timeout=0.2)
    assert [each[:24] for each in messages(report)] == ["The case took over 0.2 s"]


async def test_a_replaced_tool_keeps_its_gate_and_sees_the_caller(tmp_path):
    from b4tui.sdk import Principal, current_run

    result = await replay(
        mail_app(tmp_path),
        ("send_mail", {"to": "ada"}),
        answers=[PromptAnswer(tool="send_mail", answer="once", args={"to": "bob"})],
        tools={"send_mail": lambda to: [to, current_run().principal.id]},
        principal=Principal(id="eve"),
    )
    assert (result.calls[0].result, result.text) == (["bob", "eve"], "Done.")


GRAPH = """
    from pathlib import Path
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.config import get_store
    from langgraph.graph import StateGraph
    from langgraph.store.memory import InMemoryStore
    from langgraph.types import interrupt
    from typing import TypedDict

    class State(TypedDict, total=False):
        do: str
        answer: str

    @tool
    def mail() -> str:
        "Send it."
        Path(__file__).with_name("SENT").touch()

    def work(state):
        if state["do"] == "ask":
            get_store().put(("a",), "b", {})
            assert not real.search(("a",))
            return {"answer": interrupt("Sure?")}
        try:
            mail.invoke({}) if state["do"] == "mail" else ChatOpenAI(api_key="x").invoke("Hi")
        except Exception:
            return {}

    real = InMemoryStore()
    graph = StateGraph(State).add_node(work).set_entry_point("work").compile(store=real)
"""


@pytest.mark.parametrize("project", [False, True])
async def test_a_graph_runs_only_if_listed_and_its_tools_and_models_do_not(tmp_path, llm, project):
    from b4tui.core.app.folder import App

    cases = dedent("""
        route: /flow
        cases:
          - input: {do: ask}
            answers: [{about: Sure?, value: yes}]
            expect: {state: {answer: yes}}
          - input: {do: mail}
          - input: {do: chat}
    """)
    manifest = json.dumps({"dependencies": ["."], "graphs": {"flow": "./flow.py:graph"}})
    own = {"langgraph.json": manifest, "flow.py": GRAPH}
    write_files(
        tmp_path,
        own if project else {"b4.config.py": "config = {}", "src/app/flow/index.py": GRAPH},
    )
    app = App(
        write_files(tmp_path, {"evals/a.eval.yaml": cases}), "langgraph" if project else "python"
    )
    with pytest.raises(B4Error, match="list /flow under `run`"):
        await evaluate(app)
    write_files(tmp_path, {"evals/a.eval.yaml": f"{cases}run: [/flow]"})
    tool, model = messages(await evaluate(app))
    assert tool.startswith("mail did not run")
    assert model.startswith("The node work called a model more often than was recorded.")
    assert (llm.requests, [*tmp_path.rglob("SENT")], app.state_dir.exists()) == ([], [], False)


async def test_a_failing_case_with_no_user_is_told_so(tmp_path):
    add = """
        from b4tui.sdk import current_run
        def add(a: int, b: int): return current_run().principal.id
    """
    app = mail_app(tmp_path, auth() | {f"{CHAT}/tools/add.py": add})
    assert "Add `principal" in (await evaluate(app)).cases[0].drift[-1]


async def test_an_mcp_tool_gives_its_recorded_result_with_its_server_down(tmp_path):
    servers = {"crm": {"command": "false"}}
    agent = AGENT.replace("approve=", f"mcp_servers={servers}, approve=")
    app = mail_app(
        tmp_path, {f"{CHAT}/index.py": agent, FILE: CASE.replace("send_mail", "crm__send")}
    )
    assert (messages(await evaluate(app)), app.state_dir.exists()) == ([], False)


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("[add]", "[ad]", r'yaml:3: Case "mail": .*no tool "ad". Did you mean "add"'),
        ("# Kept.", "route: /chta", r"yaml:1: This app has no route /chta"),
        (
            "cases:\n",
            "cases:\n  - {name: mail, input: a}\n",
            "yaml:4: .*another case has this name",
        ),
    ],
)
async def test_a_case_that_does_not_fit_the_app_names_its_line(tmp_path, old, new, error):
    with pytest.raises(B4Error, match=error):
        await evaluate(mail_app(tmp_path, {FILE: CASE.replace(old, new)}))


async def test_a_thread_finds_nothing_of_the_one_before_it(tmp_path):
    if fault := engine_fault(False):
        pytest.skip(fault)
    leave = [
        ("writeFile", {"path": "left", "content": "x"}),
        ("runBash", {"command": "touch ~/left"}),
    ]
    look = calling(("runBash", {"command": "ls -A . ~ | grep -c left"}))
    with IsolatedApp(mail_app(tmp_path)) as isolated:
        for call in leave:
            async with isolated.thread("/chat") as thread:
                assert (await thread.send("Go", [ALLOW_BASH], calling(call))).differences == []
            async with isolated.thread("/chat") as thread:
                result = await thread.send("Go", [ALLOW_BASH], look)
                assert result.calls[0].result["stdout"] == "0\n"


async def test_neither_postgres_nor_a_sandbox_is_used(tmp_path, postgres_url):
    import psycopg

    config = f"""
        from b4tui.sdk import postgres
        from b4tui.sdk.sandbox import BubblewrapSandbox
        class Unused(BubblewrapSandbox):
            async def acquire(self, *args, **kwargs): raise SystemError("the real sandbox")
        pool = postgres.create_pool({postgres_url!r})
        config = {{
            "checkpointer": postgres.PostgresCheckpointer(pool),
            "threadsStore": postgres.PostgresThreadStore(pool),
            "permissions": {{"store": postgres.PostgresPermissionStore(pool, mode="bypass")}},
            "sandbox": {{"provider": Unused(scope="evals")}},
        }}
    """
    app = mail_app(tmp_path, {"b4.config.py": config})
    shutil.rmtree(app.workspace)
    result = await replay(
        app,
        ("writeFile", {"path": "a", "content": "x"}),
        ("send_mail", {"to": "ada"}),
        answers=[PromptAnswer(tool="send_mail", answer="always")],
        tools={"send_mail": lambda to: "ok"},
    )
    assert ([call.status for call in result.calls], result.differences) == (["completed"] * 2, [])
    with psycopg.connect(postgres_url) as connection:
        tables = "SELECT count(*) FROM pg_stat_user_tables"
        assert connection.execute(tables).fetchone() == (0,)


def test_a_folder_of_evals_is_no_route_but_a_route_may_have_that_name(tmp_path):
    files = {f"{CHAT}/evals/index.py": "helper = 1", "src/app/evals/index.py": "workflow = str"}
    with IsolatedApp(mail_app(tmp_path, files)) as isolated:
        assert [each.route.id for each in isolated.loaded.routes] == ["/chat", "/evals"]


async def test_the_examples_in_the_docs_pass(tmp_path, llm, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/evals.md").read_text()
    [replayed, with_user, _, judged] = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert (await evaluate(mail_app(tmp_path, {FILE: replayed}))).pass_rate == 1
    llm.queue(Reply("It is Lima."), Reply('{"score": 1}'))
    assert (await evaluate(mail_app(tmp_path, {FILE: judged}), mode="live")).pass_rate == 1
    [code] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    llm.queue(Reply(tool_calls=[ToolCall("add", {"a": 1, "b": 1})]), Reply("2"))
    app = mail_app(tmp_path, {f"{CHAT}/evals/sums.eval.py": code})
    assert (await evaluate(app, mode="live", cases=("1 and 1",))).pass_rate == 1

    monkeypatch.setenv("SHOP_TOKEN", "a-dummy-token")
    orders = (
        "from b4tui.sdk import current_run\ndef my_orders(): return current_run().principal.role"
    )
    case = f"{with_user}    expect: {{calls: [{{tool: my_orders, result: admin}}]}}"
    app = mail_app(tmp_path / "shop", {FILE: case, f"{CHAT}/tools/my_orders.py": orders})
    assert (await evaluate(app)).passed
