"""Evals that must fail, those that must not, and what their reports show."""

import json
import os
import sys

import pytest
from langchain_core.tracers.context import _tracing_v2_is_enabled
from langsmith.utils import get_env_var

from b4tui.console.evals.eval_results import compare_with_recording
from b4tui.console.evals.past_turns import PastCall, PastReply, PastTurn
from b4tui.console.evals.proposal import Proposal
from b4tui.core.app.folder import App
from b4tui.core.app.routes import Route
from b4tui.core.errors import AppError
from b4tui.core.evals import eval_files
from b4tui.core.evals.cases import PromptAnswer, SeededMemory
from b4tui.core.evals.eval_files import read_dataset, read_eval
from b4tui.core.evals.placeholders import Placeholders, resolved
from b4tui.core.evals.report import Difference
from b4tui.core.text.secrets import Secrets
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.sdk import Principal
from b4tui.sdk.backends.boundary.probe import engine_fault
from b4tui.testing import AppUnderTest
from tests.evals.mail_app import CASE, FILE, mail_app
from tests.evals.test_running import ALLOW_BASH, CHAT, calling, evaluate, messages, replay
from tests.support.model_server import Refusal, Reply, ToolCall

MEMORY = """
    from pydantic import BaseModel
    from b4tui.sdk import Memory
    class Fact(BaseModel):
        subject: str
        predicate: str
        value: str
    memory = Memory(kind="semantic", scope=["route"], schema=Fact)
"""
FACT = {"subject": "tea", "predicate": "is", "value": "green"}


def saying(reply, text):
    return json.dumps({"cases": [{"input": "Hi", "replies": [reply], "expect": {"text": text}}]})


@pytest.mark.parametrize(("said", "text"), [("Hello", "Hello"), ('{"a":  1}', '{"a":1}')])
async def test_a_real_model_may_reword_a_recorded_text(tmp_path, llm, said, text):
    app = mail_app(tmp_path, {FILE: saying({"text": said, "request": "a-b-c"}, text)})
    llm.respond = lambda _: Reply("Good day")
    report = await evaluate(app, mode="live")
    assert (report.passed, "not the recorded one" in report.cases[0].drift[0]) == (True, True)
    assert (await evaluate(app, mode="record")).passed
    assert read_eval(app, FILE).cases[0].expect.text == "Good day"


@pytest.mark.parametrize("mode", ["live", "record"])
async def test_a_text_that_a_person_wrote_holds_for_a_real_model(tmp_path, llm, mode):
    app = mail_app(tmp_path, {FILE: saying("4", "4")})
    llm.queue(Reply("5"))
    assert messages(await evaluate(app, mode=mode)) == ["The final text differs."]
    assert read_eval(app, FILE).cases[0].expect.text == "4"


async def test_a_low_score_fails_an_eval_that_has_expectations(tmp_path):
    report = await evaluate(mail_app(tmp_path, {FILE: f"{CASE}scorers: [contains: Bye]"}))
    assert (report.passed, report.reason) == (False, "1 of 1 scored too low")
    assert [*report.cases[0].explanation()] == ["The final text: Done."]


async def test_a_gate_per_scorer_does_not_pass_a_run_that_failed(tmp_path, llm):
    case = "cases: [input: Hi]\nscorers: [{tokensUnder: 9, threshold: 1}]\ngate: perScorer"
    llm.queue(Refusal(400, "No."))
    report = await evaluate(mail_app(tmp_path, {FILE: case}), mode="live")
    assert report.reason == 'scorer "expectations" mean 0.00 < 1'


async def test_each_judge_is_asked_and_scored_apart(tmp_path, llm):
    judges = [{"llmJudge": "Kind", "model": f"openai:{name}", "threshold": 0.5} for name in "ab"]
    case = json.dumps({"cases": [{"input": "Hi"}], "scorers": judges, "gate": "perScorer"})
    llm.queue(Reply("Hello"), Reply('{"score": 1}'), Reply('{"score": 0}'))
    report = await evaluate(mail_app(tmp_path, {FILE: case}), mode="live")
    assert (report.passed, report.by_scorer) == (False, {"llmJudge": 1, "llmJudge#2": 0})


async def test_a_subagents_unused_replies_are_a_difference(tmp_path):
    task = {"tool": "task", "args": {"subagent": "gone", "input": "Go"}, "replies": ["Went."]}
    case = json.dumps({"cases": [{"input": "Hi", "replies": [{"calls": [task]}, "Done."]}]})
    assert "replies were used" in messages(await evaluate(mail_app(tmp_path, {FILE: case})))[0]


