"""The console on a thread with a real bubblewrap sandbox."""

import asyncio
import socket
from contextlib import contextmanager
from dataclasses import replace

import pytest

from b4tui.client.client import AgentClient
from b4tui.client.errors import UnsupportedError
from b4tui.console.approvals.request_wording import word_requests
from b4tui.console.sandbox import shell_access
from b4tui.console.sandbox.file_sources import NOT_SHOWN, open_files, read_known
from b4tui.console.session.target import Target
from b4tui.core.approvals.requests import ApprovalRequest
from b4tui.core.errors import B4Error
from tests.support.console import answer, attached, open_model, open_screen, turn
from tests.support.runtime import bash, calls
from tests.support.sandboxed_app import SEEDED, needs_bubblewrap, sandboxed, stdout

pytestmark = needs_bubblewrap

EDITS_ASK = {
    "src/app/chat/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", "Be brief.", approve=["editFile", "writeFile"])
    """
}
AUTH = {
    "src/auth.py": """
        from b4tui.sdk import Principal
        def authenticate(request): return Principal("ann")
    """
}


@pytest.fixture
def like_b4(monkeypatch):
    """The runtime then has only B4's endpoints for a sandbox."""

    async def missing(*_):
        raise UnsupportedError("Not found", 404, None)

    monkeypatch.setattr(AgentClient, "sandbox", missing)


async def test_cards_name_the_sandbox_and_diff_its_files(serve, llm):
    runtime = await serve(sandboxed(SEEDED, mode="interactive") | EDITS_ASK)
    async with open_model(attached(runtime.http.base_url)) as console:
        edit = {"path": "notes.txt", "oldText": "inside", "newText": "edited"}
        write = {"path": "/workspace/new.txt", "content": "x"}
        on_host = runtime.app.workspace / "notes.txt"
        llm.queue(bash(f"echo inside > notes.txt; ln -s {on_host} host"))
        llm.queue(calls(("editFile", edit), ("writeFile", write)))
        conversation = await turn(console, "go")
        (text,) = conversation.texts.values()
        assert (text.title, text.warning) == ("runBash wants to run in the sandbox", "")
        assert text.proposals[0].admits.endswith("It runs in its thread's sandbox.")
        await answer(conversation, "once")
        edited, created = conversation.texts.values()
        assert "-inside\n+edited" in edited.body
        assert (created.language, created.body.endswith("\n+x")) == ("diff", True)
        out_of_reach = ["host", str(on_host), "../etc/passwd"]
        assert await read_known(console.services, conversation.thread_id, out_of_reach) == {}

        of_b4 = ApprovalRequest("1", "command", {"command": "ls"})
        no_calls = conversation.transcript.calls
        (text,) = word_requests(console.services, [of_b4], no_calls, {}).values()
        assert (text.title, text.notes) == ("runBash wants to run in the sandbox", ())


async def test_a_write_to_agents_md_is_not_said_to_reach_other_threads(serve, llm):
    runtime = await serve(sandboxed())
    llm.queue(calls(("writeFile", {"path": "AGENTS.md", "content": "x"})))
    async with open_model(attached(runtime.http.base_url)) as console:
        live = await turn(console, "go")
    async with open_screen(attached(runtime.http.base_url), thread=live.thread_id) as screen:
        await screen.see("Rewrote the AGENTS.md of this thread's sandbox.")
    assert live.transcript.blocks[1].remark.endswith("this thread's sandbox.")


