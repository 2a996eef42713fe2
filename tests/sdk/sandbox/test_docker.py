import asyncio
import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from b4tui.core.errors import B4Error
from b4tui.sdk.sandbox import WORKSPACE, DockerSandbox, SandboxPolicy, SandboxUnavailableError
from tests.support.sandboxes import private_podman, require_network, require_podman, type_into
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def podman():
    require_podman()
    with private_podman() as podman:
        yield podman


async def test_one_container_with_its_hardening_turned_off(podman, tmp_path):
    provider, after_reload = podman.provider(tmp_path), podman.provider(tmp_path)
    policy = SandboxPolicy(
        drop_all_capabilities=False,
        no_new_privileges=False,
        read_only_root_filesystem=False,
        run_as_non_root=False,
    )
    sandbox = await provider.acquire("t", policy)

    def run(command):
        return sandbox.exec.run_command(command, WORKSPACE)

    result = await run("echo $UID > /new && cat /new /proc/self/status; mknod x c 1 5; (true &)")
    assert result.stdout.startswith("0\n")
    assert "NoNewPrivs:\t0" in result.stdout
    assert f"CapEff:\t{'0' * 16}" not in result.stdout
    assert "Operation not permitted" in result.stderr
    assert "zombie" not in (await run("cat /proc/[0-9]*/status")).stdout

    first, second = (asyncio.ensure_future(run(f"echo >> {n}; sleep 60")) for n in "ab")
    await eventually(lambda: len(sandbox.filesystem.list_dir(WORKSPACE)) == 2)
    first.cancel()
    assert "The container was ended" in (await second).stderr
    assert (await run("cat b")).stdout == "\n"

    assert type_into(await sandbox.shell_argv(), b"[[ -e b && $- = *m* ]] && exit 3; exit\n") == 3
    assert sorted(sandbox.filesystem.list_dir(WORKSPACE)) == ["a", "b"]

    await after_reload.destroy("t")
    assert podman.containers() == []
    await provider.release("t")


@pytest.mark.parametrize(
    ("change", "fault"),
    [("--memory*/--quiet", "enforce sandbox.resources.memoryMb"), ("--user=*/--user=5", "owner")],
)
async def test_a_setting_that_the_engine_drops_is_an_error(podman, tmp_path, change, fault):
    careless = ["bash", "-c", f'exec "$0" "${{@/#{change}}}"', podman.options["command"]]
    provider = podman.provider(tmp_path, command=careless)
    with pytest.raises(SandboxUnavailableError, match=fault):
        await provider.acquire("t", SandboxPolicy(memory_mb=64))
    assert podman.containers() == []


@pytest.mark.parametrize("network", ["slirp4netns:allow_host_loopback=true", "ns:/proc/{}/ns/net"])
async def test_a_network_that_leads_to_the_hosts_loopback_is_refused(podman, tmp_path, network):
    require_network()
    if network.startswith("ns:") and os.geteuid():
        pytest.skip("Only root's containers can join a network namespace of the host.")
    provider = podman.provider(tmp_path, network=network.format(os.getpid()))
    with pytest.raises(SandboxUnavailableError, match="network leads to this machine's loopback"):
        await provider.acquire("t", SandboxPolicy(network="allow"))
    assert podman.containers() == []


async def test_a_memory_hog_leaves_no_file_in_the_apps_folder(podman, tmp_path, monkeypatch):
    (app := tmp_path / "app").mkdir()
    monkeypatch.chdir(app)
    provider = podman.provider(tmp_path, command=os.path.relpath(podman.options["command"]))
    sandbox = await provider.acquire("t", SandboxPolicy(memory_mb=32))
    hog = await sandbox.exec.run_command("head -c 99M /dev/zero | tail -c 99M >&-", WORKSPACE)
    await provider.release("t")
    assert (hog.exit_code, list(app.iterdir())) == (137, [])


async def test_a_container_whose_monitor_was_killed_ends_and_is_removed(podman, tmp_path):
    provider = podman.provider(tmp_path)
    sandbox = await provider.acquire("t", SandboxPolicy())
    fields = "{{.Id}} {{.State.ConmonPid}} {{.State.Pid}}"
    container, *pids = podman("inspect", "--latest", "--format", fields).split()
    monitor, init = (psutil.Process(int(pid)) for pid in pids)
    sandbox._init.popen.kill()
    monitor.kill()
    with suppress(psutil.NoSuchProcess):
        await eventually(lambda: init.status() == psutil.STATUS_ZOMBIE)
    await provider.release("t")
    subprocess.run(["runc", "delete", container], capture_output=True)  # Podman leaves its record.
    assert podman.containers() == []


