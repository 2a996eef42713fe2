import asyncio
import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from b4tui.core.errors import B4Error
from b4tui.sdk.sandbox import (
    WORKSPACE,
    BubblewrapSandbox,
    SandboxPolicy,
    SandboxUnavailableError,
    SeedFile,
    bubblewrap,
)
from tests.support.sandboxes import require, type_into


@pytest.fixture
def provider(tmp_path):
    require("bwrap")
    return BubblewrapSandbox(scope="test", storage=tmp_path)


async def run(provider, command, **policy):
    sandbox = await provider.acquire("t", SandboxPolicy(**policy))
    return await sandbox.exec.run_command(command, WORKSPACE)


@pytest.mark.parametrize("closed", [False, True])
async def test_what_is_private_stays_hidden_inside_a_system_folder(monkeypatch, closed):
    require("bwrap")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        system = Path(name)
        system.chmod(0o755)
        for folder in ("tool", "srv/app", "home", "storage"):
            (system / folder).mkdir(parents=True)
            (system / folder / "file").touch()
        (system / "srv").chmod(0o700 if closed else 0o755)
        (system / "link").symlink_to("srv/app")
        monkeypatch.setattr(bubblewrap, "SYSTEM_FOLDERS", (*bubblewrap.SYSTEM_FOLDERS, name))
        monkeypatch.setenv("HOME", str(system / "home"))
        provider = BubblewrapSandbox(scope="test", storage=system / "storage")
        await provider.acquire("other", SandboxPolicy(), [SeedFile("file", b"")])
        result = await run(provider, f"find {name} -name file", hidden=[system / "link"])
        assert result.stdout == f"{name}/tool/file\n"


async def test_a_strict_umask_and_a_storage_that_was_removed_still_give_a_sandbox(
    provider, tmp_path
):
    umask = os.umask(0o077)
    try:
        assert (await run(provider, "echo $LANG > a; cat a")).stdout == "C.UTF-8\n"
        shutil.rmtree(tmp_path)
        assert (await run(provider, "touch b; ls")).stdout == "b\n"
    finally:
        os.umask(umask)


async def test_root_inside_is_not_root_outside(provider):
    checks = "echo $UID; [[ -r /etc/shadow ]] || echo closed; unshare --user true || echo flat"
    result = await run(provider, checks, run_as_non_root=False)
    assert result.stdout.split() == ["0", "closed", "flat"]
    assert (await run(provider, "id", run_as_non_root=(7, 8))).stdout.startswith(
        "uid=7(sandbox) gid=8(sandbox)"
    )


async def test_only_the_workspace_and_temporary_folders_are_writable(provider):
    places = "/ /usr /etc /dev /run /dev/shm /tmp /workspace /proc/1/mem /run/b4tui/variables"
    result = await run(provider, f"for p in {places}; do [[ -w $p ]] && echo $p; done")
    assert result.stdout.split() == ["/dev/shm", "/tmp", "/workspace"]
    assert "Seccomp:\t2" in (await run(provider, "cat /proc/self/status")).stdout


async def test_a_command_that_signals_its_group_ends_only_itself(provider):
    assert (await run(provider, "trap '' TERM; kill 0; sleep 0.1; echo on")).stdout == "on\n"


async def test_idle_threads_hold_no_process_or_descriptor(provider):
    us = psutil.Process()
    await run(provider, "true")
    children, descriptors = set(us.children()), us.num_fds()
    sandboxes = await asyncio.gather(
        *(provider.acquire(f"{n % 5}", SandboxPolicy()) for n in range(9))
    )
    assert len(set(sandboxes)) == 5
    await asyncio.gather(*(each.exec.run_command("sleep 60 &", WORKSPACE) for each in sandboxes))
    assert set(us.children()) <= children
    assert us.num_fds() <= descriptors


async def test_a_release_ends_a_command_in_flight(provider):
    sandbox = await provider.acquire("t", SandboxPolicy())
    running = asyncio.ensure_future(sandbox.exec.run_command("sleep 60", WORKSPACE))
    await asyncio.sleep(0)
    await provider.release("t")
    assert (await running).exit_code == 137


async def test_the_shell_has_a_terminal_and_reads_none_of_the_agents_files(provider):
    policy = SandboxPolicy(env={"GIVEN": "yes"})
    planted = [SeedFile(".bashrc", b"GIVEN=rc"), SeedFile(".inputrc", b'"3": "4"\n')]
    sandbox = await provider.acquire("t", policy, planted)
    keys = b'[[ $- = *m* ]] && echo "$GIVEN $PYTEST_CURRENT_TEST" > said; exit 3\n'
    assert type_into(await sandbox.shell_argv(), keys) == 3
    assert sandbox.filesystem.read_file(WORKSPACE / "said", 99) == b"yes \n"
    assert ".bash_history" not in sandbox.filesystem.list_dir(WORKSPACE)


@pytest.mark.parametrize(
    ("policy", "key"),
    [
        ({"image": "x"}, "environment.image"),
        ({"drop_all_capabilities": False}, "dropAllCapabilities"),
        ({"no_new_privileges": False}, "noNewPrivileges"),
        ({"read_only_root_filesystem": False}, "readOnlyRootFilesystem"),
        ({"run_as_non_root": (0, 5)}, "runAsNonRoot"),
        ({"memory_mb": 0}, "memoryMb"),
        ({"env": {"A; B": ""}}, "sandbox.env"),
        ({"env": {"A": "\0"}}, "sandbox.env"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused_by_name(policy, key):
    [refusal] = BubblewrapSandbox(scope="test").refusals(SandboxPolicy(**policy))
    assert key in refusal


async def test_the_preflight_says_that_memory_is_limited_for_each_process(provider, tmp_path):
    assert not (await provider.preflight(SandboxPolicy())).warnings
    assert "each process" in (await provider.preflight(SandboxPolicy(memory_mb=64))).warnings[0]
    assert not list(tmp_path.glob("*/threads/*"))


async def test_a_sandbox_that_cannot_start_says_why(provider, tmp_path, monkeypatch):
    for command, fault in (("a\0", "NUL"), (":" * 200_000, "Put it in a file")):
        with pytest.raises(B4Error, match=fault):
            await run(provider, command)
    with pytest.raises(SandboxUnavailableError, match=r"^Sandbox unavailable: .*\(B4_E2001\)$"):
        await run(provider, "true", pids_limit=1)

    (tmp_path / "file").touch()
    misplaced = BubblewrapSandbox(scope="test", storage=tmp_path / "file")
    assert "Not a directory" in (await misplaced.preflight(SandboxPolicy())).detail
    with pytest.raises(B4Error, match="needs a scope"):
        BubblewrapSandbox(scope=" ")

    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(bubblewrap, "_PATH", "")
    preflight = await provider.preflight(SandboxPolicy())
    assert not preflight.ok
    assert "Install the package bubblewrap" in preflight.detail
