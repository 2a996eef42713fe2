"""The contract that ships, on real bubblewrap and real Podman."""

import asyncio
import functools
import os
import tempfile
from contextlib import contextmanager

import pytest

from b4tui.runtime.errors import RequestError
from b4tui.runtime.sandboxes.contents import Inspection
from b4tui.sdk.sandbox import BubblewrapSandbox, SandboxPolicy
from b4tui.sdk.testing import SandboxProviderContract
from tests.support.sandboxes import can_open_tun, private_podman, require, require_podman

ORDINARY = 54321


class LocalContract(SandboxProviderContract):
    def test_an_allowed_network_leaves_out_the_hosts_loopback(self, rig):
        """Where this user can have no network, the refusal must say why and what to do."""
        if can_open_tun():
            super().test_an_allowed_network_leaves_out_the_hosts_loopback(rig)
        else:
            preflight = rig.wait(rig.provider.preflight(SandboxPolicy(network="allow")))
            assert not preflight.ok
            assert "/dev/net/tun" in preflight.detail
            assert preflight.detail.endswith("or remove sandbox.network")


class TestBubblewrap(LocalContract):
    @pytest.fixture(scope="class")
    @classmethod
    def make_provider(cls, tmp_path_factory):
        require("bwrap", "slirp4netns")
        storage = tmp_path_factory.mktemp("storage")
        return lambda: BubblewrapSandbox(scope="test", storage=storage)


class TestPodman(LocalContract):
    @pytest.fixture(scope="class")
    @classmethod
    def make_provider(cls, tmp_path_factory):
        require_podman()
        require("slirp4netns")
        storage = tmp_path_factory.mktemp('a, "b": c')
        with private_podman() as podman:
            yield lambda: podman.provider(storage)
            assert podman.containers() == []


@contextmanager
def ordinary_user():
    """Root stays the saved user, so this process can return to it. What it starts cannot."""
    groups = os.getgroups()
    os.setgroups([])
    os.setresgid(ORDINARY, ORDINARY, 0)
    os.setresuid(ORDINARY, ORDINARY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups(groups)


def with_tests_as_ordinary_user(cls):
    for name in (name for name in dir(cls) if name.startswith("test_")):
        setattr(cls, name, ordinary_user()(getattr(cls, name)))
    return cls


@pytest.mark.skipif(os.geteuid() != 0, reason="TestBubblewrap already runs as an ordinary user.")
@with_tests_as_ordinary_user
class TestBubblewrapWithoutRoot(LocalContract):
    @pytest.fixture(scope="class")
    @classmethod
    def make_provider(cls, tmp_path_factory):
        require("bwrap", "slirp4netns")
        # Loads every module now, since that user may not be able to read Python's.
        as_root = BubblewrapSandbox(scope="test", storage=tmp_path_factory.mktemp("storage"))
        asyncio.run(as_root.preflight(SandboxPolicy()))
        with tempfile.TemporaryDirectory(dir="/tmp") as storage:
            os.chown(storage, ORDINARY, ORDINARY)
            yield functools.partial(BubblewrapSandbox, scope="test", storage=storage)

    def test_an_inspection_leaves_out_no_locked_folder_in_silence(self, rig):
        sandbox = rig.acquire("inspected")
        rig.say("mkdir d; touch d/file", sandbox)
        for mode in ("0", "400"):
            rig.say(f"chmod {mode} d", sandbox)
            with pytest.raises(RequestError, match="/workspace/d"):
                Inspection().read(sandbox.filesystem)

    def test_folders_that_a_command_locked_are_still_destroyed(self, rig):
        rig.say("mkdir -p a/b/c /tmp/d/e; chmod 0 a/b/c a/b a /tmp/d .", rig.acquire("locked"))
        rig.wait(rig.provider.destroy("locked"))
        assert rig.wait(rig.provider.open_files("locked")) is None
