"""Damaged files, odd places and hostile text."""

import asyncio
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from b4tui.console.session.target import Target
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry
from b4tui.core.threads.thread_store import SqliteThreadStore
from b4tui.ui.panels.base_panel import PANELS
from tests.support.apps import write_app, write_files
from tests.support.console import answer, open_screen, turn
from tests.support.memory import fact
from tests.support.model_server import Reply
from tests.support.runtime import CHAT, bash, calls
from tests.support.terminal import PROGRAM, run

HOSTILE = "[/b][@click=app.quit]x\x1b]0;title\x07\x1b[2J\x9b\u202e"
DATABASES = {
    "threads.sqlite": "threads list",
    "memory.sqlite": "memory list",
    "interrupt-grants.sqlite": "approvals grants",
    "tui/journal.sqlite": "approvals log",
}


def is_safe(text):
    return not set(text) & set("\x1b\x07\x9b\u202e")


async def visit_every_view(screen):
    for entry in PANELS[1:]:
        await screen.panel(entry.function_key)
        for key in "234" if entry.title == "Memory" else ["right"] * 4:
            await screen.pilot.pause(0.1)
            yield screen.text
            await screen.press(key)


def damage(app, kind):
    app.make_state_dirs()
    for name in DATABASES:
        if kind == "corrupt":
            (app.state_dir / name).write_bytes(b"not a database" * 100)
            continue
        with closing(sqlite3.connect(app.state_dir / name)) as database:
            database.executescript("CREATE TABLE schema_version AS SELECT 99 AS version")
    return {name: (app.state_dir / name).read_bytes() for name in DATABASES}


@pytest.mark.parametrize(
    ("kind", "advice"), [("corrupt", "from a backup"), ("newer", "Upgrade b4tui")]
)
async def test_a_damaged_or_newer_database_is_named_and_left_alone(chat_app, kind, advice):
    before = damage(chat_app, kind)
    for name, command in DATABASES.items():
        done = run(*command.split(), cwd=chat_app.root)
        assert (done.returncode, name in done.stderr, advice in done.stderr) == (1, True, True)
    async with open_screen(Target(chat_app)) as screen:
        await screen.see("✗ failed", "threads.sqlite")
        assert any(["memory.sqlite" in text async for text in visit_every_view(screen)])
    assert {name: (chat_app.state_dir / name).read_bytes() for name in DATABASES} == before


async def test_an_app_in_an_odd_place_works_and_its_removal_is_survived(tmp_path, llm):
    app = write_app(tmp_path / "mön app [1] #?%20", CHAT)
    llm.queue(bash("touch a"))
    async with open_screen(Target(app)) as screen:
        await answer(await turn(screen.model, "go"), "always")
        assert (app.workspace / "a").exists()
        shutil.rmtree(app.root, ignore_errors=True)
        await screen.until(lambda: screen.model.connection.status.phase in ("failed", "crashed"))
        assert [text async for text in visit_every_view(screen)]
        assert (await turn(screen.model, "kept")).draft == "kept"


async def test_hostile_text_stays_text_on_every_surface(chat_app, serve_app, llm):
    agent = f"Agent('openai:test', {HOSTILE!r}, description={HOSTILE!r}, suggestions=[{HOSTILE!r}])"
    files = {
        "src/app/chat/index.py": f"from b4tui.sdk import Agent\nagent = {agent}",
        "b4.config.py": f"config = {{'toolOutput': {{'noOffloadTools': [{HOSTILE!r}]}}}}",
        "workspace/AGENTS.md": HOSTILE,
        f"workspace/tool-outputs/{HOSTILE.replace('/', '')}.txt": HOSTILE,
    }
    write_files(chat_app.root, files)
    RuleFile(chat_app).change([Entry("allow", HOSTILE, HOSTILE)])
    SqliteMemoryStore(chat_app).put(fact(HOSTILE, HOSTILE, namespace=HOSTILE, tags=(HOSTILE,)))
    SqliteThreadStore(chat_app).create_thread(HOSTILE, {"route": HOSTILE})
    llm.queue(
        calls((HOSTILE, {HOSTILE: HOSTILE})), Reply(HOSTILE), bash(HOSTILE), Reply(), bash(HOSTILE)
    )
    async with serve_app() as target, open_screen(target) as screen:
        await turn(screen.model, HOSTILE)
        await answer(await turn(screen.model, HOSTILE), "deny")
        thread = (await turn(screen.model, HOSTILE)).thread_id
        screen.model.connection.note(HOSTILE)
        shown = [screen.text, *[text async for text in visit_every_view(screen)]]
        await screen.panel("f2")
        for keys in (
            ["alt+i", "right", "right", "right"],
            ["alt+i", "enter", "right", "right", "escape"],
            ["ctrl+y"],
            ["alt+c"],
            ["ctrl+o"],
            ["ctrl+p"],
        ):
            for key in (*keys, "escape"):
                await screen.press(key)
                await screen.pilot.pause(0.1)
                shown.append(screen.text)
        assert [line for text in shown for line in text.split("\n") if not is_safe(line)] == []
        assert sum("[@click" in text for text in shown) > 20

        remote = f"--url {target.address} --cwd ."
        for line in (
            *("threads list", "permissions list", "memory list", "memory export", "approvals log"),
            *("outputs list", "context /chat", "config", "routes"),
            *(f"threads show {thread} {remote}", f"approvals list {remote}"),
        ):
            printed = (await asyncio.to_thread(run, *line.split(), cwd=chat_app.root)).stdout
            assert ("[@click" in printed, is_safe(printed)) == (True, True), line


def test_a_closed_pipe_leaves_no_traceback(chat_app):
    with subprocess.Popen(
        [*PROGRAM, "config"], cwd=chat_app.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


async def test_always_holds_though_the_journal_is_out_of_order(served, llm):
    llm.queue(bash("touch a"))
    (served.app.console_dir / "journal.sqlite").write_bytes(b"not a database" * 100)
    async with open_screen(served) as screen:
        await answer(await turn(screen.model, "go"), "always")
    assert (served.app.workspace / "a").exists()
    assert RuleFile(served.app).read().allow == {"exactBash": ["touch a"]}


async def test_a_prompt_stays_when_the_runtime_cannot_store_its_answer(served, llm):
    llm.queue(bash("touch a"))
    async with open_screen(served) as screen:
        conversation = await turn(screen.model, "go")
        with closing(sqlite3.connect(served.app.state_dir / "threads.sqlite")) as database:
            database.execute(
                "CREATE TRIGGER full BEFORE UPDATE ON threads BEGIN SELECT RAISE(FAIL, 'full'); END"
            )
            await answer(conversation, "once")
            await screen.see("did not take effect", "Tab, then:")
            database.execute("DROP TRIGGER full")
        await answer(conversation, "once")
    assert (served.app.workspace / "a").exists()
