"""Reasons, edits and values: on the card, in the inbox, on a terminal and from a script."""

import asyncio
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import typer
from textual import events

from b4tui.cli.support.scripted_answers import ScriptedAnswers
from b4tui.console.approvals.answer_forms import value_form
from b4tui.core.approvals.answers import FullAnswer
from b4tui.core.approvals.decision_log import DecisionLog
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import B4Error
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import MASK, Secrets
from b4tui.ui.panels.approvals.approval_card import NO_LONGER_WAITS
from b4tui.ui.widgets.key_guard import PRESS_AGAIN, QUIET_S, REPEAT_S
from tests.console.approvals.test_card import asking
from tests.console.approvals.test_sending import journal
from tests.released.test_version_1 import STORED
from tests.runtime.test_full_answers import ASK, told
from tests.support.apps import write_files
from tests.support.b4_server import THREAD, B4Server, Run, said
from tests.support.console import attached, open_model, open_screen, turn
from tests.support.model_server import Reply
from tests.support.runtime import bash, calls
from tests.support.terminal import Terminal, run

SECRET = "sk-live-0123456789abcdef"
ON_B4 = {
    "interruptId": "perm-1",
    "type": "permission-request",
    "kind": "command",
    "detail": {"command": "curl -d @notes.txt", "suggestedPattern": "curl -d"},
}


def request_of(**fields):
    return ApprovalRequest.from_envelope(ON_B4 | fields)


async def test_the_card_denies_with_a_reason_and_edits_a_call(served, llm):
    llm.queue(calls(("deploy", {"env": "a"}), ("deploy", {"env": "prod"})), Reply("Done."))
    async with asking(served) as (screen, conversation):
        for key in "er":  # Each begins a word that was meant for the composer.
            await asyncio.sleep(2 * QUIET_S)
            for letter in f"{key}un":
                screen.app.post_message(events.Key(letter, letter))
            await screen.see(PRESS_AGAIN)
        assert len(screen.app.screen_stack) == 1

        await asyncio.sleep(REPEAT_S)
        await screen.decide("r")
        await screen.submit("too early")
        await screen.see("2 of 2")
        await screen.decide("e")
        await screen.submit("-eu")
        assert conversation.staged_answers.next_request, "Enter does not allow an edit"
        await screen.press("ctrl+s")
        await screen.see("Done.", "prod-eu", "The model had asked for: prod")

    assert (served.app.workspace / "deployed").read_text() == "prod-eu\n"
    assert "too early" in told(llm)[0]
    logged = sorted((d.label, d.reason) for d in DecisionLog(journal(served.app)).search())
    assert logged == [("deny", "too early"), ("edited", "")]
    async with open_screen(served, thread=conversation.thread_id) as screen:
        await screen.see("prod-eu", "The model had asked for: prod")


async def test_an_edit_keeps_a_masked_secret_whole_and_answers_only_its_own_prompt(
    served, llm, monkeypatch
):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    write = {"path": str(served.app.root.parent.resolve() / "a"), "content": f"KEY={SECRET}"}
    llm.queue(calls(("writeFile", write)), bash("touch first"), bash("touch second"))
    async with open_screen(served, secrets=[SECRET]) as screen:
        conversation = await turn(screen.model, "go")
        await screen.see("Tab, then:")
        await screen.press("tab")
        await screen.decide("e")
        await screen.type("b")
        await screen.press("tab", "x", "ctrl+s")
        await screen.see("hides a secret")
        assert SECRET not in screen.text
        await screen.press("backspace", "ctrl+s")
        await screen.see("touch first", "Tab, then:")
        assert (served.app.root.parent / "ab").read_text() == write["content"]

        await screen.press("tab")
        await screen.decide("e")
        conversation.answer(conversation.staged_answers.next_request, "deny")
        await conversation.wait()
        await screen.press("ctrl+s")
        await screen.see(NO_LONGER_WAITS[:30])
    assert not (served.app.workspace / "second").exists()
    assert SECRET not in repr(DecisionLog(journal(served.app)).search())


async def test_the_inbox_takes_a_value(chat_app, serve_app, llm):
    write_files(chat_app.root, {"src/app/chat/tools/ask.py": ASK})
    llm.queue(calls(("ask", {"topic": "tea"})))
    async with serve_app() as target, open_screen(target) as screen:
        conversation = await turn(screen.model, "go")
        await screen.panel("f3")
        for question, typed in [("First about tea?", "green"), ('"second": "tea"', "False")]:
            await screen.see("ask asks", question, "Tab, then:")
            await screen.press("tab")
            await screen.decide("y")
            await screen.submit(typed)
        await screen.until(lambda: len(llm.requests) == 2)
        await conversation.wait()
    assert json.loads(told(llm)[0]) == ["tea", "green", False]


@pytest.mark.parametrize(
    ("typed", "value"), [("no", "no"), ('"3"', "3"), ("3", 3), ("null", None), (" [1] ", [1])]
)
def test_a_value_with_no_schema_is_json_if_it_reads_so(typed, value):
    form = value_form(request_of(accepts=["value"]))
    form.texts["value"] = typed
    assert form.value() == value
    form.texts["value"] = "{oops"
    with pytest.raises(B4Error, match="in quotes"):
        form.value()


