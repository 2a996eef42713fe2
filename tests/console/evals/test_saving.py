"""Real threads saved as evals, which are then replayed by the real runner."""

import asyncio
import re
from pathlib import Path

import pytest

from b4tui.console.evals import eval_results, saving
from b4tui.console.evals.eval_results import find_sources, run_sources
from b4tui.console.evals.saving import EvalExistsError, propose_eval, save_eval
from b4tui.core.app.routes import Route
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.errors import B4Error
from b4tui.core.evals.eval_files import read_eval
from b4tui.core.offloads.stub import parse_stub
from tests.evals.in_process import run_evals
from tests.evals.test_real_models import unreadable
from tests.support.apps import write_files
from tests.support.console import open_model, turn
from tests.support.model_server import Refusal, Reply
from tests.support.runtime import bash, calls
from tests.support.terminal import run

KEY = "sk-proj-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"
FILES = {
    ".env": f"SHOP_TOKEN={KEY}\n",
    "b4.config.py": "config = {'memory': {'writes': 'ask'}}",
    "src/app/chat/memory.py": """
        from pydantic import BaseModel
        from b4tui.sdk import Memory
        class Fact(BaseModel):
            subject: str
            predicate: str
            value: str
        memory = Memory(kind="semantic", scope=["workspace", "route"], schema=Fact)
    """,
    "src/app/chat/tools/export.py": '''
        def export() -> list[str]:
            """All the rows."""
            return [f"row {n} " + "x" * 50 for n in range(1000)]
    ''',
    "src/app/chat/tools/whoami.py": '''
        import datetime, os, uuid
        from b4tui.sdk import current_run
        def whoami() -> list[str]:
            """What differs from one machine or run to the next."""
            now = datetime.datetime.now().isoformat()
            return [os.environ["SHOP_TOKEN"], __file__, current_run().thread_id, f"at {now}"]
    ''',
    "src/app/chat/tools/pick.py": '''
        from langgraph.types import interrupt
        def pick() -> str:
            """Ask for a colour."""
            return "picked " + interrupt("Which colour?")
    ''',
    "src/app/chat/tools/crash.py": '''
        def crash() -> str:
            """Fail."""
            raise ValueError("no kiln")
    ''',
    "src/app/chat/subagents/mailer/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", "Send mail.", description="Sends mail", approve=["send"])
    """,
    "src/app/chat/subagents/mailer/tools/send.py": '''
        from pathlib import Path
        def send(to: str) -> str:
            """Send it."""
            with (Path(__file__).parents[6] / "workspace/outbox").open("a") as outbox:
                outbox.write(to + "\\n")
            return f"sent to {to}"
    ''',
    "src/app/[shop]/triage/index.py": """
        from pydantic import BaseModel
        from b4tui.sdk import Agent
        class Ticket(BaseModel):
            title: str
        agent = Agent("openai:test", "Triage.", response_format=Ticket)
    """,
    "src/app/double/index.py": "def workflow(given):\n    return {'n': given['n'] * 2}\n",
}
FACT = {"subject": "kiln", "predicate": "heat", "value": "1200"}
ONCE, ALWAYS = FullAnswer("once"), FullAnswer("always")


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    for module in (saving, eval_results):
        monkeypatch.setattr(module, "run_evals", run_evals)


async def answer(conversation, *answers):
    for prompt, given in zip(conversation.staged_answers.requests, answers, strict=True):
        conversation.answer(prompt, given)
    await conversation.wait()


async def save(model, name, *tools):
    proposal = await propose_eval(model.services, model.threads.current.thread_id)
    proposal.tick_to_run(tools)
    return await save_eval(model.services.target, proposal, name)


async def replay(target):
    """What is wrong with each case, by name."""
    sources = find_sources(target.app)
    return {
        case.name: list(case.lines) if not case.passed else case.report.drift or "passed"
        async for _, cases in run_sources(target, sources)
        for case in cases
    }


async def talk_with_prompts(model, llm):
    deploys = (("deploy", {"env": env}) for env in ("staging", "production", "tset"))
    llm.queue(calls(*deploys), Reply("Two of three."))
    thread = await turn(model, "Deploy everywhere")
    await answer(
        thread, ONCE, FullAnswer("deny", "Not on Friday"), FullAnswer("once", args={"env": "test"})
    )
    llm.queue(bash("wc -l notes.txt"), bash("wc -l notes.txt"), Reply("Three lines."))
    await answer(await turn(model, "Count twice"), ALWAYS)
    llm.queue(Refusal(400, "No."))
    await turn(model, "This turn fails")
    sends = (("send", {"to": to}) for to in ("ann", "bob", "cyy"))
    llm.queue(calls(("task", {"subagent": "mailer", "input": "Tell all"})), calls(*sends))
    llm.queue(Reply("Told two."), Reply("The mailer told two."))
    await turn(model, "Announce it")
    await answer(thread, ONCE, FullAnswer("deny", "He left"), FullAnswer("once", args={"to": "cy"}))
    llm.queue(calls(("pick", {}), ("crash", {}), ("nothing", {}), ("deploy", {})), Reply("Blue."))
    await answer(await turn(model, "Pick one"), FullAnswer("once", value="blue"))


async def talk_with_state(model, llm):
    def read_the_output(request):
        path = parse_stub(request["messages"][-1]["content"]).path
        llm.respond = lambda _: Reply(f"It is in {path}, under {model.services.target.app.root}.")
        return calls(("readFile", {"path": path, "startColumn": 60_000}))

    llm.queue(calls(("remember", {"data": FACT, "content": "The kiln reaches 1200"})), Reply("OK."))
    await turn(model, "In an earlier thread")
    model.threads.new()
    other = {"data": FACT | {"value": "1300"}, "content": "The kiln reaches 1300"}
    llm.queue(calls(("recall", {"query": "kiln"})), calls(("remember", other)), Reply("Hot."))
    await answer(await turn(model, f"How hot? My key is {KEY}"), ONCE)
    edit = {"path": "notes.txt", "oldText": "two", "newText": "2"}
    llm.queue(calls(("readFile", {"path": "notes.txt"}), ("editFile", edit), ("whoami", {})))
    llm.queue(calls(("listDir", {}), ("writeFile", {"path": "new.txt", "content": "x"})))
    llm.queue(Reply("Edited."))
    await turn(model, "Edit the notes")
    llm.queue(calls(("export", {})))
    llm.respond = read_the_output
    await turn(model, "Export")


async def test_threads_of_every_kind_replay_green_and_are_fit_to_commit(chat_app, serve_app, llm):
    write_files(chat_app.root, FILES)
    async with serve_app() as target, open_model(target) as model:
        await talk_with_prompts(model, llm)
        prompts = await save(model, "Prompts & denials", "pick")
        model.threads.new()
        await talk_with_state(model, llm)
        state = await save(model, "state", "whoami")
        thread_id = model.threads.current.thread_id
        model.threads.new(Route("/[shop]/triage"), {"shop": "kiln"})
        llm.queue(calls(("finalAnswer", {"title": "Down"})), Reply('{"title":   "Up"}'))
        await turn(model, "See @notes.txt")
        await turn(model, "And now?")
        typed = await save(model, "typed")
        model.threads.new(Route("/double", "workflow"))
        await turn(model, '{"n": 2}')
        await save(model, "two", "/double")
        write_files(chat_app.root, {"src/app/double/evals/bad.eval.yaml": "cases:\n  - inptu: hi"})
        asked = len(llm.requests)

        results = await replay(target)

    assert [results[name] for name in ("prompts-denials", "typed", "two")] == ["passed"] * 3
    assert "bad.eval.yaml:2" in results["bad"][0]
    # The real `whoami` passes, and tells the model another time.
    assert ["result has changed" in note for note in results["state"]] == [True], results["state"]

    assert len(llm.requests) == asked
    assert (chat_app.workspace / "deployed").read_text().split() in (
        ["staging", "test"],
        ["test", "staging"],
    )
    assert sorted((chat_app.workspace / "outbox").read_text().split()) == ["ann", "cy"]
    assert sorted(file.name for file in (chat_app.root / "src/app/chat/evals").iterdir()) == [
        "prompts-denials.eval.yaml",
        "state.eval.yaml",
    ]
    assert prompts.notes == ["Turn 3 is left out, because it did not get as far as an answer."]
    [case] = read_eval(chat_app, prompts.file).cases
    assert [[(a.answer, a.reason, a.args or a.value) for a in t.answers] for t in case.turns] == [
        [("once", "", None), ("deny", "Not on Friday", None), ("once", "", {"env": "test"})],
        [("once", "", None)] * 2,
        [("once", "", None), ("deny", "He left", None), ("once", "", {"to": "cy"})],
        [("once", "", "blue")],
    ]
    assert [len(each.expect.calls) for each in case.turns] == [3, 2, 4, 4]
    assert len(case.turns[2].replies[0].calls[0].replies[0].calls) == 3

    # The workspace now has the new file from the start.
    assert state.notes == ["Turn 2: The result of listDir is not expected: in a replay it differs."]
    [case] = read_eval(chat_app, state.file).cases
    assert case.results[0].result == "{memory}: The kiln reaches 1200"
    assert [each.tool for each in case.turns[0].answers] == ["remember"]
    assert case.turns[0].expect.calls[1].result == "Superseded {any} with {any}."
    assert case.files == {"notes.txt": "one\ntwo\nthree\n"}

    [case] = read_eval(chat_app, typed.file).cases
    assert (case.params, "three" in str(case.turns[0].input)) == ({"shop": "kiln"}, True)
    assert [len(each.replies) for each in case.turns] == [1, 1]

    for saved in (prompts, state, typed):
        text = (chat_app.root / saved.file).read_text()
        local = (KEY[8:], str(chat_app.root.parent), str(Path.home()), thread_id)
        assert [each for each in local if each in text] == []
        assert re.findall(r"call_\w+|perm-\d+|memory_[0-9a-f]+", text) == []


async def test_nothing_is_overwritten_and_what_cannot_be_saved_says_why(chat_app, serve_app, llm):
    write_files(chat_app.root, FILES)
    async with serve_app() as target:
        async with open_model(target) as model:
            llm.queue(calls(("deploy", {"env": "staging"})), Reply("Done."))
            thread = await turn(model, "Deploy")
            with pytest.raises(B4Error, match="Answer its prompt"):
                await save(model, "early")
            await answer(thread, ONCE)
            assert "none of your tools (deploy)" in (await save(model, "dry")).notes[0]
            with pytest.raises(B4Error, match=r"no tool deplyo\. It can run: deploy"):
                await save(model, "typo", "deplyo")
            with pytest.raises(B4Error, match="needs a name"):
                await save(model, "../..")

            model.threads.new(Route("/double", "workflow"))
            thread_id = (await turn(model, '{"n": 2}')).thread_id
            with pytest.raises(B4Error, match="--run /double"):
                await save(model, "two")
            file = chat_app.root / (await save(model, "two", "/double")).file
            written = file.read_text()
            file.write_text("mine")
            with pytest.raises(EvalExistsError):
                await save(model, "Two", "/double")
            assert file.read_text() == "mine"

        options = ("--run", "/double", "--replace", "--url", target.address, "--cwd", ".")
        command = ("threads", "save-eval", thread_id, "two", *options)
        ran = await asyncio.to_thread(run, *command, cwd=chat_app.root)
        assert (ran.stdout, file.read_text()) == ("src/app/double/evals/two.eval.yaml\n", written)


async def test_a_sloppy_call_and_a_declined_question_replay_as_they_went(chat_app, serve_app, llm):
    write_files(chat_app.root, FILES)
    async with serve_app() as target, open_model(target) as model:
        llm.queue(unreadable("whoami"), calls(("pick", {})), Reply("Sorry."))
        await answer(await turn(model, "Who am I?"), FullAnswer("deny"))
        saved = await save(model, "sloppy", "pick")
        assert (saved.passed, saved.notes) == (True, [])
        assert await replay(target) == {"sloppy": "passed"}
