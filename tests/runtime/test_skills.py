import pytest

from b4tui.console.context.files_model import skill_findings
from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from tests.support.apps import write_app
from tests.support.runtime import CHAT, calls
from tests.support.subagents import OPS, task, team

SKILLS = "src/app/chat/skills"
SKILL = "---\ndescription: Use when: releasing\n---\n\nTag it.\nPush it.\n"


async def test_the_model_sees_the_list_and_reads_a_skill(serve, llm):
    named = '---\nname: Audit\ndescription: "Checks"\n---\nLook twice.'
    files = {f"{SKILLS}/release/SKILL.md": SKILL, f"{SKILLS}/z/SKILL.md": named}
    runtime = await serve({**files, f"{SKILLS}/_draft/SKILL.md": ""})
    llm.queue(calls(("readSkill", {"name": "release"}), ("readSkill", {"name": "z"})))

    found, unknown = (result["content"] for result in (await runtime.send()).results)

    assert (found, unknown) == (
        "Tag it.\nPush it.\n",
        "Unknown skill: z. Available: Audit, release",
    )
    prompt = llm.requests[0]["messages"][0]["content"]
    assert "# Skills\n" in prompt
    assert prompt.endswith("- **Audit**: Checks\n- **release**: Use when: releasing")
    (route,) = describe(load_app(runtime.app)).routes
    assert [p.text for p in route.recipe.parts(runtime.app) if p.text][-1] in prompt
    assert "readSkill" in [tool.name for tool in route.tools if tool.built_in]


async def test_a_subagent_has_only_its_own_skills(serve, llm):
    runtime = await serve({**team(), f"{OPS}/skills/release/SKILL.md": SKILL})
    llm.queue(task("Go"), calls(("readSkill", {"name": "release"})))
    await runtime.send()
    assert "readSkill" not in str(llm.requests[0])
    assert llm.requests[2]["messages"][-1]["content"] == "Tag it.\nPush it.\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SKILL.replace("\n", "\r\n"),
        "\n" + SKILL,
        SKILL.replace("---\n", "--- \n"),
        SKILL.replace("description", "Description"),
        SKILL.replace("Use when: ", ">-\n  Use when:\n  "),
        SKILL.replace("releasing", "releasing\nmetadata:\n  name: other\n  description: other"),
    ],
    ids=["BOM and CRLF", "blank line", "spaces", "capital", "folded", "nested keys"],
)
def test_a_skill_as_people_save_it_reads_the_same(tmp_path, text):
    app = write_app(tmp_path, {**CHAT, f"{SKILLS}/release/SKILL.md": text})
    (loaded,) = load_app(app).routes
    assert loaded.route.recipe.skills == {"release": "Use when: releasing"}
    body = loaded.tools["readSkill"].prepare({"name": "release"}).run()
    assert body == {"result": "Tag it.\nPush it.\n"}
    assert list(skill_findings(app, [loaded.route])) == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("skills/b/SKILL.md", "Just prose.", "needs a description"),
        ("skills/b/SKILL.md", "---\nname: a\ndescription: x\n---", "Another skill is named a"),
        pytest.param("skills/b/SKILL.md", SKILL * 10_000, "256 KiB", id="long"),
        ("skills/b/skill.md", SKILL, "Rename this file to SKILL.md"),
        ("skills/b c/SKILL.md", SKILL, "ASCII letters"),
        ("skills/b.md", SKILL, "A skill is a folder"),
        ("tools/readSkill.py", "def readSkill(): pass", "built-in tool"),
    ],
)
def test_what_would_be_passed_over_is_refused(tmp_path, file, text, message):
    files = {**CHAT, f"{SKILLS}/a/SKILL.md": SKILL, f"src/app/chat/{file}": text}
    with pytest.raises(AppError, match=message) as caught:
        load_app(write_app(tmp_path, files))
    assert f"src/app/chat/{file}".startswith(caught.value.file)


def test_a_skill_cannot_link_to_the_env_file(tmp_path):
    app = write_app(tmp_path, {**CHAT, ".env": "KEY=1", f"{SKILLS}/a/notes.txt": ""})
    (tmp_path / SKILLS / "a/SKILL.md").symlink_to(tmp_path / ".env")
    with pytest.raises(AppError, match="it links to"):
        load_app(app)
