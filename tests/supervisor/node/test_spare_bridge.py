"""The spare bridge: a reload imports no library, and never describes the app with an old one."""

import asyncio
import json
import subprocess

import pytest

from b4tui.console.session.target import Target
from b4tui.supervisor.bridge_process import describe_app
from b4tui.supervisor.node.spare_bridge import SpareBridge
from tests.support.apps import write_files
from tests.support.console import open_model
from tests.support.supervisor import processes_in, save, supervised
from tests.support.waiting import eventually

CONFIG = """
import { version } from "@b4run/core"
export default { version, season: process.env.SEASON, spare: process.argv.includes("--spare") }
"""


@pytest.fixture
def install(app, node, tmp_path):
    """Link a version of B4's core, as pnpm does. It leaves a mark when a spare imports it."""
    if subprocess.run([node, "-e", "require('node:module').registerHooks({})"]).returncode:
        pytest.skip("A spare needs Node 22.15, and B4 itself needs 24")

    def link(version, folder="store"):
        entry = {"default": "./index.mjs"}
        files = {
            "package.json": json.dumps({"exports": {".": entry, "./node": entry}}),
            "index.mjs": f"""
                import {{ writeFileSync }} from "node:fs"
                if (process.argv.includes("--spare")) writeFileSync("../imported", "")
                export const version = {version}
            """,
        }
        package = write_files(tmp_path / "node_modules" / folder, files)
        place = tmp_path / "node_modules/@b4run/core"
        place.parent.mkdir(exist_ok=True)
        place.unlink(missing_ok=True)
        place.symlink_to(package)

    link(1)
    write_files(app.root, {"b4.config.ts": CONFIG})
    return link


async def test_a_spare_is_used_only_if_a_new_process_would_be_the_same(app, install, tmp_path):
    spare, mark = SpareBridge(), tmp_path / "imported"

    async def config_after(change):
        spare.start()
        await eventually(mark.exists)
        mark.unlink()
        change()
        return (await describe_app(app, spare=spare)).config

    await describe_app(app, spare=spare)
    aliased = {
        "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}}}',
        "lib/more.ts": "export default 7",
        "b4.config.ts": 'import more from "@/more"'
        + CONFIG.replace("{ version,", "{ more, version,"),
    }
    assert await config_after(lambda: write_files(app.root, aliased)) == {
        "more": 7,
        "version": 1,
        "spare": True,
    }
    assert (await config_after(lambda: install(2)))["version"] == 2
    assert (await config_after(lambda: install(3, "elsewhere")))["version"] == 3
    assert (await config_after(lambda: save(app, ".env", "SEASON=fall")))["season"] == "fall"
    assert processes_in(app.root) == []


async def test_a_reload_takes_the_spare_and_leaving_ends_the_next(app, install):
    async with supervised(app) as running:
        await running.next("ready")
        save(app, "b4.config.ts", CONFIG.replace("{ version,", "{ version: 9,"))
        await running.next("ready")
        assert running.supervisor.description.config == {"version": 9, "spare": True}
    assert processes_in(app.root) == []


async def test_the_console_evaluates_nothing_beside_a_reload(app):
    async with open_model(Target(app), "/garden") as model:
        connection, stores = model.services.connection, model.services.stores
        await connection.client()
        before, during = await asyncio.to_thread(stores.summary), []

        def edit_and_look():
            if connection.status.phase == "reloading" and not during:
                save(
                    app,
                    "b4.config.ts",
                    'export default { permissions: { deny: { bash: ["rm"] } } }',
                )
                during.append(stores.summary())

        connection.changed.connect(edit_and_look)
        connection.reload_now()
        await eventually(lambda: during)
        await connection.client()
        assert during == [before]
        assert await asyncio.to_thread(stores.summary) != before
