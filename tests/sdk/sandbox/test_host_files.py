"""What a command can do to its folder while the host reads it."""

import os
import stat
from contextlib import suppress

import pytest

from b4tui.core.errors import B4Error
from b4tui.sdk.sandbox import WORKSPACE, SeedFile, SeedLink
from b4tui.sdk.sandbox.host_files import MAX_DEPTH
from b4tui.sdk.sandbox.storage import SandboxStorage

US = (os.geteuid(), os.getegid())
FILE = WORKSPACE / "folder/file"
METHODS = {
    "read": lambda storage: storage.files("t").read_file(FILE, 99),
    "write": lambda storage: storage.files("t").write_file(FILE, b"changed"),
    "list": lambda storage: storage.files("t").list_dir(FILE.parent),
    "walk": lambda storage: list(storage.files("t").walk(WORKSPACE)),
    "remove": lambda storage: storage.files("t").remove(FILE.parent),
    "copy": lambda storage: storage.copy("t", "fork"),
}


@pytest.fixture
def storage(tmp_path):
    return SandboxStorage("test", tmp_path / "storage")


@pytest.mark.parametrize("swap", ["folder", "file", "pipe"])
@pytest.mark.parametrize("method", METHODS)
def test_a_swap_before_any_open_never_leads_to_the_host(storage, tmp_path, method, swap):
    """Races, without luck: each round makes the swap just before a later `open`."""
    (host := tmp_path / "host").mkdir()
    for name in ("file", "secret"):
        (host / name).write_text("secret")
    folder, real_open = storage.workspace("t") / "folder", os.open

    def make_swap():
        if swap == "folder":
            folder.rename(storage.draft_path())
            folder.symlink_to(host)
        else:
            (folder / "file").unlink()
            os.mkfifo(folder / "file") if swap == "pipe" else (folder / "file").symlink_to(
                host / "file"
            )

    def swapping_open(*arguments, **options):
        nonlocal opens_left
        if (opens_left := opens_left - 1) == -1:
            with suppress(FileNotFoundError):
                make_swap()
        return real_open(*arguments, **options)

    for opens_left in range(99):
        storage.prepare("t", [SeedFile("folder/file", b"ours")], US)
        with pytest.MonkeyPatch.context() as patch, suppress(OSError, B4Error):
            patch.setattr(os, "open", swapping_open)
            result = METHODS[method](storage)
            assert "secret" not in repr(result)
            assert method != "read" or result == b"ours"
        with suppress(OSError):
            assert (fork := storage.files("fork")) is None or fork.read_file(FILE, 99) == b"ours"
        assert [each.read_text() for each in host.iterdir()] == ["secret"] * 2
        storage.remove("t")
        storage.remove("fork")
        if opens_left >= 0:
            return
    pytest.fail("the method never ran to its end")


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can make a device.")
def test_a_device_is_not_read(storage):
    files = storage.prepare("t", [], US)
    os.mknod(storage.workspace("t") / "zero", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    with pytest.raises(OSError, match="not a regular file: '/workspace/zero'"):
        files.read_file(WORKSPACE / "zero", 9)


def test_a_seed_cannot_write_outside(storage, tmp_path):
    for seed in (
        [SeedLink("out", str(tmp_path)), SeedFile("out/leak", b"")],
        [SeedFile("../../../../../leak", b"")],
        [SeedFile(str(tmp_path / "leak"), b"")],
    ):
        with pytest.raises(OSError, match="leak"):
            storage.prepare("t", seed, US)
    assert not list(tmp_path.rglob("leak"))


def test_folders_of_any_depth_are_removed_but_not_walked(storage):
    files = storage.prepare("t", [SeedFile("d/" * 1500 + "file", b"")], US)
    with pytest.raises(OSError, match=f"over {MAX_DEPTH} deep"):
        list(files.walk(WORKSPACE))
    storage.remove("t")
    assert not list(storage.folder.rglob("d"))


def test_a_sparse_file_cannot_make_a_copy_fill_the_disk(storage, monkeypatch):
    storage.prepare("t", [SeedFile("sparse", b"")], US)
    os.truncate(storage.workspace("t") / "sparse", 2**20)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(B4Error, match="Cannot copy /workspace/sparse: No space"):
        storage.copy("t", "fork")
    assert storage.files("fork") is None
