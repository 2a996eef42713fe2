import asyncio
import os
import shutil
import time

import pytest

from b4tui.supervisor.watch import sources, watcher
from b4tui.supervisor.watch.sources import SourceSnapshot
from b4tui.supervisor.watch.watcher import Watcher
from tests.support.apps import write_app
from tests.support.waiting import PATIENCE_S, eventually

IGNORED = [
    ".b4/tui/x.py",
    "workspace/script.py",
    ".git/hooks/x.py",
    ".venv/lib/x.py",
    "env/lib/x.py",
    "node_modules/x/x.py",
    "src/__pycache__/x.pyc",
    ".mypy_cache/x.py",
    "src/app/chat/memory.md",
    "data/notes.json",
    "4913",
    ".b4.config.py.swp",
    "b4.config.py~",
    ".#b4.config.py",
    "#b4.config.py#",
    "b4.config.py___jb_tmp___",
]


class Saves:
    def __init__(self, root):
        self.root = root
        self.batches = []
        self.watcher = Watcher(root, self.batches.append, lambda notice: None, "python")

    async def collect(self, expected):
        """Every report so far. A last save of our own shows that no more are on their way."""
        await eventually(lambda: len(self.batches) >= expected)
        marker = self.root / "marker.py"
        marker.write_text(str(time.time_ns()))
        await eventually(lambda: any(marker in batch for batch in self.batches))
        batches = [{os.path.relpath(f, self.root) for f in b - {marker}} for b in self.batches]
        self.batches.clear()
        return [batch for batch in batches if batch]


@pytest.fixture
async def saves(tmp_path):
    files = {"src/app/chat/index.py": "a = 1", "env/pyvenv.cfg": "", "workspace/AGENTS.md": ""}
    app = write_app(tmp_path / ".hidden" / "workspace" / "app", files)
    saves = Saves(app.root)
    await saves.watcher.start([app.root / ".env"])
    await saves.collect(0)
    yield saves
    await saves.watcher.stop()


def in_place(path, text):
    path.write_text(text)


def by_rename(path, text):
    draft = path.with_name("draft.tmp")
    draft.write_text(text)
    draft.replace(path)


def like_vim(path, text):
    probe, backup = path.with_name("4913"), path.with_name(path.name + "~")
    probe.touch()
    probe.unlink()
    path.rename(backup)
    time.sleep(0.1)  # A slow disk.
    path.write_text(text)
    path.chmod(0o644)
    backup.unlink()


def with_a_pause(path, text):
    with path.open("w") as file:
        time.sleep(0.1)
        file.write(text)


@pytest.mark.parametrize("editor", [in_place, by_rename, like_vim, with_a_pause])
async def test_each_save_is_reported_once(saves, editor, monkeypatch):
    monkeypatch.setattr(watcher, "HALF_SAVED_S", PATIENCE_S)  # Load lengthens an editor's pause.
    for version in range(2):
        await asyncio.to_thread(editor, saves.root / "b4.config.py", f"config = {version}")
        assert await saves.collect(1) == [{"b4.config.py"}]


async def test_other_writes_are_not_saves(saves):
    for name in IGNORED:
        (saves.root / name).parent.mkdir(parents=True, exist_ok=True)
        (saves.root / name).write_text("x")
    (saves.root / os.fsdecode(b"not-text-\xff")).mkdir()
    assert await saves.collect(0) == []


async def test_new_replaced_and_removed_folders_are_followed(saves):
    tool = saves.root / "src/app/workspace/tools/find.py"
    expected = [{"src/app/workspace/tools/find.py"}]
    for _ in range(2):
        shutil.rmtree(tool.parent, ignore_errors=True)
        tool.parent.mkdir(parents=True)
        tool.write_text("a = 1")
        assert await saves.collect(1) == expected
        tool.write_text("a = 22")
        assert await saves.collect(1) == expected
    shutil.rmtree(tool.parent)
    assert await saves.collect(1) == expected


async def test_a_linked_env_file_is_watched_at_its_target(saves, tmp_path):
    target = tmp_path / "shared.env"
    target.write_text("A=1")
    (saves.root / ".env").symlink_to(target)
    assert await saves.collect(1) == [{".env"}]
    by_rename(target, "A=2")
    assert await saves.collect(1) == [{".env"}]


async def test_an_included_file_counts_from_when_it_was_read(saves):
    old, fresh = saves.root.parent / "old.env", saves.root.parent / "fresh.env"
    old.write_text("A=1")
    fresh.write_text("A=1")
    os.utime(old, ns=(0, 0))
    saves.watcher.include(old, read_at_ns=1)
    saves.watcher.include(fresh, read_at_ns=1)
    assert await saves.collect(1) == [{"../fresh.env"}]
    old.write_text("A=2")
    assert await saves.collect(1) == [{"../old.env"}]


def test_ignored_and_huge_trees_get_no_watches(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FOLDERS", 3)
    files = dict.fromkeys([*IGNORED[:6], "env/pyvenv.cfg", "src/app/index.py"], "")
    root = write_app(tmp_path, files | {f"data/{n}/x": "" for n in range(9)}).root
    snapshot = SourceSnapshot.take(root, [], "python")
    watched = {os.path.relpath(folder, root) for folder in snapshot.folders}
    assert watched == {".", "src", "src/app", "data", "data/0", "data/1"}
    assert snapshot.too_large == {root / "data"}
