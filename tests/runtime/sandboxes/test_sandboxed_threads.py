import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from b4tui.core.offloads.stub import parse_stub
from b4tui.sdk.sandbox import SandboxUnavailableError, bubblewrap
from tests.support.model_server import Reply
from tests.support.runtime import bash, calls, fault, say
from tests.support.sandboxed_app import (
    SEEDED,
    needs_bubblewrap,
    run_command,
    sandboxed,
    stdout,
    stored_names,
    tool_results,
)
from tests.support.sandboxes import require_network
from tests.support.waiting import eventually

pytestmark = needs_bubblewrap

TOOLS = {
    "src/app/chat/tools/dump.py": "def dump(row: str): return {'result': row * 50_000}",
    "src/app/chat/tools/jot.py": """
        from b4tui.sdk import current_run
        def jot(): current_run().fs.write_file('jotted', current_run().fs.read_file('notes.txt'))
    """,
    "src/app/chat/subagents/aide/index.py": """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", "Help.", workspace_tools=["writeFile"])
    """,
    "src/app/flow/index.py": """
        from b4tui.sdk import current_run
        def workflow(input): return current_run().fs.list_dir()
    """,
}
RESOLVER = """
def choose(thread_id, metadata, staged):
    with (Path(__file__).parent / 'chosen').open('a') as log: log.write(thread_id + ' ')
    if metadata.get('raises'): raise ValueError('no such tenant')
    files = [{'path': 'id', 'text': thread_id}]
    source = {'directory': 'workspace', 'include': ['notes.txt'], 'files': files}
    return {'workspace': {'source': source}, **metadata.get('choice', {})}
"""


async def error_of(runtime, thread="t"):
    (done,) = (await runtime.send(thread=thread)).of("done")
    return json.dumps(done)


async def new_thread(runtime, **metadata):
    return (await runtime.http.post("/threads", json={"metadata": metadata})).json()["thread_id"]


def system_prompt(llm):
    return json.dumps([m for m in llm.requests[-1]["messages"] if m["role"] == "system"])


async def test_every_way_to_files_leads_to_the_threads_own_sandbox(serve, llm):
    runtime = await serve(TOOLS | sandboxed(SEEDED))

    edit = ("editFile", {"path": "notes.txt", "oldText": "two", "newText": "2"})
    await tool_results(runtime, llm, edit, ("writeFile", {"path": "a/b", "content": "x"}))
    _, dumped = await tool_results(runtime, llm, ("jot", {}), ("dump", {"row": "ab"}))
    llm.queue(
        calls(("task", {"subagent": "aide", "input": "go"})),
        calls(("writeFile", {"path": "by-aide", "content": "y"})),
        Reply("Done."),
    )
    await runtime.send()

    saved = parse_stub(dumped).path
    assert await stdout(runtime, llm, f"pwd; cat jotted a/b by-aide; grep -c abab {saved}") == (
        "/workspace\none\n2\nthree\nxy1\n"
    )
    assert "abab" in (await tool_results(runtime, llm, ("readFile", {"path": saved})))[0]
    listed = await runtime.http.post("/threads/t/runs/wait", json=say("", "/flow#workflow"))
    assert listed.json() == ["a", "by-aide", "jotted", "notes.txt", "tool-outputs"]
    assert await stdout(runtime, llm, "ls -A; cat *", "other") == "notes.txt\none\ntwo\nthree\n"
    assert [path.name for path in runtime.app.workspace.iterdir()] == ["notes.txt"]
    assert runtime.file("notes.txt") == "one\ntwo\nthree\n"
    [shell] = [
        t["function"] for t in llm.requests[-1]["tools"] if t["function"]["name"] == "runBash"
    ]
    assert "no network" in shell["description"]
    assert list(shell["parameters"]["properties"]) == ["command"]


async def test_nothing_of_the_host_is_in_sight(serve, llm, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "kept out")
    runtime = await serve({"secret": "kept out"} | sandboxed("'env': {'GIVEN': 'yes'}"))
    secret = runtime.app.root / "secret"

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen(["host-process"], executable="cat", stdin=subprocess.PIPE),
    ):
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        probes = f"cat {secret}; env; cat /proc/*/cmdline; {connect}"
        seen = json.dumps(await run_command(runtime, llm, probes))
    await stdout(runtime, llm, f"ln -s {secret} file; ln -s {secret.parent} folder")
    results = await tool_results(
        runtime,
        llm,
        *(("readFile", {"path": path}) for path in ("file", "folder/secret", str(secret))),
        ("writeFile", {"path": "folder/planted", "content": "x"}),
        ("listDir", {"path": "folder"}),
    )
    llm.queue(calls(("runBash", {"command": "true", "unconfined": True})))
    unconfined = await runtime.send()

    assert "GIVEN=yes" in seen
    assert "Connection refused" in seen
    assert [word for word in ("kept out", "host-process") if word in seen] == []
    assert all("File tools reach only /workspace" in result for result in results), results
    assert not (secret.parent / "planted").exists()
    assert unconfined.outcomes == ["failed"]


