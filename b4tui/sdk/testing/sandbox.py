"""The contract of `sandbox.provider`.

Its commands need bash and coreutils. Each is bounded, and harmless even if nothing confines it.
"""

from __future__ import annotations

import asyncio
import os
import socket
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import psutil
import pytest

from b4tui.core.errors import B4Error
from b4tui.sdk.backends import CommandResult
from b4tui.sdk.sandbox import (
    TIMED_OUT,
    WORKSPACE,
    SandboxFiles,
    SandboxHandle,
    SandboxPolicy,
    SandboxProvider,
    SandboxUnavailableError,
    Seed,
    SeedFile,
    SeedLink,
)

T = TypeVar("T")

VALUE = 'it\'s "50%" $HOME `id` \\ \n日本語'
POLICY = SandboxPolicy(env={"GIVEN": VALUE}, memory_mb=64, pids_limit=32)
PATIENCE_S = 45


class SandboxRig:
    """A provider on one event loop. Tests share the thread "shared", since a start can be slow."""

    def __init__(self, provider: SandboxProvider, runner: asyncio.Runner) -> None:
        self.provider = provider
        self.threads: set[str] = set()
        self._runner = runner

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def acquire(
        self, thread_id: str = "shared", policy: SandboxPolicy = POLICY, seed: Seed = ()
    ) -> SandboxHandle:
        self.threads.add(thread_id)
        return self.wait(self.provider.acquire(thread_id, policy, seed))

    def run(self, command: str, sandbox: SandboxHandle | None = None) -> CommandResult:
        return self.wait((sandbox or self.acquire()).exec.run_command(command, WORKSPACE))

    def say(self, command: str, sandbox: SandboxHandle | None = None) -> str:
        """The output of a command that must succeed."""
        result = self.run(command, sandbox)
        assert result.exit_code == 0, result
        return result.stdout

    def files(self, thread_id: str) -> SandboxFiles:
        files = self.wait(self.provider.open_files(thread_id))
        assert files is not None
        return files


