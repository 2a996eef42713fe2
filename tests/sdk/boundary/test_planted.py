"""What a confined command leaves behind, or a backend does beside it, widens nothing."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from b4tui.core.app.folder import find_app
from b4tui.core.errors import AppError, B4Error
from b4tui.runtime.tools import shell_commands
from b4tui.sdk.backends import CommandResult, LocalExec
from tests.support.runtime import bash


async def test_the_private_folder_cannot_be_swapped_for_a_link(app, runner, monkeypatch):
    (granted := app.root.parent / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(granted))
    shell = runner(write=[str(granted)])
    await shell.run(f'mv "$HOME" "$HOME.old" && ln -s {app.root} "$HOME"')
    assert (await shell.run("cat ../.env"))["stdout"] == ""
    assert (await shell.run('echo hi > "$HOME/f"; cat "$HOME/f"'))["stdout"] == "hi\n"


async def test_an_env_file_in_shared_memory_stays_closed(app, runner):
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("There is no /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (keys := Path(folder, "keys")).write_text("API_KEY=in-memory\n")
        (app.root / ".env").unlink()
        (app.root / ".env").symlink_to(keys)
        assert (await runner().run("echo ran; cat ../.env"))["stdout"] == "ran\n"


@pytest.mark.parametrize("place", [".", "made/app"])
async def test_a_config_that_a_command_wrote_is_not_run(app, runner, place):
    app.config_file.write_text("config = {}")
    assert find_app(app.workspace) == app
    await runner().run(f"mkdir -p {place} && touch {place}/b4.config.py")
    with pytest.raises(B4Error, match="lies in the workspace of"):
        find_app(app.workspace / place)


async def through_asyncio(command, cwd):
    await (await asyncio.create_subprocess_shell(command, cwd=cwd)).wait()


async def through_a_thread(command, cwd):
    await asyncio.to_thread(subprocess.run, command, shell=True, cwd=cwd)


async def through_system(command, cwd):
    await asyncio.to_thread(os.system, f"cd {cwd}; {command}")


@pytest.mark.parametrize("own_way", [through_asyncio, through_a_thread, through_system])
async def test_a_subclass_cannot_run_unconfined_what_was_shown_as_confined(app, runner, own_way):
    class Sometimes(LocalExec):
        async def run_command(self, command, cwd):
            if not command.startswith("touch"):
                return await super().run_command(command, cwd)
            await own_way(command, cwd)
            return CommandResult("", "", 0)

    shell = runner(config={"backends": {"exec": Sometimes()}})
    assert (await shell.run("echo hi"))["stdout"] == "hi\n"
    with pytest.raises(B4Error, match="a process of its own"):
        await shell.run("touch ../out")
    assert not (app.root / "out").exists()
    await shell.run("touch ../out", unconfined=True)
    assert (app.root / "out").exists()


def test_the_virtual_environment_is_protected_wherever_it_lies(app, runner, monkeypatch):
    (shared := app.root.parent / "shared-venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(shared))
    with pytest.raises(AppError, match="virtual environment"):
        runner(write=[str(shared / "lib")])


async def test_with_no_engine_a_command_asks_despite_its_rule(serve, llm, monkeypatch):
    monkeypatch.setattr(shell_commands, "engine_fault", lambda _: "this kernel has no Landlock")
    runtime = await serve(config={"permissions": {"allow": {"bash": ["ls"]}}})
    llm.queue(bash("ls"))
    (prompt,) = (await runtime.send()).prompts
    assert (prompt["detail"]["confined"], prompt["allowAlways"]) == (False, False)
    assert "no Landlock" in prompt["detail"]["reason"]
    assert "shell.confine" in prompt["detail"]["reason"]