async def test_a_sandbox_with_the_network_cannot_reach_the_port_that_takes_answers(serve, llm):
    require_network()
    runtime = await serve(sandboxed("'network': {'mode': 'allow'}"))
    connect = f"timeout 20 bash -c 'echo > /dev/tcp/127.0.0.1/{runtime.http.base_url.port}'"

    result = await run_command(runtime, llm, f"grep -vc 'lo:' /proc/net/dev; {connect}")

    assert int(result["stdout"]) > 2  # Two lines are headings.
    assert "refused" in result["stderr"]


async def test_a_command_that_passes_a_limit_is_stopped_and_the_thread_goes_on(serve, llm):
    runtime = await serve(sandboxed("'resources': {'memoryMb': 64}, 'security': {'pidsLimit': 16}"))
    await stdout(runtime, llm, "echo kept > file")
    hog = await run_command(runtime, llm, "x=$(head -c 100M /dev/zero | tr '\\0' x); echo fit")
    # Each forks the next and, unlike bash, gives up at once if it cannot.
    many = await run_command(runtime, llm, "timeout 60 " * 40 + "echo all")
    # A short time limit is for this command alone: on a busy machine it would stop any other too.
    runtime = await serve(sandboxed("'resources': {'timeoutMs': 100}"))
    loop = await run_command(runtime, llm, "sleep 20")
    runtime = await serve(sandboxed())

    assert loop["exitCode"] == 124
    assert (hog["stdout"], "cannot allocate" in hog["stderr"]) == ("", True)
    assert (many["stdout"], "fork" in many["stderr"]) == ("", True)
    assert await stdout(runtime, llm, "cat file") == "kept\n"


async def test_files_outlast_idling_and_restarts_but_not_their_thread(serve, llm):
    files = sandboxed(f"{SEEDED}, 'idleTimeoutMs': 20")
    runtime = await serve(files)
    assert (await runtime.http.post("/threads")).is_success
    assert stored_names(runtime.app) == []

    # The command outlasts the idle time, which must not count during a run.
    await stdout(runtime, llm, "sleep 0.1; echo kept > mine; rm notes.txt; echo x > /tmp/scratch")
    await eventually(lambda: "scratch" not in stored_names(runtime.app))
    assert (await runtime.get("/sandbox"))["state"] == "released"
    assert await stdout(runtime, llm, "ls . /tmp") == ".:\nmine\n\n/tmp:\n"
    runtime = await serve(files)
    assert await stdout(runtime, llm, "cat *") == "kept\n"

    assert (await runtime.http.delete("/threads/t")).status_code == 204
    assert "mine" not in stored_names(runtime.app)
    assert await stdout(runtime, llm, "ls; touch second") == "notes.txt\n"

    # A thread that is removed behind the runtime's back leaves nothing to the next with its id.
    service = runtime.server._service
    service.threads.delete_thread("t")
    assert await stdout(runtime, llm, "ls") == "notes.txt\n"
    assert "second" not in stored_names(runtime.app)


async def test_a_sandbox_that_is_lost_or_cannot_start_fails_the_run(serve, llm):
    prelude = (
        "class Flaky(BubblewrapSandbox):\n"
        "    async def acquire(self, *args):\n"
        "        if (Path(__file__).parent / 'down').exists(): raise OSError('no daemon')\n"
        "        return await super().acquire(*args)\n"
    )
    provider = "Flaky(scope='test', storage=Path(__file__).parents[1] / 'storage')"
    files = sandboxed(SEEDED, prelude=prelude, provider=provider)
    runtime = await serve(TOOLS | files | {"down": ""})

    assert "Sandbox unavailable: OSError: no daemon (B4_E2001)" in await error_of(runtime)
    flow = await runtime.http.post("/threads/f/runs/wait", json=say("", "/flow#workflow"))
    assert (flow.status_code, "B4_E2001" in flow.text, llm.requests) == (500, True, [])
    (runtime.app.root / "down").unlink()
    assert await stdout(runtime, llm, "ls") == "notes.txt\n"

    runtime = await serve(files)
    shutil.rmtree(runtime.app.root.parent / "storage")
    assert "files are not where its provider keeps them" in await error_of(runtime)
    assert (await runtime.get("/sandbox"))["state"] == "lost"
    assert fault(await runtime.http.post("/threads/t/fork", json={"turn": 1})) == (
        404,
        "workspace_lost",
    )


