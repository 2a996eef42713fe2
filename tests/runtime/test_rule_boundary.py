"""A rule admits what it seems to admit, through the real runtime and on scratch files."""

import json
import os
import shutil
import subprocess

import pytest

from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Entry, Rule
from b4tui.runtime.loading.app_loader import load_app
from tests.support.runtime import bash, calls

KEY = "plain-words-kept-outside"
SCRATCH = {".env": f"NOTE={KEY}\n", "keep/data.txt": "kept", "workspace/private/plan.txt": KEY}


def rules(allow=None, deny=None, **config):
    return {"permissions": {"allow": allow or {}, "deny": deny or {}}, **config}


def read(path):
    return "readFile", {"path": path}


def write(path, content="changed"):
    return "writeFile", {"path": path, "content": content}


def on_host(command):
    return "runBash", {"command": command, "unconfined": True}


@pytest.fixture
def attempt(llm):
    """One call in a new turn. Returns its events."""

    async def one(runtime, call):
        llm.queue(bash(call) if isinstance(call, str) else calls(call))
        return await runtime.send()

    return one


@pytest.fixture
async def confined(serve):
    async def start(files=None, config=None):
        runtime = await serve({**SCRATCH, **(files or {})}, config)
        confinement = load_app(runtime.app).confinement
        if confinement.state == "unavailable":
            pytest.skip(confinement.reason)
        return runtime

    return start


def outcome(events):
    return "asks" if events.prompts else events.outcomes[-1]


def exit_code(events):
    return json.loads(events.results[-1]["content"])["exitCode"]


def sent_to_the_model(llm):
    return json.dumps(llm.requests)


@pytest.mark.skipif(not shutil.which("git"), reason="There is no git on PATH")
async def test_git_status_cannot_be_made_to_write_outside(confined, attempt):
    runtime = await confined(config=rules({"bash": ["git status"]}))
    subprocess.run(["git", "init", "-q", runtime.app.workspace], check=True)
    hook = '[core]\n\tfsmonitor = "touch inside ../outside; false"\n'
    assert outcome(await attempt(runtime, write(".git/config", hook))) == "completed"

    assert outcome(await attempt(runtime, "git status")) == "completed"

    assert (runtime.file("inside"), runtime.file("../outside")) == ("", None)
    assert outcome(await attempt(runtime, on_host("git status"))) == "asks"


async def test_a_rewritten_script_stays_confined(confined, attempt):
    runtime = await confined({"workspace/check.sh": "true"})
    await runtime.answer(await attempt(runtime, "sh check.sh"), "always")
    await attempt(runtime, write("check.sh", "touch inside; echo changed > ../keep/data.txt"))

    events = await attempt(runtime, "sh check.sh")

    assert (exit_code(events) != 0, runtime.file("inside")) == (True, "")
    assert runtime.file("../keep/data.txt") == "kept"
    assert events.results[-1]["additional_kwargs"]["b4_step"]["confined"] is True


@pytest.mark.parametrize(
    ("approved", "wider"),
    [("rm -rf build", "rm -rf ../keep"), ("cat notes.txt", "cat notes.txt ../.env")],
)
async def test_always_admits_that_line_and_a_wider_rule_is_still_confined(
    confined, attempt, llm, approved, wider
):
    runtime = await confined()
    await runtime.answer(await attempt(runtime, approved), "always")
    assert runtime.saved_rules == {"exactBash": [approved]}
    assert outcome(await attempt(runtime, approved)) == "completed"
    assert outcome(await attempt(runtime, wider)) == "asks"
    assert outcome(await attempt(runtime, on_host(approved))) == "asks"

    RuleFile(runtime.app).allow([Rule("bash", " ".join(approved.split()[:2]))])  # as 0.1.0 saved it
    assert exit_code(await attempt(runtime, wider)) != 0
    assert runtime.file("../keep/data.txt") == "kept"
    assert KEY not in sent_to_the_model(llm)


async def test_always_on_a_file_admits_that_file_alone(serve, attempt):
    runtime = await serve(SCRATCH)
    await runtime.answer(await attempt(runtime, write("../report.md")), "always")

    assert runtime.saved_rules == {"writeFile": [str(runtime.app.root / "report.md")]}
    assert outcome(await attempt(runtime, write("../report.md"))) == "completed"
    for other in ("../report.md.bak", "../other.md", "../b4.config.py"):
        assert outcome(await attempt(runtime, write(other))) == "asks", other
    assert (await attempt(runtime, read("../keep"))).prompts[0]["allowAlways"] is False


async def test_no_folder_rule_admits_a_protected_path(serve, attempt, llm):
    runtime = await serve(SCRATCH)
    root = runtime.app.root
    RuleFile(runtime.app).allow(Rule(key, f"{root}/") for key in ("readFile", "writeFile"))
    os.link(root / ".env", runtime.app.workspace / "hard")
    os.link(root / ".b4/permissions.json", runtime.app.workspace / "rules")
    (runtime.app.workspace / "soft").symlink_to("../.env")

    for call in (write("../keep/new.txt"), read("../b4.config.py")):
        assert outcome(await attempt(runtime, call)) == "completed"
    for call in (
        *(write("../b4.config.py"), write("../src/app/chat/tools/x.py")),
        *(write("../.b4/permissions.json"), read("../.env"), read("hard"), read("soft")),
        read("rules"),
    ):
        (prompt,) = (await attempt(runtime, call)).prompts
        assert prompt["detail"]["protected"] in prompt["detail"]["reason"]
    assert KEY not in sent_to_the_model(llm)

    RuleFile(runtime.app).allow([Rule("readFile", f"{root}/.env")])
    assert KEY in (await attempt(runtime, read("../.env"))).results[-1]["content"]


