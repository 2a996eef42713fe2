"""The console on a real B4. B4TUI_NODE_APP names an app whose packages are installed."""

import json
import os
import shutil
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from b4tui.console.memory.query import Query
from b4tui.core.app.folder import App
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from tests.support import garden_app, recordings
from tests.support.apps import write_files
from tests.support.memory import service_of, sql
from tests.support.model_server import ModelServer
from tests.support.supervisor import processes_in, save
from tests.support.terminal import Terminal, run

INSTALLED = os.environ.get("B4TUI_NODE_APP")

pytestmark = [
    pytest.mark.skipif(not INSTALLED, reason="B4TUI_NODE_APP names no app"),
    pytest.mark.timeout(300),
]


@pytest.fixture
def model():
    with ModelServer(garden_app.respond) as server:
        yield server


@pytest.fixture
def app(tmp_path, model, monkeypatch):
    """An app of our own, which borrows only the packages."""
    monkeypatch.setenv("B4_TELEMETRY_DISABLED", "1")
    root = write_files(
        tmp_path / "app", garden_app.FILES | {".env": garden_app.env_file(model.url)}
    )
    (root / "node_modules").symlink_to(Path(INSTALLED, "node_modules").resolve())
    return App(root, "node")


def ask(console, message, *keys):
    """In a new thread. Returns what the model was given as the call's result."""
    console.send("\x0e")
    console.see("new thread", "● ready")
    console.submit(message)
    if keys:
        console.answer(*keys)
    console.see(f"Result of {message}")
    console.until(lambda: "● running" not in console.text)
    return console.text.partition(f"Result of {message}")[2]


@pytest.mark.parametrize(
    ("message", "success"),
    [
        ("run echo hi there {}", "exitCode"),
        ("read ../notes/frost.txt", "Frost"),
        ("order kale {}", "Ordered"),
        ("ask fern {}", "You said"),
        ("remember soil {}", "Superseded"),
    ],
)
def test_each_kind_of_prompt_takes_each_answer(app, message, success):
    with Terminal(cwd=app.root) as console:
        ask(console, "remember soil 0")
        assert success not in ask(console, message.format(1), "n")
        assert success in ask(console, message.format(2), "y")
        # A command's first rule is for its exact words, and the right arrow drops the last.
        widen = ["\x1b[C"] if message.startswith("run") else []
        assert success in ask(console, message.format(3), "a", *widen, "enter")
        assert success in ask(console, message.format(4))
    assert len(list(RuleFile(app).read().entries("saved"))) == 1
    assert not (app.root / ".gitignore").exists()


def test_a_reason_follows_its_denial_and_an_edit_is_refused(app):
    parked = run("run", "/garden", "order kale 1", cwd=app.root).stderr
    prompt = next(word for word in parked.split() if word.startswith("perm-"))
    answer = partial(run, "approvals", "answer", prompt, cwd=app.root)

    assert "takes no edit" in answer("once", "--args", "{}").stderr
    denied = answer("deny", "--reason", "Too cold")
    assert "Ordered" not in denied.stdout
    assert "My reason: Too cold" in denied.stdout


def test_edits_faults_and_kills_lose_nothing(app):
    with Terminal(cwd=app.root) as console:
        assert "spring" in ask(console, "season now")
        save(app, "b4.config.ts", garden_app.CONFIG.replace('"ls"', '"ls", "pwd"'))
        console.see("reloading")
        assert "exitCode" in ask(console, "run pwd")
        save(app, "b4.config.ts", "export default { a: 1 oops }")
        console.see("failed", "b4.config.ts:1")
        save(app, "b4.config.ts", garden_app.CONFIG)
        console.see("● ready")
        save(app, ".env", (app.root / ".env").read_text().replace("spring", "winter"))
        console.see("reloading")
        assert "winter" in ask(console, "season again")

        [child] = [p for p in processes_in(app.root) if "__dev-child" in p.cmdline()]
        child.kill()
        console.see("crashed")
        console.see("● ready")
        console.submit("order leeks")
        console.see("Tab, then:")
        console.process.send_signal(signal.SIGKILL)
        console.until(lambda: not processes_in(app.root))

    [waiting] = json.loads(run("approvals", "list", "--json", cwd=app.root).stdout)
    with Terminal("--thread", waiting["threadId"], cwd=app.root) as console:
        console.see("It is winter")
        console.answer("y")
        console.see("Result of order leeks")
    assert processes_in(app.root) == []