async def test_a_runtime_without_the_record_does_not_seed_the_thread_again(serve, llm):
    runtime = await serve(sandboxed())
    await stdout(runtime, llm, "echo kept > mine")
    records = runtime.server._service.workspaces.sandboxes.records
    records.remove("t")
    assert await stdout(runtime, llm, "cat mine") == "kept\n"

    runtime = await serve(sandboxed(SEEDED))
    records.remove("t")
    assert "files are not where" in await error_of(runtime)


async def test_a_thread_that_had_a_sandbox_never_moves_to_the_host(serve, llm):
    await (await serve(sandboxed())).send()

    runtime = await serve(config={})

    assert "the app no longer has one" in await error_of(runtime)
    assert (await runtime.send(thread="new")).text == "OK."


async def test_code_that_outlives_its_thread_cannot_reach_the_next_with_that_id(serve, llm):
    runtime = await serve(sandboxed())
    await runtime.send()
    earlier = runtime.server._service.workspaces.of("t")

    await runtime.http.delete("/threads/t")
    await stdout(runtime, llm, "touch private")

    with pytest.raises(SandboxUnavailableError):
        earlier.list_dir()


async def test_the_agents_own_notes_reach_its_prompt_and_no_other_threads(serve, llm):
    notes = {"workspace/AGENTS.md": "From the app."}
    runtime = await serve(notes | sandboxed())

    await runtime.send()
    assert "From the app." in system_prompt(llm)
    await tool_results(runtime, llm, ("writeFile", {"path": "AGENTS.md", "content": "Learnt."}))
    assert ("Learnt." in system_prompt(llm), "From the" in system_prompt(llm)) == (True, False)
    await runtime.send(thread="other")
    assert "Learnt." not in system_prompt(llm)
    await stdout(runtime, llm, f"ln -s {runtime.app.config_file} AGENTS.md", "other")
    assert "BubblewrapSandbox" not in system_prompt(llm)

    runtime = await serve(notes | sandboxed(rest="'agentsMd': {'writable': False}"))
    await runtime.send()
    assert ("Learnt." in system_prompt(llm), "From the" in system_prompt(llm)) == (False, True)


async def test_old_outputs_are_deleted_in_the_sandbox_but_no_other_file(serve, llm):
    rest = "'toolOutput': {'maxBytes': 60_000, 'gcThrottleMs': 0}"
    runtime = await serve(TOOLS | sandboxed(rest=rest))
    await stdout(runtime, llm, "mkdir tool-outputs; head -c 99999 /dev/zero > tool-outputs/z.txt")

    await tool_results(runtime, llm, ("dump", {"row": "a"}))
    [last] = await tool_results(runtime, llm, ("dump", {"row": "b"}))

    listed = await stdout(runtime, llm, "ls tool-outputs/*")
    assert listed.split() == [parse_stub(last).path, "tool-outputs/z.txt"]


@pytest.mark.parametrize("pattern", ["notes.txt", "workspace/notes", "/workspace/notes.txt"])
async def test_a_deny_rule_covers_the_sandboxs_file_and_makes_commands_ask(serve, llm, pattern):
    rules = f"'deny': {{'readFile': [{pattern!r}]}}, 'allow': {{'bash': ['cat']}}"
    runtime = await serve(sandboxed(SEEDED, mode="interactive", rules=rules))

    [read] = await tool_results(runtime, llm, ("readFile", {"path": "./notes.txt"}))
    llm.queue(bash("cat notes.txt"))
    [prompt] = (await runtime.send()).prompts

    assert "Permission denied" in read
    assert "could get round" in prompt["detail"]["reason"]


async def test_a_resolver_chooses_once_and_a_threads_rules_are_its_own(serve, llm):
    rules = "'allow': {'bash': ['echo']}, 'deny': {'bash': ['rm']}"
    files = sandboxed("'thread': choose", mode="interactive", prelude=RESOLVER, rules=rules)
    runtime = await serve(files)
    choice = {
        "permissions": {"allow": {"bash": ["cat", "rm", "printenv"]}, "deny": {"bash": ["ls"]}},
        "policy": {"env": {"TENANT": "acme"}, "resources": {"timeoutMs": 5000}},
    }
    own, sibling = [await new_thread(runtime, choice=choice) for _ in range(2)]

    assert await stdout(runtime, llm, "printenv TENANT; cat id", own) == f"acme\n{own}"
    llm.queue(bash("rm id", "ls"))
    assert (await runtime.send(thread=own)).outcomes == ["denied", "denied"]
    llm.queue(bash("echo hi"))
    [prompt] = (await runtime.send(thread=own)).prompts
    assert prompt["detail"]["confined"] is True

    runtime = await serve(files)
    entry = {"interruptId": prompt["interruptId"], "status": "resolved", "payload": "always"}
    await runtime.stream("resume", {"route": "/chat#agent", "resume": [entry]}, thread=own)
    assert await stdout(runtime, llm, "echo hi", own) == "hi\n"
    assert runtime.saved_rules == {}
    llm.queue(bash("echo hi"))
    assert (await runtime.send(thread=sibling)).prompts
    assert await stdout(runtime, llm, "echo by the rules of the app") != ""
    assert (runtime.app.root / "chosen").read_text().split() == [own, sibling, "t"]
    info = (await runtime.http.get(f"/threads/{own}/sandbox")).json()
    assert (info["timeout_ms"], info["variables"]) == (5000, ["TENANT"])
    assert info["permissions"]["saved"] == {"exactBash": ["echo hi"]}