async def test_a_missing_image_or_engine_is_named(podman, tmp_path):
    preflight = await podman.provider(tmp_path, image="localhost/none").preflight(SandboxPolicy())
    assert not preflight.ok
    assert "pull localhost/none" in preflight.detail
    absent = podman.provider(tmp_path, command=str(tmp_path / "docker"))
    assert "cannot run" in (await absent.preflight(SandboxPolicy())).detail
    await absent.clear_strays()


async def test_a_closed_tun_device_is_named_and_the_image_is_not_blamed(tmp_path):
    # As rootless Podman 4.3 says it.
    said = r'Error: /usr/bin/slirp4netns failed: "open(\"/dev/net/tun\"): Permission denied"'
    script = '[ "$1" != run ] || { echo "$0" >&2; exit 127; }; uname -r'
    engine = ["sh", "-c", script, said]
    provider = DockerSandbox(scope="test", image="base", command=engine, storage=tmp_path)
    preflight = await provider.preflight(SandboxPolicy(network="allow"))
    assert preflight.detail.startswith("its network needs /dev/net/tun")
    assert "pull" not in preflight.detail


def test_a_thread_gets_only_an_allowed_image():
    provider = DockerSandbox(scope="test", image="base", images=lambda name: name != "other")
    refused = [
        n
        for n in ("base", "ours", "other", "--privileged")
        if provider.refusals(SandboxPolicy(image=n))
    ]
    assert refused == ["other", "--privileged"]
    assert DockerSandbox(scope="test", image="base").refusals(SandboxPolicy(image="ours"))
    with pytest.raises(B4Error, match="answer its own prompts"):
        DockerSandbox(scope="test", image="base", network="host")


@contextmanager
def docker_client(config, answers=None):
    """Docker's own client, and the containers that it asks for.

    No engine runs here, so a server of ours gives `answers` by the path's end, and starts nothing.
    """
    if not shutil.which("docker"):
        pytest.skip("There is no docker client on PATH.")
    asked = []

    class Engine(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Api-Version", "1.45")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(json.dumps(answers[self.path.rpartition("/")[2]]).encode())

        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(500)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Engine) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        host = f"--host=tcp://127.0.0.1:{server.server_port}"
        try:
            yield ["docker", f"--config={config}", host], asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("kernel", "system", "network", "is_refused"),
    [
        ("6.10.14-linuxkit", "Docker Desktop", None, True),
        (os.uname().release, "Docker Desktop", None, True),
        ("6.8.0-other", "Ubuntu 24.04", "open", True),
        ("6.10.14-linuxkit", "Docker Desktop", "closed", False),
        (os.uname().release, "Ubuntu 24.04", None, False),
    ],
)
async def test_a_virtual_machine_gives_only_an_internal_network(
    tmp_path, kernel, system, network, is_refused
):
    info = {"KernelVersion": kernel, "OperatingSystem": system}
    answers = {"info": info, "open": {"Internal": False}, "closed": {"Internal": True}}
    with docker_client(tmp_path, answers) as (command, asked):
        provider = DockerSandbox(
            scope="s", image="base", command=command, network=network, storage=tmp_path
        )
        with pytest.raises(SandboxUnavailableError) as refusal:
            await provider.acquire("t", SandboxPolicy(network="allow"))
    assert ("virtual machine" in str(refusal.value), not asked) == (is_refused, is_refused)


async def test_what_dockers_own_client_asks_its_engine_for(tmp_path):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "u:pw@proxy"}}}')
    with docker_client(tmp_path, {"json": []}) as (command, asked):
        provider = DockerSandbox(
            scope="s", image="base", command=command, storage=tmp_path / 'a,"b'
        )
        preflight = await provider.preflight(SandboxPolicy(memory_mb=64, cpus=0.5))
    assert not preflight.ok
    assert asked, preflight.detail
    [container] = asked
    assert "pw@proxy" not in json.dumps(container)
    assert container["StdinOnce"]
    assert not container["User"].startswith("0")
    assert container["HostConfig"]["Mounts"][0]["Source"].startswith(str(tmp_path / 'a,"b'))
    expected = {
        "AutoRemove": True,
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "PidsLimit": 512,
        "Memory": 2**26,
        "MemorySwap": 2**26,
        "NanoCpus": 500_000_000,
    }
    assert {key: container["HostConfig"][key] for key in expected} == expected