def test_three_threads_are_cleared_from_the_inbox_as_answered(app):
    with Terminal(cwd=app.root) as console:
        for number, message in (
            (1, "run touch a"),
            (3, "both touch b, touch c"),
            (4, "run touch d"),
        ):
            console.send("\x0e")
            console.see("new thread", "● ready")
            console.submit(message)
            console.see(f"{number} waiting")
        console.send("\x1b2")
        console.see("[Waiting 4]")
        console.answer()
        keys = {"┃ touch a": "y", "┃ touch b": "n", "┃ touch c": "y", "┃ touch d": "n"}
        while keys:  # A card that has been answered can stay on screen for a frame.
            console.until(lambda: any(card in console.text for card in keys))
            console.decide(keys.pop(next(card for card in keys if card in console.text)))
        console.see("Nothing is waiting")
        console.until(lambda: (app.workspace / "c").exists())
    assert {path.name for path in app.workspace.iterdir()} == {"AGENTS.md", "a", "c"}


def test_a_denial_is_not_sent_while_a_new_rule_would_overrule_it(app):
    with Terminal(cwd=app.root) as console:
        console.see("● ready")
        console.submit("run touch a")
        console.see("Tab, then:")
        RuleFile(app).change([Entry("allow", "bash", "touch")])
        console.answer("n")
        console.see("remove the rule and deny")
        console.answer("n")
        console.see("Result of run touch a")
    assert not (app.workspace / "a").exists()
    assert list(RuleFile(app).read().entries("saved")) == []


@recordings.needs_recordings
def test_b4_recalls_what_was_edited_in_a_store_of_its_own_making(app):
    app.make_state_dirs()
    shutil.copyfile(recordings.ROOT / "state/memory.sqlite", app.state_dir / "memory.sqlite")
    memory_service, versions = service_of(app), sql(app, "SELECT * FROM schema_version")
    old = memory_service.read(lambda catalog: catalog.records(Query.parse("status:active")))[0]
    memory_service.edit(old, replace(old, content="Zucchini sulks in shade"))
    assert "Zucchini sulks" in run("run", "/garden", "recall zucchini", cwd=app.root).stdout
    assert sql(app, "SELECT * FROM schema_version") == versions


def test_an_approved_subagents_text_stays_under_its_call(app):
    with Terminal(cwd=app.root) as console:
        ask(console, "ask fern", "y")
        assert "fernResult" not in console.text
        console.see("│   You said fern")


def test_an_offloaded_output_opens_from_its_card(app):
    with Terminal(cwd=app.root) as console:
        ask(console, "sensors north")
        console.see("Offloaded:", "│ north reading 1 ")
        console.send("\x13")
        console.see("sensorLog-", "north reading 30")


def test_b4_recalls_what_was_approved_here_and_its_commands_agree(app):
    save(app, "b4.config.ts", "export default {}")
    for words in ("soil sandy", "light low"):
        run("run", "/garden", f"remember {words}", cwd=app.root, check=True)
    light, soil = json.loads(run("memory", "--cwd", app.root, "list", "--json").stdout)
    run("memory", "approve", soil["id"], cwd=app.root, check=True)
    recalled = run("run", "/garden", "recall soil light", cwd=app.root).stdout
    assert (soil["id"] in recalled, light["id"] in recalled) == (True, False)

    report = json.loads(run("verify", "--json", cwd=app.root, check=True).stdout)
    assert "typegen" in [check["name"] for check in report["checks"]]
    tally = run("run", "src/app/tally/index.ts", cwd=app.root, stdin='{"counts": [1, 2]}')
    assert json.loads(tally.stdout)["output"] == {"total": 3}