async def test_a_bad_choice_fails_the_run_and_records_nothing(serve, llm):
    runtime = await serve(sandboxed())
    await runtime.send(thread="early")
    runtime = await serve(sandboxed("'thread': choose", prelude=RESOLVER))
    llm.requests.clear()

    for metadata, cause in [
        ({"raises": True}, "sandbox.thread raised ValueError: no such tenant"),
        ({"choice": {"policy": {"network": {"mode": "allow"}}}}, "which the app does not allow"),
        ({"choice": {"policy": {"security": {}}}}, "policy.security: unknown key"),
        ({"choice": {"policy": {"resources": {"cpus": 1}}}}, "cannot enforce"),
        ({"choice": {"environment": {"image": "node:24"}}}, "cannot run an image"),
        ({"choice": {"permissions": {"deny": {"Bash": ["rm"]}}}}, "Did you mean"),
        ({"choice": {"permissions": {"allow": {"bash": [" "]}}}}, "permissions.allow.bash"),
        ({"choice": {"workspace": None}}, "workspace: must be a dict"),
    ]:
        thread = await new_thread(runtime, **metadata)
        assert cause in await error_of(runtime, thread)
        assert (await runtime.http.get(f"/threads/{thread}/sandbox")).json()["state"] == "none"
    assert "began before sandbox.thread was set" in await error_of(runtime, "early")
    assert llm.requests == []


async def test_an_env_file_in_a_system_folder_is_hidden(serve, llm, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as system:
        Path(system).chmod(0o755)
        for name in ("app.env", "other"):
            Path(system, name).write_text(f"FROM={name}\n")
        monkeypatch.setattr(bubblewrap, "SYSTEM_FOLDERS", (*bubblewrap.SYSTEM_FOLDERS, system))
        runtime = await serve(sandboxed(rest=f"'env': '{system}/app.env'"))
        assert (await run_command(runtime, llm, f"cat {system}/*"))["stdout"] == "FROM=other\n"


async def test_a_fork_has_a_copy_of_the_files_or_says_that_it_cannot(serve, llm):
    runtime = await serve(sandboxed(SEEDED))
    await stdout(runtime, llm, "echo origin > mine; chmod +x mine")

    fork = (await runtime.http.post("/threads/t/fork", json={"turn": 1})).json()["thread_id"]
    assert await stdout(runtime, llm, "test -x mine && cat mine; rm mine", fork) == "origin\n"
    assert await stdout(runtime, llm, "cat mine") == "origin\n"

    llm.queue(bash("touch started; sleep 20"))
    _, running = runtime.in_background(body=say("go"))
    await eventually(lambda: "started" in stored_names(runtime.app))
    refused = await runtime.http.post("/threads/t/fork", json={"turn": 1})
    assert (refused.status_code, "Cannot copy this thread's sandbox" in refused.text) == (409, True)
    await runtime.http.post("/threads/t/cancel")
    await running
    await runtime.http.delete("/threads/t")
    seeded = await runtime.http.get(f"/threads/{fork}/sandbox/file?path=notes.txt&version=seeded")
    assert seeded.text == "one\ntwo\nthree\n"

    runtime = await serve()
    on_the_host = await runtime.http.post(f"/threads/{fork}/fork", json={"turn": 1})
    assert fault(on_the_host) == (409, "sandbox_not_copied")


@pytest.mark.skipif(not shutil.which("git"), reason="There is no git on PATH")
async def test_a_seed_can_have_links_modes_and_a_baseline_commit(serve, llm):
    tool = {"path": "bin/hi", "text": "echo hi", "executable": True}
    definition = {
        "source": {"directory": "workspace", "include": ["notes.txt"], "files": [tool]},
        "environmentLinks": [{"path": "system", "target": "/usr"}],
        "baseline": "git",
    }
    runtime = await serve(sandboxed(f"'workspace': {definition}"))
    look = "bin/hi; readlink system; git status --short; git log --format='%H %as %D'"

    first = await stdout(runtime, llm, look)

    assert first == await stdout(runtime, llm, look, "other")
    assert first.startswith("hi\n/usr\n")
    assert first.endswith(" 2000-01-01 HEAD -> main\n")
    assert (await runtime.get("/sandbox/changes"))["changes"] == []