async def test_a_report_has_no_path_of_the_machine(tmp_path):
    source = """
        from b4tui.sdk.evals import *
        def lost(*_): open(__file__ + ".gone")
        case = Case(input="Hi", replies=["Hello"])
        broken = Case(input="Hi", replies=["Hello"], files={"notes.txt/a": "x"})
        evaluation = Eval(cases=[case, broken], scorers=[lost])
    """
    report = await evaluate(mail_app(tmp_path, {f"{CHAT}/evals/z.eval.py": source}))
    text = json.dumps(report.to_b4())
    assert "{app}/src/app/chat/evals/z.eval.py.gone" in text
    assert [path for path in (str(tmp_path), "b4tui-eval-") if path in text] == []


@pytest.mark.parametrize(
    ("expected", "actual", "shown"),
    [
        ({"id": "{any}", "n": [1, "{any}"]}, {"id": 7, "n": [2, 3]}, {"id": 7, "n": [1, 3]}),
        ("Order {any} at {any}: 3", "Order a-1 at 12 pm: 4", "Order a-1 at 12 pm: 3"),
        ("{any} is done, by {any}", "x is late, by Ada", "x is done, by Ada"),
        ("Order {any}.", "Failed.", "Order {any}."),
    ],
)
def test_a_diff_does_not_show_what_any_matched(expected, actual, shown):
    assert resolved(expected, actual) == shown


async def test_compare_shows_only_the_real_difference(tmp_path):
    case = CASE.replace("result: 3", "result: {id: '{any}', sum: 3}").replace(
        "text: D", "text: D{any}"
    )
    tool = "def add(a: int, b: int): return {'id': 'x1', 'sum': 4}"
    [report] = (
        await evaluate(mail_app(tmp_path, {FILE: case, f"{CHAT}/tools/add.py": tool}))
    ).cases
    comparison = compare_with_recording(report)
    assert "{any}" not in f"{comparison} {[*report.explanation()]}"
    assert comparison.old[0].calls != comparison.new[0].calls


def test_a_diff_reaches_a_change_far_down_a_long_result():
    lines = "".join(f"{n}\n" for n in range(5000))
    assert [*Difference("result", "", f"{lines}a", f"{lines}b").diff()][-2:] == ["-a", "+b"]


def test_a_bad_case_in_a_json_list_names_its_line(tmp_path):
    (tmp_path / "a.json").write_text('[\n\t{"input": "a"},\n\t{"inptu": "b"}\n]')
    with pytest.raises(AppError, match=r"a\.json:3: Case 2: inptu"):
        read_dataset(App(tmp_path), "a.json")


def test_a_saved_case_keeps_given_ids_and_expects_no_words_between_agents(tmp_path):
    at, result = "2027-01-02T10:00", {"at": "2027-01-02T10:00", "made": "2027-01-01T09:00"}
    task = PastCall("2", "task", {"subagent": "clerk", "input": "Go"}, "Went.", "completed")
    made = [PastCall("1", "book", {"at": at}, result, "completed"), task]
    turn = PastTurn(1, "Book", [PastReply("", made), PastReply("Done.", [])])
    proposal = Proposal("t", Route("/chat"), [turn], Placeholders(App(tmp_path), Secrets()))
    proposal.tick_to_run(["book"])
    assert [*proposal.expected_calls(turn).values()] == [
        {"tool": "book", "args": {"at": at}, "result": {"at": at, "made": "{any}"}},
        {"tool": "task", "args": {"subagent": "clerk"}},
    ]


async def test_a_command_that_names_the_workspace_itself_replays(tmp_path):
    if fault := engine_fault(False):
        pytest.skip(fault)
    command = ("runBash", {"command": "cd {workspace} && cat notes.txt; echo ${home}"})
    result = await replay(mail_app(tmp_path), command, answers=[ALLOW_BASH])
    assert (result.calls[0].result["stdout"], result.calls[0].result["stderr"]) == ("real\n", "")


async def test_a_sandboxed_apps_case_has_its_seed_and_its_notes(tmp_path, llm):
    config = """
        from b4tui.sdk.sandbox import BubblewrapSandbox
        seed = {"source": {"directory": "seed", "include": ["data/a.txt"]}}
        config = {"sandbox": {"provider": BubblewrapSandbox(scope="evals"), "workspace": seed}}
    """
    files = {"b4.config.py": config, "seed/data/a.txt": "In /workspace/data"}
    app = mail_app(tmp_path, files | {"workspace/AGENTS.md": "Say please."})
    with IsolatedApp(app) as isolated:
        async with isolated.thread("/chat") as thread:
            replies = calling(("listDir", {}), ("readFile", {"path": "{workspace}/data/a.txt"}))
            result = await thread.send("Go", (), replies)
            await thread.send("Again")
    assert [call.result for call in result.calls] == [["data"], "In {workspace}/data"]
    assert "Say please." in json.dumps(llm.requests[0]["messages"])


