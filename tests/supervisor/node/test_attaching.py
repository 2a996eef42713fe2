"""A Node app among others: the user's own `b4 dev`, and a monorepo's packages."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from b4tui.supervisor.runtimes import attaching
from b4tui.supervisor.runtimes.attaching import find_running_dev
from tests.supervisor.node.test_supervising import serving
from tests.support.apps import write_files
from tests.support.supervisor import processes_in, save, supervised
from tests.support.waiting import eventually


@contextmanager
def users_dev(root, **variables):
    """Started as `npm run dev` would, with no port named."""
    command = [root.parent / "node_modules/.bin/b4", "dev"]
    options = {"cwd": root, "env": os.environ | variables, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as dev:
        dev.url = next(line.split()[-1] for line in dev.stdout if "ready at" in line)
        try:
            yield dev
        finally:
            dev.terminate()


def add_packages(app):
    """The app imports `prompts` by path, and depends on `auth`, which depends on `tokens`."""
    packages = app.root.parent / "packages"
    files = {
        "prompts/index.ts": 'export default "Be kind."',
        "prompts/package.json": '{"type": "module"}',
        "auth/package.json": '{"dependencies": {"tokens": "workspace:*"}}',
        "tokens/src/index.ts": "export default 1",
    }
    write_files(packages, files)
    for name in ("auth", "tokens"):
        (app.root.parent / "node_modules" / name).symlink_to(packages / name)
    save(app, "package.json", '{"type": "module", "dependencies": {"auth": "workspace:*"}}')
    save(app, "b4.config.ts", 'import "../packages/prompts/index.ts"\nexport default {}')
    return packages


async def test_an_edit_to_a_workspace_package_reloads(app):
    packages = add_packages(app)
    async with supervised(app) as running:
        served = [(await serving(running))["pid"]]
        for name in ("prompts/index.ts", "tokens/src/index.ts"):
            (packages / name).write_text('export default "Be brief."')
            await running.next("reloading", detail=f"../packages/{name}")
            served.append((await serving(running))["pid"])
        assert len(set(served)) == 3
        assert running.log_text.count("Relaunching") == 2


async def test_the_users_own_dev_is_followed_and_never_ended(app, monkeypatch):
    monkeypatch.setattr(attaching, "SEARCH_S", 0.05)
    packages = add_packages(app)
    with users_dev(app.root, B4_PERMISSIONS_MODE="bypass") as dev:
        async with supervised(app, env_file=Path("staging.env")) as running:
            assert "leave out --env-file" in (await running.next("failed")).detail
        async with supervised(app) as running:
            first = await serving(running, shared=True, url=dev.url)
            assert first["parent"] == dev.pid
            assert running.supervisor.description.permissions_mode == "bypass"
            assert running.supervisor.runs_ended_by_leaving(1, 1) == 0

            (packages / "prompts/index.ts").write_text('export default "Be brief."')
            second = await serving(running, url=dev.url)
            assert (second["parent"], second["pid"] != first["pid"]) == (dev.pid, True)

            monkeypatch.setattr(attaching, "RESTART_S", 0)
            save(app, "b4.config.ts", "export default { a: 1 oops }")
            assert (await running.next("failed")).detail.startswith("b4.config.ts:1: Expected")
            monkeypatch.setattr(attaching, "RESTART_S", 60)
            save(app, "b4.config.ts", "export default {}")
            await serving(running)

            dev.terminate()
            await running.next("crashed")
            with users_dev(app.root) as again:
                assert (await serving(running, url=again.url))["parent"] == again.pid
            await running.next("crashed")
            running.supervisor.reload_now()
            await running.next("ready", shared=False)
    assert processes_in(app.root) == []


async def test_another_apps_dev_and_an_orphan_are_not_attached_to(app):
    other = Path(shutil.copytree(app.root, app.root.with_name("other")))
    with users_dev(other):
        assert find_running_dev(app) is None
    with users_dev(app.root) as dev:
        (child,) = psutil.Process(dev.pid).children()
        try:
            dev.kill()
            dev.wait()
            async with supervised(app) as running:
                assert f"`kill {child.pid}`" in (await running.next("failed")).detail
        finally:
            with suppress(psutil.Error):
                child.kill()
    await eventually(lambda: not processes_in(app.root))
