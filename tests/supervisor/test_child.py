"""The guardian, with plain shell programs that know nothing of it."""

import os
import subprocess

import psutil
import pytest

from b4tui.supervisor.process.child import MAX_OUTPUT_LINE_BYTES, Child, ChildCommand
from tests.support.supervisor import processes_in
from tests.support.waiting import eventually

# Leaves an orphan in a session of its own that ignores SIGTERM.
ESCAPE = """{python} -c '
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={environment})
'"""


def escape(environment=None):
    return ESCAPE.format(python=psutil.Process().exe(), environment=environment)


def shell(folder, script):
    lines = []
    command = ChildCommand(["/bin/sh", "-c", script], folder, os.environ)
    return Child(command, lambda source, text: lines.append((source, text))), lines


async def test_output_and_exit_code_are_reported(tmp_path):
    child, lines = shell(tmp_path, r"echo out; printf 'caf\303\251 \377' >&2; exit 3")
    assert (await child.wait()).cause == "exited with code 3"
    assert sorted(lines) == [("stderr", "café �"), ("stdout", "out")]


async def test_an_endless_line_is_cut(tmp_path):
    child, lines = shell(tmp_path, "head -c 5000000 /dev/zero; echo; echo next")
    await child.wait()
    assert len(lines[0][1]) < 2 * MAX_OUTPUT_LINE_BYTES
    assert lines[1:] == [("stdout", "next")]


async def test_a_missing_program_is_named(tmp_path):
    child = Child(ChildCommand(["/no/such/program"], tmp_path, os.environ), lambda *_: None)
    assert "Cannot run /no/such/program" in str(await child.wait())


async def test_strays_end_when_the_child_dies(tmp_path):
    child, _ = shell(tmp_path, f"{escape()}; sleep 600 & kill -9 $$")
    assert "signal 9" in (await child.wait()).cause
    assert processes_in(tmp_path) == []


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux lets a process adopt orphans")
async def test_a_stray_with_no_environment_ends_too(tmp_path):
    child, _ = shell(tmp_path, escape(environment={}))
    assert (await child.wait()).cause == "exited with code 0"
    assert processes_in(tmp_path) == []


async def test_stopping_ends_a_child_that_ignores_sigterm_and_nothing_else(tmp_path):
    bystander = subprocess.Popen(["sleep", "600"], cwd=tmp_path)
    try:
        child, lines = shell(tmp_path, f"trap '' TERM; {escape()}; echo up; sleep 600")
        await eventually(lambda: lines)
        await child.stop()
        assert [process.pid for process in processes_in(tmp_path)] == [bystander.pid]
    finally:
        bystander.kill()
        bystander.wait()


async def test_the_tree_ends_when_the_guardian_is_killed(tmp_path):
    child, lines = shell(tmp_path, f"{escape()}; echo $PPID; sleep 600")
    await eventually(lambda: lines)
    psutil.Process(int(lines[0][1])).kill()
    await child.wait()
    assert processes_in(tmp_path) == []


async def test_stopping_during_the_spawn_leaves_nothing(tmp_path):
    child, _ = shell(tmp_path, "sleep 600")
    await child.stop()
    assert processes_in(tmp_path) == []
