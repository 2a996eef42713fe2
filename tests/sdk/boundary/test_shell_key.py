"""The `shell` key: what it grants, what it cannot, and what happens with no engine."""

import json
import os
import re
from pathlib import Path

import pytest

from b4tui.core.config import ConfigError, parse_config
from b4tui.core.config.faults import check_config
from b4tui.core.errors import AppError
from b4tui.runtime.tools import shell_commands
from b4tui.sdk.backends.boundary import reach
from tests.support.console import open_screen
from tests.support.runtime import bash, is_running
from tests.support.terminal import run


async def test_read_and_write_grant_what_they_name(app, runner):
    data, cache = app.root / "data", Path.home() / "cache"
    for folder in (data, cache):
        folder.mkdir()
        (folder / "f").write_text(f"{folder.name}\n")
    line = f"cat ../data/f {cache}/f; touch ../data/new {cache}/new"
    result = await runner(read=["data", "missing"], write=["~/cache"]).run(line)
    assert result["stdout"] == "data\ncache\n"
    assert ((data / "new").exists(), (cache / "new").exists()) == (False, True)


@pytest.mark.parametrize(
    ("key", "name", "problem"),
    [
        ("read", ".", "would open the app's state"),
        ("read", ".env", "would open the env file"),
        ("read", "workspace/../.b4/tui", "would open the app's state"),
        ("read", "~", "holds the home folder"),
        ("read", "/dev/pts", "would open other processes or the terminal"),
        ("read", "workspace/out", "goes through a link that a command can change"),
        ("write", "workspace/out", "goes through a link that a command can change"),
        ("write", "b4.config.py", "would open the app's config"),
        ("write", "src/app/chat", "would open the app's code"),
        ("write", "../other", "would open a git repository's own folder"),
    ],
)
def test_they_cannot_name_too_much(app, runner, key, name, problem):
    (app.root.parent / "other/.git").mkdir(parents=True)
    (app.workspace / "out").symlink_to(Path.home() / ".ssh")
    with pytest.raises(AppError, match=re.escape(f'shell.{key}: "{name}" {problem}')):
        runner(**{key: [name]})


@pytest.mark.parametrize(
    "shell",
    [{"read": [""]}, {"write": "out"}, {"env": "A"}, {"env": ["AWS_*"]}, {"env": {"A": 1}}],
)
def test_a_bad_value_names_its_key(shell):
    with pytest.raises(ConfigError, match=rf"^shell\.{next(iter(shell))}: must"):
        parse_config({"shell": shell})


def test_a_node_app_is_told_that_the_key_does_nothing():
    (finding,) = check_config({"shell": {"confine": "yes"}}, "node")
    assert (finding.level, finding.path) == ("warning", "shell")


async def test_a_link_that_a_command_puts_on_path_grants_nothing(app, runner, monkeypatch):
    keys = Path.home() / ".ssh"
    keys.mkdir()
    (keys / "id").write_text("secret")
    (app.workspace / "bin").symlink_to(keys)
    (app.root / "bin").symlink_to("workspace/bin")
    (app.root / "tools").mkdir()
    (app.root / "tools/lib").symlink_to("../workspace/bin")
    for folder in (app.workspace, app.root, app.root / "tools"):
        monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    assert (await runner().run("cat bin/id"))["stdout"] == ""


async def test_an_app_inside_a_system_folder_is_still_closed(app, runner, monkeypatch):
    system = app.root.parent
    (system / "library").write_text("shared\n")
    monkeypatch.setattr(reach, "_SYSTEM", (*reach._SYSTEM, str(system)))
    assert (await runner().run("cat ../../library ../.env"))["stdout"] == "shared\n"


def test_a_protected_path_in_the_workspace_leaves_no_boundary(app, runner):
    (app.root / ".env").rename(app.workspace / "keys")
    (app.root / ".env").symlink_to("workspace/keys")
    confinement = runner().confinement
    assert confinement.state == "unavailable"
    assert "the env file" in confinement.reason


def test_with_no_engine_a_non_interactive_app_with_bash_rules_does_not_load(runner, monkeypatch):
    monkeypatch.setattr(shell_commands, "engine_fault", lambda _: "this kernel has no Landlock")
    rules = {"permissions": {"allow": {"bash": ["ls"]}}}
    with pytest.raises(AppError, match=r"shell\.confine: .*no Landlock"):
        runner(mode="non-interactive", config=rules)
    assert runner(mode="non-interactive").confinement.state == "unavailable"
    assert runner(config=rules).confinement.state == "unavailable"
    assert runner(mode="non-interactive", config=rules, confine=False).confinement.state == "off"


def test_check_says_whether_commands_are_confined(chat_app):
    chat_app.config_file.write_text("config = {'shell': {'write': ['out']}}")
    done = run("check", cwd=chat_app.root, check=True)
    assert "Commands are confined, with no network access." in done.stdout
    assert 'warning: shell.write: there is no "out"' in done.stderr

    chat_app.config_file.write_text("config = {'env': 'workspace/keys'}")
    report = json.loads(run("check", "--json", cwd=chat_app.root, check=True).stdout)
    assert report["confinement"] == "unavailable"
    assert [f["level"] for f in report["findings"] if f["path"] == "shell.confine"] == ["warning"]


async def test_the_status_line_says_when_they_are_not(chat_app, serve_app):
    chat_app.config_file.write_text("config = {'shell': {'confine': False}}")
    async with serve_app() as target, open_screen(target, size=(80, 24)) as screen:
        await screen.see("interactive · unconfined")


async def test_a_background_job_ends_with_the_agents_run(serve, llm):
    line = "sleep 100 & echo $!"
    runtime = await serve(config={"permissions": {"allow": {"exactBash": [line]}}})
    llm.queue(bash(line))
    (result,) = (await runtime.send()).results
    assert not is_running(int(json.loads(result["content"])["stdout"]))
