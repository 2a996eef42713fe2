"""A command's variables, output and background jobs, and what it is told of the boundary."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from b4tui.core.errors import B4Error
from b4tui.sdk.backends import CommandResult, LocalExec, shell
from tests.support.runtime import is_running
from tests.support.waiting import eventually

either_way = pytest.mark.parametrize("unconfined", [False, True])
# In the group; in a session of its own; and with no variables, under one that is.
JOBS = (
    "sleep 100 & echo $! >> pids; setsid sleep 100 & echo $! >> pids;"
    "setsid bash -c 'env -i setsid sleep 100 & echo $! >> pids; wait' &"
)
needs_setsid = pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")


async def started_jobs(app):
    file = app.workspace / "pids"
    await eventually(lambda: file.exists() and len(file.read_text().split()) == 3)
    return [int(pid) for pid in file.read_text().split()]


@either_way
async def test_a_command_gets_only_harmless_variables(runner, monkeypatch, unconfined):
    for name in ("GITHUB_PAT", "DSN", "BASH_ENV", "SSH_AUTH_SOCK", "NAMED"):
        monkeypatch.setenv(name, "inherited")
    line = 'cat; env | grep inherited; echo "$GIVEN" >&2; exit 3'
    named = await runner(env=["NAMED"]).run(line, unconfined=unconfined)
    given = await runner(env={"GIVEN": "a b"}).run(line, unconfined=unconfined)
    assert named == {"stdout": "NAMED=inherited\n", "stderr": "\n", "exitCode": 3}
    assert given == {"stdout": "", "stderr": "a b\n", "exitCode": 3}


async def test_the_private_folder_lasts_between_runs_and_is_no_unconfined_commands_home(runner):
    commands = runner()
    private = (await commands.run('echo kept > ~/note; printf %s "$TMPDIR"'))["stdout"]
    assert (await commands.run("cat $TMPDIR/note"))["stdout"] == "kept\n"
    assert Path(private).stat().st_mode & 0o777 == 0o700
    assert (await commands.run("printf %s ~", unconfined=True))["stdout"] == str(Path.home())


async def test_a_stopped_command_says_so_and_one_that_only_failed_does_not(runner):
    commands = runner()
    for line in ("cat ../.env", "cat ../.env 2>&1", "exec 2>&-; kill -URG $PPID"):
        assert "`unconfined: true`" in (await commands.run(line))["stderr"]
    assert (await commands.run("echo no >&2; false"))["stderr"] == "no\n"
    outside = await commands.run("echo Permission denied >&2; false", unconfined=True)
    assert outside["stderr"] == "Permission denied\n"


async def test_programs_that_a_command_planted_on_path_do_not_run_outside(app, runner, monkeypatch):
    for name in ("bash", "git"):
        (app.workspace / name).write_text(f"#!/bin/sh\n: > {app.root}/ran\n")
        (app.workspace / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(app.workspace), prepend=os.pathsep)
    for unconfined in (False, True):
        assert (await runner().run("echo hi", unconfined=unconfined))["stdout"] == "hi\n"
    assert not (app.root / "ran").exists()


async def test_output_is_bounded_and_not_cut_inside_a_secret(app, runner, monkeypatch):
    key = "sk-proj-4f9Qz7Lm2Xc8Vb1Nn6Rt3Yw5"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    filler = "." * (shell.MAX_OUTPUT_BYTES - len(key) + 2)
    (app.workspace / "log").write_text(filler + key + "." * 5_000_000)
    result = await runner().run("cat log")
    assert result["stdout"] == f"{filler}\n[{5_000_000 + len(key):,} more bytes were dropped]"


@needs_setsid
@either_way
async def test_background_jobs_do_not_hold_up_a_command_and_end_with_the_run(
    app, runner, unconfined
):
    commands = runner()
    async with commands.jobs():
        result = await commands.run(f"{JOBS} echo started", unconfined=unconfined)
        pids = await started_jobs(app)
        assert (result["stdout"], result["exitCode"]) == ("started\n", 0)
        assert all(map(is_running, pids))
    assert not any(map(is_running, pids))


async def test_a_command_can_end_its_runs_confined_jobs_and_no_others(runner):
    commands = runner()
    async with commands.jobs():
        outside = await commands.run("sleep 100 & echo $!", unconfined=True)
        inside = await commands.run("sleep 100 & echo $!")
        assert (await commands.run(f"kill {inside['stdout']}"))["exitCode"] == 0
        assert (await commands.run(f"kill {outside['stdout']}"))["exitCode"] == 1


@needs_setsid
async def test_a_cancel_ends_a_commands_processes_before_the_run_ends(app, runner):
    commands = runner()
    async with commands.jobs():
        task = asyncio.create_task(commands.run(f"{JOBS} wait"))
        pids = await started_jobs(app)
        assert os.getsid(pids[0]) == os.getsid(0)  # Where the supervisor looks for strays.
        task.cancel()
        await asyncio.wait([task])
        assert not any(map(is_running, pids))


async def test_a_cancel_at_the_moment_of_the_start_leaves_nothing(app, runner, monkeypatch):
    start, pid_file = shell.start_process, app.workspace / "pid"

    def start_and_cancel(*arguments):
        process = start(*arguments)
        process.stdout.readline()
        task.cancel()
        return process

    monkeypatch.setattr(shell, "start_process", start_and_cancel)
    task = asyncio.create_task(runner().run("sleep 100 & echo $! > pid; echo; wait"))
    await asyncio.wait([task])
    assert task.cancelled()
    assert not is_running(int(pid_file.read_text()))


async def test_a_timeout_kills_the_command_and_keeps_the_output(app, runner, monkeypatch):
    monkeypatch.setattr(shell, "TIMEOUT_S", 1)
    commands = runner()
    async with commands.jobs():
        with pytest.raises(B4Error, match=r"killed after 1 s.*started"):
            await commands.run("echo started; sleep 100 & echo $! > pid; wait")
        assert not is_running(int((app.workspace / "pid").read_text()))


class Logged(LocalExec):
    async def run_command(self, command, cwd):
        return await super().run_command(command, cwd)


class Remote(LocalExec):
    async def run_command(self, command, cwd):
        return CommandResult("elsewhere", "", 0)


class Wrapper:
    def run_command(self, command, cwd):
        return asyncio.run(LocalExec().run_command(command, cwd))


@pytest.mark.parametrize(
    ("backend", "state", "output"),
    [(Logged(), "on", ""), (Remote(), "off", "elsewhere"), (Wrapper(), "off", "")],
)
async def test_whatever_reaches_local_exec_is_confined(runner, backend, state, output):
    commands = runner(config={"backends": {"exec": backend}})
    assert commands.confinement.state == state
    assert (await commands.run("cat ../.env"))["stdout"] == output


async def test_local_exec_by_itself_confines_a_command_to_its_folder(app):
    result = await LocalExec().run_command("echo hi > f; cat f ../.env", app.workspace)
    assert (result.stdout, result.exit_code) == ("hi\n", 1)


@pytest.mark.parametrize("choice", [{"mode": "bypass"}, {"confine": False}])
async def test_an_app_can_do_without_the_boundary(runner, choice):
    commands = runner(**choice)
    assert commands.confinement.state == "off"
    assert "from-the-env-file" in (await commands.run("cat ../.env"))["stdout"]