class SandboxProviderContract:
    """Give it a `make_provider` fixture of class scope: a function that makes the provider.

    Every provider that the function makes must have the same scope, as after a restart.
    """

    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls, make_provider: Callable[[], SandboxProvider]) -> Iterator[SandboxRig]:
        with asyncio.Runner() as runner:
            yield (rig := SandboxRig(make_provider(), runner))
            for thread_id in rig.threads:
                rig.wait(rig.provider.destroy(thread_id))

    # The lifecycle

    def test_the_preflight_passes(self, rig: SandboxRig) -> None:
        assert isinstance(rig.provider, SandboxProvider)
        preflight = rig.wait(rig.provider.preflight(POLICY))
        assert preflight.ok, preflight.detail

    def test_files_last_until_the_thread_is_destroyed(
        self, rig: SandboxRig, make_provider: Callable[[], SandboxProvider]
    ) -> None:
        thread_id, marker = "../a thread/日本語", _marker()
        assert rig.wait(rig.provider.open_files(thread_id)) is None
        first = rig.acquire(thread_id, seed=[SeedFile("kept", b"seeded")])
        rig.say(f"echo ' and changed' >> kept; (exec -a {marker} sleep 60) &>/dev/null &", first)
        rig.wait(rig.provider.release(thread_id))
        _wait_until(lambda: not _runs_on_host(marker))
        with pytest.raises(SandboxUnavailableError):
            rig.run("true", first)

        restarted = make_provider()
        rig.wait(restarted.clear_strays())
        second = rig.wait(restarted.acquire(thread_id, POLICY, [SeedFile("kept", b"again")]))
        try:
            assert rig.say("cat kept", second) == "seeded and changed\n"
        finally:
            rig.wait(restarted.destroy(thread_id))
        assert rig.wait(rig.provider.open_files(thread_id)) is None
        rig.wait(rig.provider.release(thread_id))
        rig.wait(rig.provider.destroy(thread_id))

    def test_a_seed_that_fails_leaves_no_files(self, rig: SandboxRig) -> None:
        def seed() -> Iterator[SeedFile]:
            yield SeedFile("half", b"")
            raise B4Error("the source changed")

        with pytest.raises(B4Error, match="the source changed"):
            rig.acquire("unseeded", seed=seed())
        assert rig.wait(rig.provider.open_files("unseeded")) is None

    def test_a_copy_is_whole_and_threads_stay_apart(self, rig: SandboxRig) -> None:
        seed: Seed = [SeedFile("bin/hi", b"#!/bin/sh\necho hi", True), SeedLink("etc", "/etc")]
        origin = rig.acquire("origin", seed=seed)
        rig.say("mkdir empty; echo 1 > bin/note; echo 1 > /tmp/origin", origin)
        rig.threads.add("fork")
        rig.wait(rig.provider.copy("origin", "fork"))
        assert _listing(rig.files("fork")) == _listing(origin.filesystem)
        assert _listing(origin.filesystem) == [
            ("bin", "folder", False, None),
            ("bin/hi", "file", True, None),
            ("bin/note", "file", False, None),
            ("empty", "folder", False, None),
            ("etc", "link", False, "/etc"),
        ]
        changes = "bin/hi && echo 2 >> bin/note && echo 2 > empty/new && ls /tmp"
        assert rig.say(changes, rig.acquire("fork")) == "hi\n"
        assert origin.filesystem.read_file(WORKSPACE / "bin/note", 9) == b"1\n"
        for source, target in (("origin", "fork"), ("unknown", "other")):
            with pytest.raises(B4Error):
                rig.wait(rig.provider.copy(source, target))
        assert rig.files("fork").read_file(WORKSPACE / "bin/note", 9) == b"1\n2\n"

    def test_clearing_strays_spares_a_live_sandbox(
        self, rig: SandboxRig, make_provider: Callable[[], SandboxProvider]
    ) -> None:
        rig.say("echo here > /tmp/live")
        rig.wait(make_provider().clear_strays())
        assert rig.say("cat /tmp/live") == "here\n"

    # Commands and files

    def test_a_command_gives_its_output_and_code(self, rig: SandboxRig) -> None:
        command = "[[ $BASH ]] && pwd; cat; printf '\\xff' > /dev/stderr; exit 125"
        assert rig.run(command) == CommandResult("/workspace\n", "\ufffd", 125)

    def test_output_is_bounded(self, rig: SandboxRig) -> None:
        assert 10_000 < len(rig.say("head -c 5000000 /dev/zero")) < 1_000_000

    def test_commands_and_file_methods_change_the_same_files(self, rig: SandboxRig) -> None:
        files, file = rig.acquire().filesystem, WORKSPACE / "new/deep/run"
        files.write_file(file, b"#!/bin/sh\n")
        rig.say("echo : >> new/deep/run && chmod 4755 new/deep/run && : > new/deep/other")
        assert files.read_file(file, 11) == b"#!/bin/sh\n:"
        files.write_file(file, b"#!/bin/sh\necho replaced")
        assert rig.say("new/deep/run && [[ ! -u new/deep/run ]]") == "replaced\n"
        assert sorted(files.list_dir(file.parent)) == ["other", "run"]
        assert [each.path for each in files.walk(WORKSPACE / "new", [file.parent])] == []
        files.remove(WORKSPACE / "new")
        with pytest.raises(FileNotFoundError):
            files.stat(file)

    def test_no_link_leads_a_file_method_onto_the_host(self, rig: SandboxRig) -> None:
        files, links = rig.acquire().filesystem, WORKSPACE / "links"
        with tempfile.TemporaryDirectory() as host:
            (secret := Path(host, "secret")).write_text("of the host")
            rig.say(
                f"mkdir links; cd links; ln -s {host} folder; ln -s {secret} file; mkfifo pipe;"
                f"ln -s {'../' * 30}{secret} up; ln -s loop loop; ln -s /workspace/links/x inside"
            )
            assert files.real_path(links / "inside") == links / "x"
            assert files.real_path(links / "up") == secret
            with pytest.raises(OSError, match="loop"):
                files.real_path(links / "loop")
            climbing = links / ("../" * 30) / str(secret)[1:]
            named = (links / name for name in ("folder/secret", "file", "up", "pipe"))
            for path in (secret, climbing, *named):
                assert _is_refused(files.read_file, path, 99)
                assert _is_refused(files.write_file, path, b"changed")
            assert _is_refused(files.write_file, links / "folder/new/file", b"")
            assert _is_refused(files.list_dir, links / "folder")
            assert _is_refused(files.stat, links / "folder/secret")
            assert _is_refused(files.remove, links / "folder/secret")
            assert {each.kind for each in files.walk(links)} == {"link", "other"}
            files.remove(links)
            assert list(Path(host).iterdir()) == [secret]
            assert secret.read_text() == "of the host"

    # Isolation

    def test_nothing_of_the_host_is_in_sight(self, rig: SandboxRig) -> None:
        with tempfile.NamedTemporaryFile() as file:
            assert rig.run(f"[[ -e {file.name} ]]").exit_code == 1
        command_line = "\0".join(psutil.Process().cmdline())
        seen = rig.run("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ; env").stdout
        assert "/proc/" in seen
        assert command_line not in seen
        assert "PYTEST_CURRENT_TEST" in os.environ
        assert "PYTEST_CURRENT_TEST" not in seen

    def test_variables_arrive_whole_and_stay_off_command_lines(self, rig: SandboxRig) -> None:
        assert rig.say('printf %s "$GIVEN|$HOME"') == f"{VALUE}|/workspace"
        assert not any("50%" in word for word in rig.wait(rig.acquire().shell_argv()))

    def test_it_is_hardened_by_default(self, rig: SandboxRig) -> None:
        lines = rig.say("echo Uid: $UID; cat /proc/self/mounts /proc/self/status").splitlines()
        words = [line.split() for line in lines]
        assert words[0] != ["Uid:", "0"]
        assert ["CapBnd:", "0" * 16] in words
        assert ["NoNewPrivs:", "1"] in words
        assert [each[3].split(",")[0] for each in words if each[1:2] == ["/"]][-1] == "ro"

    def test_a_denied_network_reaches_nothing(self, rig: SandboxRig) -> None:
        assert not _reaches(rig, rig.acquire(), "127.0.0.1")
        assert not _reaches(rig, rig.acquire(), _own_address())

    def test_an_allowed_network_leaves_out_the_hosts_loopback(self, rig: SandboxRig) -> None:
        sandbox = rig.acquire("connected", replace(POLICY, network="allow"))
        assert not _reaches(rig, sandbox, "127.0.0.1")
        assert _reaches(rig, sandbox, _own_address())
        assert not _reaches(rig, rig.acquire("connected"), _own_address())

    def test_a_network_list_is_enforced_or_refused(self, rig: SandboxRig) -> None:
        address = _own_address()
        for policy, is_reached in (
            (replace(POLICY, network="allow", denylist=[f"{address}/32"]), False),
            (replace(POLICY, allowlist=[f"{address}/32"]), True),
        ):
            if sandbox := _unless_refused(rig, policy, "list"):
                assert _reaches(rig, sandbox, address) == is_reached

    # Limits

    def test_a_memory_hog_is_stopped(self, rig: SandboxRig) -> None:
        hog = "head -c {0}M /dev/zero | tail -c {0}M > /dev/null"
        assert rig.run(hog.format(200)).exit_code != 0
        rig.say(hog.format(8))

    def test_too_many_processes_are_stopped(self, rig: SandboxRig) -> None:
        # With sh, since bash would wait for room and try again.
        crowd = "for n in $(seq 64); do sleep 20 >/dev/null 2>&1 & echo $n; done"
        started = rig.run(f"exec sh -c '{crowd}'").stdout.split()
        assert 16 < len(started) < POLICY.pids_limit
        assert rig.say("echo usable") == "usable\n"
        rig.wait(rig.provider.release("shared"))

    def test_a_long_command_is_stopped_with_all_that_it_started(self, rig: SandboxRig) -> None:
        sandbox, marker = rig.acquire("slow", replace(POLICY, timeout_ms=3000)), _marker()
        loop = f"trap '' TERM HUP; (exec -a {marker} sleep 60) & while ((SECONDS < 60))"
        result = rig.run(f"echo begun; set -m; {loop}; do sleep 0.1; done", sandbox)
        assert (result.stdout, result.exit_code) == ("begun\n", TIMED_OUT)
        assert "time limit" in result.stderr
        assert not _runs_on_host(marker)
        assert marker not in rig.say("cat /proc/[0-9]*/cmdline", sandbox)

    def test_a_cancelled_command_is_stopped(self, rig: SandboxRig) -> None:
        sandbox, marker = rig.acquire(), _marker()

        async def cancel() -> None:
            command = f": > {marker}; exec -a {marker} sleep 60"
            running = asyncio.ensure_future(sandbox.exec.run_command(command, WORKSPACE))
            listing = sandbox.filesystem.list_dir
            await asyncio.to_thread(_wait_until, lambda: marker in listing(WORKSPACE))
            running.cancel()
            await asyncio.wait([running])

        rig.wait(cancel())
        assert not _runs_on_host(marker)
        assert marker not in rig.say("cat /proc/[0-9]*/cmdline")

    def test_a_share_of_processors_is_enforced_or_refused(self, rig: SandboxRig) -> None:
        if sandbox := _unless_refused(rig, replace(POLICY, cpus=0.25), "cpus"):
            busy = "TIMEFORMAT=%P; time while ((SECONDS < 2)); do :; done"
            assert float(rig.run(busy, sandbox).stderr) < 40

    def test_a_disk_limit_is_enforced_or_refused(self, rig: SandboxRig) -> None:
        if sandbox := _unless_refused(rig, replace(POLICY, disk_gb=0.02), "diskGb"):
            assert rig.run("head -c 60M /dev/zero > large", sandbox).exit_code != 0


