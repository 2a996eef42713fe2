"""What the console says that a Node app's model is given."""

import json
import os
import shutil
from pathlib import Path

import pytest

from b4tui.console.session.target import Target
from b4tui.core.app.folder import App
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.system_prompt.skills import Skill
from b4tui.supervisor.bridge_process import describe_app
from tests.support import garden_app
from tests.support.apps import write_files
from tests.support.console import open_screen
from tests.support.memory import fact
from tests.support.model_server import ModelServer
from tests.support.terminal import run

AGENT = 'export default {{ [Symbol.for("b4.agent")]: true, {} }}'
FILES = {
    "b4.config.ts": "export default { agentsMd: { writable: false } }",
    "workspace/AGENTS.md": "South beds.\n",
    "src/app/garden/index.ts": 'import vet from "../vet/index.js"\n'
    + AGENT.format(
        """model: "gpt-oss", provider: "groq", systemPrompt: "Garden.",
        tools: { deny: ["writeFile"], approve: ["runBash"] },
        builtInTools: { openai: { webSearch: true } },
        subagents: { doctor: vet },
        delegation: { default: "deny", rules: { doctor: { action: "allow" } } }"""
    ),
    "src/app/vet/index.ts": AGENT.format('model: "grok-4", description: "Heals"'),
    "src/app/garden/subagents/hidden/index.ts": AGENT.format('model: "x", provider: "google"'),
    "src/app/garden/memory.ts": """
        import { z } from "zod"
        const schema = z.object({ bed: z.number() })
        export default { kind: "semantic", scope: ["route"], schema }
    """,
    "src/app/garden/skills/prune/SKILL.md": "---\r\ndescription: 'Cut: back'\r\n---\r\nIn March.",
    "src/app/garden/skills/z/SKILL.md": "---\nname: Dig\ndescription: Turn soil\n---\nDeep.",
    "src/app/garden/skills/.draft/SKILL.md": "---\ndescription: Unfinished\n---\n",
}


def context(app):
    done = run("context", "/garden", "--json", cwd=app.root, check=True)
    found = json.loads(done.stdout)
    parts = {part["name"]: part for part in found["parts"]}
    return parts, {tool["name"]: tool for tool in found["tools"]}, done.stderr


def test_the_apps_own_b4_gives_the_wording_and_the_built_in_tools(app, tmp_path):
    entry = {"default": "./index.mjs"}
    manifest = json.dumps({"exports": {".": entry, "./node": entry}})
    core = write_files(tmp_path / "node_modules/@b4run/core", {"package.json": manifest})
    shutil.copy(Path(__file__).with_name("core_stand_in.mjs"), core / "index.mjs")
    generated = {"sow": {"parameters": {"type": "object", "required": ["seed"]}}}
    write_files(app.root, FILES | {".b4/routes/garden/tools.json": json.dumps(generated)})
    SqliteMemoryStore(app).put(fact("a", "1", "active", namespace="route=/garden"))

    parts, tools, _ = context(app)
    told = [(part["text"], part["certainty"]) for part in parts.values() if part["text"]]
    assert told[1] == ("# Project guidance\n\nNotes:\n\nSouth beds.", "exact")
    assert told[2][0].startswith("# Long-Term Memory\n\nKnown:\n\n- ")
    assert told[2][0].endswith(": a terms: 1")
    assert told[3] == ("# Skills\n\n.draft,prune,z", "exact")
    assert (told[4][0].splitlines()[-2:], told[4][1]) == (
        ["", "- **doctor**: Heals"],
        "reconstructed",
    )
    assert list(tools) == ["sow", "remember", "readSkill", "runBash", "webSearch"]
    assert tools["sow"]["parameters"]["required"] == ["seed"]
    assert tools["remember"]["parameters"]["properties"]["data"]["required"] == ["bed"]
    assert tools["remember"]["tokens"] > tools["runBash"]["tokens"] > 0


def test_without_b4s_packages_the_skills_and_tools_are_still_listed(app):
    write_files(app.root, FILES | {"src/app/garden/skills/bare/SKILL.md": "No front matter."})
    parts, tools, warnings = context(app)
    lines = parts["skills"]["text"].splitlines()
    assert (lines[0], lines[-2:]) == (
        "# Skills",
        ["- **Dig**: Turn soil", "- **prune**: Cut: back"],
    )
    assert (
        " ".join(tools) == "sow recall remember readSkill task readFile listDir runBash webSearch"
    )
    assert "bare/SKILL.md: This skill fails every run" in warnings


async def test_the_provider_decides_which_key_is_needed(app):
    write_files(app.root, FILES)
    assert (await describe_app(app)).models == ("groq:gpt-oss", "google_genai:x", "xai:grok-4")


async def test_the_panels_show_the_skills_and_every_tool(app):
    write_files(app.root, FILES)
    async with open_screen(Target(app), route="/garden") as screen:
        await screen.panel("f6")
        await screen.click("skills/prune/SKILL.md")
        await screen.see("prune: Cut: back", "In March.")
        await screen.press("right", "right")
        await screen.see("Skills", "Tools (9)", "? incomplete")
        await screen.press("end")
        await screen.see("Sow a bed.")
        await screen.panel("f8")
        await screen.click("Routes")
        await screen.see("9 tools", "runBash()", "asks built in")
        await screen.panel("f9")
        await screen.see("following")
        assert "hides the app's stderr" not in screen.text  # Our own `b4 dev` passes it on.


@pytest.mark.skipif("B4TUI_NODE_APP" not in os.environ, reason="B4TUI_NODE_APP names no app")
@pytest.mark.timeout(300)
def test_a_real_b4_gives_its_model_exactly_that(tmp_path, monkeypatch):
    monkeypatch.setenv("B4_TELEMETRY_DISABLED", "1")
    skills = {name: text for name, text in FILES.items() if "/skills/" in name}
    with ModelServer(garden_app.respond) as model:
        more = {".env": garden_app.env_file(model.url), "src/app/garden/plan.md": "- [ ] Dig"}
        app = App(write_files(tmp_path / "app", garden_app.FILES | skills | more), "node")
        (app.root / "node_modules").symlink_to(Path(os.environ["B4TUI_NODE_APP"], "node_modules"))
        for message in ("remember soil dark\nand wet", "hello"):
            run("run", "/garden", message, cwd=app.root, check=True)
    parts, tools, _ = context(app)
    request = model.requests[-1]
    assert [name for name, part in parts.items() if not part["text"]] == []
    assert "\n\n".join(p["text"] for p in parts.values()) == request["messages"][0]["content"]
    offered = [tool["function"] for tool in request["tools"]]
    assert [{key: tool[key] for key in offered[0]} for tool in tools.values()] == offered


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("\ufeff---\ndescription: a\n---\n", "byte order mark"),
        ("---\nname: a\n---\n", "description"),
    ],
)
def test_a_skill_that_b4_cannot_read_names_the_cause(text, problem):
    assert problem in Skill.parse("a", text).problem
