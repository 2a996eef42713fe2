"""What a copy out of a sandbox writes on the host, and what it refuses to."""

import os
from contextlib import asynccontextmanager

import pytest

from b4tui.console.sandbox.copy_out import CHANGED_SINCE, plan_copy
from b4tui.console.sandbox.file_sources import InspectedFiles
from b4tui.console.session.services import Services
from b4tui.console.session.target import Target
from b4tui.core.app.summary import AppSummary
from b4tui.protocol.sandboxes import FileChange


class AnyName:
    """A server that has a file under whatever name it is asked for."""

    async def read(self, path, *, seeded=False):
        return b"inside\n"


@pytest.fixture
def plan(chat_app, monkeypatch):
    @asynccontextmanager
    async def services():
        opened = Services(Target(chat_app))
        monkeypatch.setattr(opened.stores, "summary", AppSummary)
        yield opened
        await opened.close()

    async def make(*changes, folder=chat_app.workspace, source=None):
        changes = [FileChange(c, "added") if isinstance(c, str) else c for c in changes]
        async with services() as opened:
            return await plan_copy(opened, source or AnyName(), changes, folder)

    return make


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def test_odd_names_links_and_devices_are_left_out(plan, tmp_path):
    names = ["../up", "a/../../up", str(tmp_path / "absolute"), "", ".", "a//b", "a/", "a\0b"]
    names += ["a\x1b[2Jb", "a\nb", "a\u202eb", "a\udcffb"]
    others = [
        FileChange("link", "added", "link", target="notes.txt"),
        FileChange("pipe", "added", "other"),
        FileChange("notes.txt", "removed"),
    ]
    made = await plan(*names, *others)
    assert (made.copies, len(made.left_out)) == ([], len(names) + len(others))


@pytest.mark.parametrize("when", ["before the plan", "after it"])
async def test_no_link_on_the_host_is_followed(plan, chat_app, tmp_path, when):
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    paths = ("folder/new", "folder/kept", "file", "dangling", "pipe")
    made = await plan(*paths)
    (chat_app.workspace / "folder").symlink_to(outside)
    (chat_app.workspace / "file").symlink_to(outside / "kept")
    (chat_app.workspace / "dangling").symlink_to(outside / "absent")
    os.mkfifo(chat_app.workspace / "pipe")
    made = await plan(*paths) if when == "before the plan" else made
    written, failed = made.write()
    assert (written, tree(outside)) == ([], {outside / "kept": b"kept"})
    assert ["is in the way" in each.reason for each in made.left_out + failed] == [True] * 5


async def test_a_hard_links_other_name_keeps_its_content(plan, chat_app, tmp_path):
    (tmp_path / "twin").hardlink_to(chat_app.workspace / "notes.txt")
    assert (await plan("notes.txt")).write()[0]
    assert (tmp_path / "twin").read_text() == "one\ntwo\nthree\n"


async def test_a_file_that_changed_after_it_was_shown_is_not_replaced(plan, chat_app):
    (chat_app.workspace / "deleted").write_text("old")
    made = await plan("notes.txt", "created", "deleted")
    (chat_app.workspace / "notes.txt").write_text("ONE\ntwo\nthree\n")
    (chat_app.workspace / "created").write_text("mine")
    (chat_app.workspace / "deleted").unlink()
    before = tree(chat_app.workspace)
    written, failed = made.write()
    assert (written, [each.reason for each in failed]) == ([], [CHANGED_SINCE] * 3)
    assert tree(chat_app.workspace) == before


async def test_what_is_written_is_what_was_shown(plan, chat_app):
    source = InspectedFiles({"bin/run": b"shown", "notes.txt": b"one\n"}, ())
    (chat_app.workspace / "notes.txt").chmod(0o640)
    changes = [FileChange(path, "added", executable=True) for path in source.files]
    made = await plan(*changes, source=source)
    source.files["bin/run"] = b"swapped"
    made.write()
    assert (chat_app.workspace / "bin/run").read_bytes() == b"shown"
    assert os.access(chat_app.workspace / "bin/run", os.X_OK)
    assert (chat_app.workspace / "notes.txt").stat().st_mode & 0o777 == 0o640


async def test_protected_paths_are_written_only_when_asked_for(plan, chat_app):
    guarded = [".env", "b4.config.py", ".b4/permissions.json", "src/app/x.txt", "loose.py"]
    guarded.append("workspace/.git/hooks/pre-commit")
    made = await plan(*guarded, "plain.txt", folder=chat_app.root)
    assert [copy.path for copy in made.write()[0]] == ["plain.txt"]
    assert b"inside\n" not in [tree(chat_app.root).get(chat_app.root / path) for path in guarded]
    assert [copy.path for copy in made.write(protected=True)[0]] == guarded