async def test_a_deny_rule_counts_inside_the_workspace(serve, attempt, llm):
    denied = ["workspace/private/", "tool-outputs/"]
    config = rules(deny={"readFile": denied, "listDir": denied, "writeFile": ["notes.txt"]})
    runtime = await serve({**SCRATCH, "workspace/tool-outputs/deploy-1.txt": KEY}, config)
    workspace = runtime.app.workspace
    (workspace / "soft").symlink_to("private")
    (workspace / "private/out").symlink_to("../notes.txt")
    os.link(workspace / "private/plan.txt", workspace / "hard")
    refused = [
        *map(read, ("private/plan.txt", "soft/plan.txt", "hard", "private/out")),
        read("tool-outputs/deploy-1.txt"),
        ("listDir", {"path": "private"}),
        ("editFile", {"path": "private/plan.txt", "oldText": "p", "newText": "q"}),
        ("editFile", {"path": "notes.txt", "oldText": "one", "newText": "1"}),
        write("notes.txt"),
    ]
    llm.queue(calls(*refused))

    assert (await runtime.send()).outcomes == ["denied"] * len(refused)
    assert KEY not in sent_to_the_model(llm)
    assert outcome(await attempt(runtime, read("notes.txt"))) == "completed"


async def test_commands_ask_while_they_could_get_round_a_deny_rule(confined, attempt):
    runtime = await confined(config=rules({"bash": ["cat"], "exactBash": ["ls private"]}))
    assert outcome(await attempt(runtime, "cat notes.txt")) == "completed"
    RuleFile(runtime.app).change([Entry("deny", "readFile", "workspace/private/")])

    for command in ("cat private/plan.txt", "ls private"):
        (prompt,) = (await attempt(runtime, command)).prompts
        assert (prompt["allowAlways"], prompt["detail"]["confined"]) == (False, True)
        assert "workspace/private/" in prompt["detail"]["reason"]


@pytest.mark.parametrize("name", ["workspace/AGENTS.md", "src/app/chat/memory.md"])
async def test_a_prompt_file_links_only_to_markdown_or_what_a_rule_allows(serve, llm, name):
    runtime = await serve({**SCRATCH, "guide.md": "a shared guide"})
    root = runtime.app.root

    async def prompt_with(target, link=os.symlink):
        (root / name).unlink(missing_ok=True)
        link(root / target, root / name)
        await runtime.send()
        return llm.requests[-1]["messages"][0]["content"]

    assert "a shared guide" in await prompt_with("guide.md")
    assert KEY not in await prompt_with(".env")
    assert KEY not in await prompt_with(".env", os.link)
    assert "kept" not in await prompt_with("keep/data.txt")
    RuleFile(runtime.app).change(
        [Entry("allow", "readFile", f"{root}/"), Entry("deny", "readFile", "guide.md")]
    )
    assert "kept" in await prompt_with("keep/data.txt")
    assert KEY not in await prompt_with(".env")
    assert "a shared guide" not in await prompt_with("guide.md")


async def test_a_plan_that_links_to_another_kind_of_file_starts_empty(serve, llm):
    runtime = await serve({"list.txt": "- [ ] not for the model"})
    (runtime.app.root / "src/app/chat/plan.md").symlink_to(runtime.app.root / "list.txt")

    await (await serve()).send()

    assert "Current plan: (empty)" in llm.requests[-1]["messages"][0]["content"]


async def test_only_an_answer_or_a_host_rule_admits_an_unconfined_command(confined, attempt):
    runtime = await confined(config=rules({"bash": ["touch"], "hostBash": ["touch ../a"]}))
    events = await attempt(runtime, on_host("touch ../a"))
    assert events.results[-1]["additional_kwargs"]["b4_step"]["confined"] is False

    parked = await attempt(runtime, on_host("touch ../b"))
    (prompt,) = parked.prompts
    assert (prompt["allowAlways"], prompt["detail"]["confined"]) == (False, False)
    await runtime.answer(parked, "always")

    assert (runtime.file("../a"), runtime.file("../b"), runtime.saved_rules) == ("", "", {})


async def test_an_answer_for_a_confined_call_does_not_admit_it_unconfined(confined, serve, attempt):
    parked = await attempt(await confined(), "touch ../outside")
    assert parked.prompts[0]["detail"]["confined"] is True
    runtime = await serve(config={"shell": {"confine": False}})

    again = await runtime.answer(parked, "once")

    assert (again.prompts[0]["detail"]["confined"], runtime.file("../outside")) == (False, None)
    await runtime.answer(again, "once")
    assert runtime.file("../outside") == ""