async def test_a_thread_recalls_nothing_of_the_one_before_it(tmp_path):
    with IsolatedApp(mail_app(tmp_path, {f"{CHAT}/memory.py": MEMORY})) as isolated:
        for memories in ([SeededMemory(data=FACT)], [], [SeededMemory(data=FACT)]):
            async with isolated.thread("/chat", memories=memories, offline=True) as thread:
                result = await thread.send("Go", (), calling(("recall", {})))
                assert ("tea" in result.calls[0].result) == bool(memories)


def test_the_fixture_neither_traces_nor_embeds(tmp_path, llm):
    config = """
        class Embedder:
            id, dims = "paid", 2
            def embed_documents(self, texts): return [*map(self.embed_query, texts)]
            def embed_query(self, text): return asked.append(text) or [1, 0]
        asked = []
        config = {"memory": {"vector": {"embedder": Embedder()}}}
    """
    env = f"LANGSMITH_TRACING=true\nLANGSMITH_ENDPOINT={llm.url}\n"
    app = mail_app(tmp_path, {"b4.config.py": config, f"{CHAT}/memory.py": MEMORY, ".env": env})
    add = Reply(tool_calls=[ToolCall("add", {"a": 1, "b": 2})])
    try:
        with AppUnderTest(app.root) as tested:
            get_env_var.cache_clear()
            assert (os.environ["LANGSMITH_ENDPOINT"], _tracing_v2_is_enabled()) == (llm.url, True)
            tools = {"add": lambda a, b: _tracing_v2_is_enabled()}
            result = tested.run("/chat", "Go", replies=[add, "OK"], tools=tools, memories=[FACT])
    finally:
        get_env_var.cache_clear()
    assert result.calls[0].result is False
    assert next(m for name, m in sys.modules.items() if name.startswith("b4app.b4")).asked == []


async def test_always_lasts_only_for_a_caller_who_may_save_rules(tmp_path):
    auth = """
        def authenticate(request): raise SystemError("the real sign-in")
        def can_save_rules(principal): return principal.id == "ada"
    """
    app, mail = mail_app(tmp_path, {"src/auth.py": auth}), ("send_mail", {"to": "bob"})
    given = {
        "answers": [PromptAnswer(tool="send_mail", answer="always")],
        "tools": {"send_mail": dict},
    }
    for id, prompts in (("ada", 1), ("eve", 2)):
        result = await replay(app, mail, mail, principal=Principal(id=id), **given)
        assert len(result.prompts) == prompts


async def test_a_claim_or_the_context_may_take_a_secret_from_a_variable(tmp_path, monkeypatch):
    tool = """
        from pathlib import Path
        from b4tui.sdk import current_run
        def add(a: int, b: int):
            run = current_run()
            Path(run.middleware["log"]).write_text(run.principal.ticket)
            return [run.principal.ticket, run.middleware["upstream"] == ["Bearer open-sesame"]]
    """
    caller = """
    principal: {id: ada, ticket: "{env:TICKET}"}
    middleware: {upstream: ["Bearer {env:TICKET}"], log: "{workspace}/log"}
    run:"""
    case = CASE.replace("\n    run:", caller).replace("result: 3", "result: [••••••‹TICKET›, true]")
    app = mail_app(tmp_path, {FILE: case, f"{CHAT}/tools/add.py": tool})
    assert "needs the variable TICKET" in messages(await evaluate(app))[0]
    monkeypatch.setenv("TICKET", "open-sesame")
    assert (messages(await evaluate(app)), (app.workspace / "log").exists()) == ([], False)


@pytest.mark.parametrize(
    ("read", "key"), [("principal.role", "`principal`"), ("middleware['plan']", "`middleware`")]
)
async def test_a_failure_says_where_a_missing_claim_or_value_goes(tmp_path, read, key):
    files = {
        FILE: CASE.replace("    run:", "    principal: {id: ada}\n    run:"),
        f"{CHAT}/tools/add.py": f"from b4tui.sdk import *\ndef add(a, b): current_run().{read}",
        "src/auth.py": "def authenticate(request): ...",
        "src/middleware.py": "def handle(request): ...",
    }
    [note] = (await evaluate(mail_app(tmp_path, files))).cases[0].drift
    assert key in note


def test_a_write_that_fails_leaves_no_empty_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(eval_files, "replace_file", full)
    (tmp_path / "old.eval.yaml").write_text("kept")
    for name in ("old.eval.yaml", "new.eval.yaml"):
        with pytest.raises(AppError, match="No space"):
            eval_files.write_file(App(tmp_path), name, "cases: []")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"old.eval.yaml": "kept"}