async def test_files_shows_changes_opens_outputs_and_copies_out(serve, llm, tmp_path):
    runtime = await serve(sandboxed(SEEDED))
    (secret := tmp_path / "secret").write_text("of the host")
    command = f"sed -i s/two/TWO/ notes.txt; echo k > .env; ln -s {secret} out"
    await stdout(runtime, llm, command)
    llm.queue(bash("seq 1 20000"))
    await runtime.send()
    workspace = runtime.app.workspace
    target = attached(runtime.http.base_url, runtime.app)
    async with open_screen(target, thread="t", size=(80, 24)) as screen:
        await screen.see("Sandbox · no network · 2 min a command · 512 processes")
        await screen.see("Offloaded")
        await screen.press("pageup")
        await screen.see("in the sandbox")
        await screen.press("ctrl+s")
        await screen.see("KiB · JSON")
        await screen.press("q")
        await screen.panel("f7")
        await screen.see("2 added · 1 changed · 1 output", "+k")
        await screen.press("down")
        await screen.see("-two", "+TWO")
        await screen.press("down")
        await screen.see("A link to")
        await screen.press("a", "c")
        await screen.see("~/app-files")  # New files in the seed's folder would stop the app.
        screen.app.focused.value = str(workspace)
        await screen.press("enter")
        await screen.see("This adds files to the folder that seeds")
        await screen.see("Write 1 file", "notes.txt: replaces", "out: left out. It is a link.")
        assert "TWO" not in (workspace / "notes.txt").read_text()
        await screen.decide("y")
        await screen.see("Write 1 protected path")
        await screen.decide("n")
        await screen.see_no("protected path")
        assert "TWO" in (workspace / "notes.txt").read_text()
        assert [path.name for path in workspace.iterdir()] == ["notes.txt"]

        await stdout(runtime, llm, "rm notes.txt")
        await screen.see("1 removed")
        await screen.press("alt+w")
        await screen.see("A shell opens only when")
        await screen.pilot.resize_terminal(120, 40)
        await screen.see("bypass · sandboxed")


async def test_b4s_inspection_stands_in_where_it_is_on(serve, llm, like_b4):
    runtime = await serve(sandboxed(f"{SEEDED}, 'workspaceRead': 'http'") | AUTH)
    await stdout(runtime, llm, r"echo new > a.txt; mkdir .git; printf '\0' > .git/index")
    async with open_screen(attached(runtime.http.base_url), thread="t") as screen:
        paths = ["/workspace/a.txt", "absent", "/etc/passwd", "../x", ".git/index"]
        known = await read_known(screen.model.services, "t", paths)
        assert known == {"/workspace/a.txt": b"new\n", "absent": b""}
        await screen.panel("f7")
        await screen.press("right")
        await screen.see("B4 does not say what a sandbox started with", "present  a.txt", "+new")
        await stdout(runtime, llm, "chmod +x a.txt")
        await screen.press("r")
        await screen.see("B4 shows no file of a sandbox while one is executable")


async def test_a_server_that_shows_no_files_says_what_would(serve, llm, like_b4):
    runtime = await serve(sandboxed(SEEDED))
    await stdout(runtime, llm, "true")
    async with open_model(attached(runtime.http.base_url)) as console:
        with pytest.raises(B4Error) as refusal:
            await open_files(console.services, "t")
        assert str(refusal.value) == NOT_SHOWN
        assert await read_known(console.services, "t", ["notes.txt"]) == {}


@contextmanager
def unheard_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def test_only_the_users_own_runtime_is_asked_for_a_shell(serve, llm, monkeypatch):
    runtime = await serve(sandboxed(SEEDED))
    await stdout(runtime, llm, "echo marked > mark")
    async with open_model(attached(runtime.http.base_url, runtime.app)) as console:
        services, connection = console.services, console.connection
        await connection.client()
        with pytest.raises(B4Error, match="must not choose"):
            await shell_access.shell_command(services, "t")

        services.target = Target(runtime.app)
        command = await shell_access.shell_command(services, "t")
        pipe = asyncio.subprocess.PIPE
        shell = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        assert b"marked" in (await shell.communicate(b"cat mark; exit\n"))[0]

        ready, connection.status = connection.status, replace(connection.status, phase="reloading")
        with pytest.raises(B4Error, match="not ready"):
            await shell_access.shell_command(services, "t")

        with unheard_port() as port:
            connection.status = replace(ready, url=f"http://127.0.0.1:{port}")
            with pytest.raises(B4Error, match="No process of yours"):
                await shell_access.shell_command(services, "t")