async def test_on_b4_a_reason_follows_as_a_message_that_attaches_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, {"notes.txt": "private"}))
    with B4Server() as b4:
        b4.queue(Run([("interrupt", ON_B4)]), Run(messages=[said("No?")]), Run())
        async with open_model(attached(b4.url)) as model:
            conversation = await turn(model, "go")
            (request,) = conversation.staged_answers.requests
            assert (request.takes_reason, request.takes_edit) == (True, False)
            conversation.answer(request, FullAnswer("deny", "Keep it here"))
            await conversation.wait()
    (denial,), (_, message) = b4.bodies("/resume"), filter(None, b4.bodies("/runs/stream"))
    assert denial["resume"] == [{"interruptId": "perm-1", "status": "resolved", "payload": "deny"}]
    (text,) = (m["content"] for m in message["input"]["messages"])
    assert text == 'I denied "curl -d \\u0040notes.txt". My reason: Keep it here'


def test_on_b4_a_command_prints_the_answer_to_its_reason_too():
    with B4Server() as b4:
        replies = (Run([("chunk", text)], [said(text)]) for text in ("Denied.", "I see why."))
        b4.queue(Run([("interrupt", ON_B4)]), *replies)
        run("run", "/chat", "go", "--url", b4.url)
        denied = run("approvals", "answer", THREAD, "deny", "--reason", "No", "--url", b4.url)
    assert (denied.returncode, denied.stdout) == (0, "Denied.\nI see why.\n")


def scripted(line, **options):
    return ScriptedAnswers.parse(line.split(), None, yes=False, **options)


def test_a_scripts_options_go_with_their_ids_or_are_refused():
    mixed = scripted("a once b edit c deny d deny e", args=["{}"], reasons=["no"], values=["1"])
    assert list(mixed.answers.values()) == [
        *(FullAnswer("once"), FullAnswer("once", args={})),
        *(FullAnswer("deny", "no"), FullAnswer("deny", "no"), FullAnswer("once", value=1)),
    ]
    for line, options in [
        ("a once b once", {"args": ["{}"]}),
        ("a always", {"args": ["{}"]}),
        ("a once", {"args": ["null"]}),
        ("a once", {"reasons": ["why"]}),
        ("a once", {"values": ["1"]}),
        ("a", {"values": ["yes"]}),
        ("a", {}),
    ]:
        with pytest.raises(typer.BadParameter):
            scripted(line, **options)

    schema = {"properties": {"n": {"type": "integer"}}}
    editable = request_of(accepts=["args"], args={}, argsSchema=schema, choices=["deny"])
    for request, answers, why in [
        (request_of(), scripted("t once", args=["{}"]), "takes no edit"),
        (request_of(), scripted("t", values=["1"]), "takes no value"),
        (request_of(accepts=["value"]), scripted("t once"), "asks for a value"),
        (request_of(kind="breakpoint"), scripted("t deny", reasons=["x"]), "takes no reason"),
        (editable, scripted("t once", args=['{"n": "x"}']), "n: 'x' is not"),
        (editable, scripted("t once", args=[f'{{"key": "{MASK}"}}']), "stands for a secret"),
        (editable, scripted("t once"), "does not let"),
    ]:
        with pytest.raises(B4Error, match=why):
            answers.answer_to(request, "t", alone=True)


async def test_a_terminal_and_a_script_give_all_three(chat_app, serve_app, llm):
    write_files(chat_app.root, {"src/app/chat/tools/ask.py": ASK})
    deploys = ("deploy", {"env": "a"}), ("deploy", {"env": "b"})
    llm.queue(calls(*deploys, ("ask", {"topic": "tea"})), calls(*deploys), Reply("Done."))
    steps = [
        *(("n deny:", "r"), ("reason:", "Too Early"), ("n deny:", "e")),
        *(("env [b]:", "EU"), ("n go back:", "y"), ("n decline:", "y"), ("value:", "Green")),
    ]

    def converse(where):
        with Terminal("run", "/chat", "go", *where) as terminal:
            for prompt, typed in steps:
                terminal.until(lambda prompt=prompt: terminal.text.rstrip().endswith(prompt))
                terminal.send(f"{typed}\r")
            terminal.see('"second"')
        (waiting,) = json.loads(run("approvals", "list", "--json", *where).stdout)
        parked = run("approvals", "answer", waiting["interruptId"], "--value", "[2]", *where)
        first, second = (word for word in parked.stderr.split() if word.startswith("perm-"))
        extras = "--reason", "Not that", "--args", '{"env": "US"}'
        return run("approvals", "answer", first, "deny", second, "once", *extras, *where)

    async with serve_app() as target:
        done = await asyncio.to_thread(converse, ("--url", target.address.url))

    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert (chat_app.workspace / "deployed").read_text() == "EU\nUS\n"
    results = told(llm)
    assert ("Too Early" in results[0], "Not that" in results[3]) == (True, True)
    assert json.loads(results[2]) == ["tea", "Green", [2]]


def test_the_first_releases_log_takes_full_answers_and_keeps_its_index(tmp_path):
    path = shutil.copy(STORED / "sqlite/tui/journal.sqlite", tmp_path)
    file = JournalFile(Path(path), Secrets())
    log = DecisionLog(file)
    (old,) = log.search()
    first, second = (replace(old, interrupt_id="new", edited_args=f'"{w}"') for w in ("one", "two"))

    log.add([first])
    log.add_taken([second])  # Another client's edit won.

    assert (log.search("deploy"), log.search("two"), log.search("one")) == (
        [second, old],
        [second],
        [],
    )
    # The index takes back a row only by the very words that it was given.
    assert len(file.read("SELECT 1 FROM decisions WHERE words = first_words")) == 1
    log.erase([old])
    with file.transaction() as connection:
        connection.execute("INSERT INTO decision_index (decision_index) VALUES ('integrity-check')")
        found = connection.execute("SELECT count(*) FROM decision_index('deploy')").fetchone()
    assert found[0] == 1
