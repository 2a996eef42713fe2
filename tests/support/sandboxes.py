"""Real bubblewrap and real Podman, with storage of their own and an image made on the spot."""

import os
import pty
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from b4tui.sdk.sandbox import DockerSandbox

IMAGE = "localhost/b4tui-test"
PROGRAMS = "bash sh cat chmod env head id ln ls mkdir mkfifo mknod rm seq sleep tail timeout true"

# runc and low limits work in the most places, such as inside another container.
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "{cgroups}"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/networks"
"""


def _cannot_run(reason):
    """Skip, or fail in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*programs):
    if absent := [name for name in programs if not shutil.which(name)]:
        _cannot_run(f"There is no {' or '.join(absent)} on PATH. `.ci/run` names the packages.")


def can_open_tun():
    return os.access("/dev/net/tun", os.R_OK | os.W_OK)


def require_network():
    require("slirp4netns")
    if not can_open_tun():
        _cannot_run("This user cannot open /dev/net/tun, which a sandbox's network needs.")


def require_podman():
    require("podman", "runc")
    if uid := os.geteuid():
        ours = Path(f"/sys/fs/cgroup/user.slice/user-{uid}.slice/user@{uid}.service")
        listed = ours / "cgroup.controllers"
        if not (listed.exists() and {"cpu", "memory", "pids"} <= set(listed.read_text().split())):
            _cannot_run("Without root, Podman's limits need cgroup v2, delegated to this user.")


def type_into(argv, keys):
    """Run a program on a terminal of its own, type `keys`, and give its exit code."""
    ours, theirs = pty.openpty()
    try:
        with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs) as program:
            seen = b""
            while b"bash" not in seen:  # The prompt.
                seen += os.read(ours, 4096)
            os.write(ours, keys)
        return program.returncode
    finally:
        os.close(ours)
        os.close(theirs)


class Podman:
    """A Podman that shares no image, container or setting with the user's."""

    def __init__(self, folder):
        self.folder = folder
        cgroups = "cgroupfs" if os.geteuid() == 0 else "systemd"
        settings = CONTAINERS_CONF.format(folder=folder, cgroups=cgroups)
        (folder / "containers.conf").write_text(settings)
        program = folder / "podman"
        program.write_text(
            f"#!/bin/sh\nexport CONTAINERS_CONF={folder}/containers.conf\n"
            f'exec podman --root {folder}/root --runroot {folder}/run --storage-driver vfs "$@"\n'
        )
        program.chmod(0o755)
        # slirp4netns, since a bridge would change this machine's interfaces and firewall.
        self.options = {"image": IMAGE, "command": str(program), "network": "slirp4netns"}

    def __call__(self, *arguments):
        argv = [self.options["command"], *map(str, arguments)]
        done = subprocess.run(argv, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def provider(self, storage, **options):
        return DockerSandbox(scope="test", storage=storage, **self.options | options)

    def containers(self):
        return self("ps", "--all", "--format", "{{.Names}}").split()

    def import_image(self):
        """An image of a few of this machine's programs, with the libraries that they load."""
        programs = {f"bin/{name}": shutil.which(name) for name in PROGRAMS.split()}
        loaded = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
        libraries = {path[1:]: path for path in re.findall(r"(/\S+) \(0x", loaded)}
        with tarfile.open(self.folder / "image.tar", "w", dereference=True) as tar:
            for name, path in (programs | libraries).items():
                tar.add(path, name)
        self("import", "--change", "ENV PATH=/bin", self.folder / "image.tar", IMAGE)

    def clear(self):
        self("rm", "--all", "--force", "--time=0")
        self("rmi", "--all", "--force")
        if os.geteuid():
            # Rootless, its files belong to subordinate ids, and a process keeps their namespace.
            self("unshare", "rm", "-rf", self.folder / "root/vfs/dir")
            os.kill(int((self.folder / "tmp/pause.pid").read_text()), signal.SIGKILL)


@contextmanager
def private_podman():
    # Not under pytest's folder, since Podman takes only a short path.
    with tempfile.TemporaryDirectory(prefix="b4tui-pm-", dir="/tmp") as folder:
        podman = Podman(Path(folder))
        podman.import_image()
        try:
            yield podman
        finally:
            podman.clear()