def _unless_refused(rig: SandboxRig, policy: SandboxPolicy, key: str) -> SandboxHandle | None:
    """A sandbox with this policy, or None once it has been refused by the name of its key."""
    if not (refusals := rig.provider.refusals(policy)):
        return rig.acquire(key, policy)
    assert key in refusals[0]
    with pytest.raises(SandboxUnavailableError, match=key):
        rig.acquire(key, policy)
    assert not rig.wait(rig.provider.preflight(policy)).ok
    return None


def _is_refused(method: Callable[..., object], *arguments: object) -> bool:
    try:
        method(*arguments)
    except OSError:
        return True
    return False


def _listing(files: SandboxFiles) -> list[tuple[str, str, bool, str | None]]:
    return [
        (str(each.path.relative_to(WORKSPACE)), each.kind, each.executable, each.target)
        for each in files.walk(WORKSPACE)
    ]


def _reaches(rig: SandboxRig, sandbox: SandboxHandle, address: str) -> bool:
    """Whether a command can connect to a listener that this test opens on the host."""
    with socket.create_server((address, 0)) as listener:
        target = f"/dev/tcp/{address}/{listener.getsockname()[1]}"
        return rig.run(f"timeout 5 bash -c ': > {target}'", sandbox).exit_code == 0


def _own_address() -> str:
    for addresses in psutil.net_if_addrs().values():
        for each in addresses:
            if each.family == socket.AF_INET and not each.address.startswith("127."):
                return each.address
    pytest.skip("This machine has no address but loopback.")


def _marker() -> str:
    return f"contract-{os.urandom(6).hex()}"


def _runs_on_host(marker: str) -> bool:
    return any((p.info["cmdline"] or [""])[0] == marker for p in psutil.process_iter(["cmdline"]))


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
