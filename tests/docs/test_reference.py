"""The reference pages against the code that they describe."""

import re
from pathlib import Path

import typer

from b4tui.cli.program import _program
from b4tui.console.config.setting_rows import spell
from b4tui.core.config.keys import KEYS, PYTHON_KEYS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def config_row(key):
    refused = key.path[:2] == ("build", "vercel")
    default = "" if key.default is None else f"`{spell(key, key.default)}`"
    runtimes = "Node" if refused else "Python" if key.path[0] in PYTHON_KEYS else "both"
    return f"| `{key.name}` | {default} | {key.meaning} | {runtimes} |"


def test_the_config_page_has_each_key_as_the_model_does():
    table = (ROOT / "docs/config.md").read_text().partition("\n## Keys\n")[2]
    assert re.findall(r"^\| `.*", table, re.MULTILINE) == list(map(config_row, KEYS))


def test_the_commands_page_has_each_command():
    page = (ROOT / "docs/commands.md").read_text()
    names = [
        f"{name} {inner}".strip()
        for name, command in typer.main.get_command(_program("--help")).commands.items()
        for inner in getattr(command, "commands", [""])
    ]
    assert "memory reflect" in names
    assert [name for name in names if f"`{name}" not in page] == []


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in slugs, (page.name, path, anchor)
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    missing = [n for n in named if not (ROOT / "b4tui" / n).exists() and not (ROOT / n).exists()]
    assert missing == []
