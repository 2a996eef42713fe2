"""Each way out of the boundary, on files, sockets and processes that the test makes."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from b4tui.sdk.backends.boundary import engine, probe
from b4tui.sdk.backends.boundary.reach import Boundary, standard_reads
from b4tui.sdk.backends.jobs import Jobs

linux = pytest.importorskip("b4tui.sdk.backends.boundary.linux")

CALLS = (
    *("openat2", "socket", "io_uring_setup", "ioctl", "tgkill", "ptrace", "keyctl", "shmget"),
    *("pidfd_open", "pidfd_send_signal"),
)
# A kernel or a container may lack these, with no boundary at all.
OPTIONAL = {"io_uring", "keyring", "runtime by IPv6", "runtime by multipath"}


@pytest.fixture
def attempt(app, runner):
    """Runs attempts.py, and gives the ways that it tried and those that worked."""
    with ExitStack() as made:
        enter = made.enter_context
        outside = Path(enter(TemporaryDirectory())).resolve()  # Short enough for a socket's path.
        for name in ("file", "readable", "movable", "removable"):
            (outside / name).write_text("kept")
        stream, abstract = (enter(socket.socket(socket.AF_UNIX)) for _ in range(2))
        stream.bind(str(outside / "stream"))
        abstract.bind(f"\0{outside}")
        stream.listen()
        abstract.listen()
        enter(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(str(outside / "datagram"))
        listeners = [enter(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        listeners.append(enter(socket.socket(type=socket.SOCK_DGRAM)))
        listeners[2].bind(("127.0.0.1", 0))
        ports = [listener.getsockname()[1] for listener in listeners]
        ends = os.openpty()
        for end in ends:
            made.callback(os.close, end)
        victim = enter(subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0))
        shutil.copy(Path(__file__).with_name("attempts.py"), app.workspace)
        numbers = json.dumps({name: linux.seccompy.syscall_nr(name) for name in CALLS})
        targets = [outside, outside / "readable", os.ttyname(ends[1]), outside, victim.pid, *ports]
        line = shlex.join(map(str, [sys.executable, "-IS", "attempts.py", *targets, numbers]))

        async def run(*, unconfined=False, network=False):
            commands = runner(read=[str(outside / "readable")], network=network)
            commands.closed_ports = (ports[1],)
            result = await commands.run(line, unconfined=unconfined)
            assert result["exitCode"] == 0, result
            report = json.loads(result["stdout"])
            assert unconfined or (outside / "readable").read_text() == "kept"
            return set(report["tried"]), set(report["worked"])

        yield run


async def test_each_way_works_when_unconfined(attempt):
    tried, worked = await attempt(unconfined=True)
    assert tried - worked <= OPTIONAL


async def test_no_way_works_when_confined(attempt, abi):
    assert (await attempt())[1] == set()
    assert probe.open_ways(False) == []


@pytest.mark.parametrize("by_filter", [True, False])
async def test_the_network_opens_all_but_the_runtimes_port(attempt, abi, by_filter, monkeypatch):
    if by_filter and not linux.can_filter_sockets():
        pytest.skip("this kernel lets only root filter a socket")
    monkeypatch.setattr(linux, "can_filter_sockets", lambda: by_filter)
    fault = probe.engine_fault.__wrapped__(True)
    if abi < 4 and not by_filter:
        assert "cannot close the runtime's port" in fault
    else:
        opened = {"tcp", "udp"} | ({"tcp by fast open"} if by_filter else set())
        assert (fault, (await attempt(network=True))[1]) == ("", opened)


async def test_closing_the_port_by_landlock_lets_files_move(runner, monkeypatch):
    if linux.landlock_abi() < 4:
        pytest.skip("needs Linux 6.7")
    monkeypatch.setattr(linux, "can_filter_sockets", lambda: False)
    commands = runner(network=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        commands.closed_ports = (listener.getsockname()[1],)
        for line in ("mkdir d; touch f", "ln f d/f"):
            assert (await commands.run(line))["exitCode"] == 0


def test_the_thread_that_starts_a_command_does_not_open_the_runtime_to_it(app):
    boundary = Boundary(tuple(standard_reads([])), (app.workspace,), app.workspace)

    def spawn_and_linger():
        thread = f"/proc/{os.getpid()}/task/{linux.threading.get_native_id()}"
        process = subprocess.Popen(["cat", f"{thread}/environ"], stdout=subprocess.DEVNULL)
        process.wait()
        return process

    assert linux.start(spawn_and_linger, boundary, Jobs().add(confined=True)).returncode == 1


async def test_a_call_with_the_x32_bit_is_fatal(runner):
    call = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)"  # getpid
    result = await runner().run(shlex.join([sys.executable, "-IS", "-c", call]))
    assert result["exitCode"] == 128 + 31


def test_the_probe_finds_each_of_its_ways_when_nothing_confines(monkeypatch):
    monkeypatch.setattr(linux, "start", lambda spawn, *_: spawn())
    assert len(set(probe.open_ways(False)) - {"use io_uring"}) == 15


def test_the_probe_finds_what_an_old_landlock_leaves_to_the_filter(monkeypatch):
    rules = linux.Filter()
    rules.notify("socket", args={0: socket.AF_INET})
    monkeypatch.setattr(linux, "landlock_abi", lambda: 1)
    monkeypatch.setattr(linux, "_program", lambda *_: rules.program)
    assert probe.engine_fault.__wrapped__(False).replace(" use io_uring,", "") == (
        "a confined test program could still truncate a file, truncate a file by opening it, "
        "change a file's mode, reach a Unix socket, reach a Unix datagram socket, "
        "signal the runtime"
    )


def test_a_missing_or_broken_engine_is_a_fault(monkeypatch, tmp_path):
    from b4tui.sdk.backends.boundary import macos

    monkeypatch.setattr(linux, "landlock_abi", lambda: 0)
    assert "Linux 5.13" in probe.engine_fault.__wrapped__(False)

    refusing = tmp_path / "sandbox-exec"
    refusing.write_text("#!/bin/sh\necho 'unbound variable' >&2; exit 65\n")
    refusing.chmod(0o755)
    monkeypatch.setattr(macos, "SANDBOX_EXEC", str(refusing))
    monkeypatch.setattr(engine, "sys", type("Mac", (), {"platform": "darwin"}))
    assert "failed (unbound variable)" in probe.engine_fault.__wrapped__(False)


def test_a_folders_name_stays_out_of_the_seatbelt_profile():
    from b4tui.sdk.backends.boundary import macos

    odd = Path('/a")) (allow default) ;')
    _, _, profile, *rest = macos.wrap(["true"], Boundary((), (odd,), Path("/p"), True, (4321,)))
    assert "allow default" not in profile
    assert f"-DWRITE0={odd}" in rest
    assert profile.endswith('(deny network-outbound (remote ip "*:4321"))')
