"""Reading a Node app with real Node and tsx."""

import json
import shutil

import pytest

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.supervisor.bridge_process import describe_app
from tests.support import recordings
from tests.support.apps import write_files
from tests.support.terminal import run


async def test_a_config_is_code_and_only_its_data_comes_back(app, node_reports):
    node_reports("v20.1.0")
    files = {
        "settings.ts": "export const lines: number = 4",
        "other.env": "DB_PASSWORD=hunter2hunter2\nMODE=bypass",
        "b4.config.ts": """
            import { lines } from "./settings.js"
            class Saver { url = process.env.DB_PASSWORD }
            console.log('{"event": "failed"}')
            export default {
              env: "./other.env",
              toolOutput: { previewLines: await Promise.resolve(lines) },
              permissions: { mode: process.env.MODE, allow: { bash: [process.env.DB_PASSWORD] } },
              checkpointer: new Saver(),
              sandbox: { provider: {}, env: { PLAIN: "x" } },
            }
        """,
        "src/app/garden/memory.ts": """
            import { z } from "zod"
            const schema = z.object({ bed: z.number() })
            export default { kind: "semantic", scope: ["route"], identity: ["bed"], schema }
        """,
    }
    write_files(app.root, files)
    described = await describe_app(app)
    assert described.config["toolOutput"] == {"previewLines": 4}
    assert described.config["checkpointer"] == {"$instance": "Saver"}
    assert (described.permissions_mode, described.config["sandbox"]["env"]) == (
        "bypass",
        {"PLAIN": "••••••"},
    )
    assert "hunter2" not in str(described)
    [route] = described.routes
    assert (route.tools[0].description, route.tools[0].needs_approval) == ("Sow a bed.", True)
    assert (route.memory.identity, route.memory.schema["required"]) == (("bed",), ["bed"])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b4.config.ts": "\nthrow new Error('No.')"}, "b4.config.ts:2: No."),
        ({"b4.config.ts": "export default () => 1"}, "must export an object"),
        ({"b4.config.ts": "export default { appDir: '..' }"}, "inside the app"),
        ({"package.json": "{}"}, "B4_E1006"),
        ({"src/app/empty/index.ts": "export const x = 1"}, "B4_E1007"),
    ],
)
async def test_a_fault_is_placed(app, files, message):
    write_files(app.root, files)
    with pytest.raises(AppError, match=message):
        await describe_app(app)


def test_threads_come_from_a_custom_store_and_never_from_its_stale_file(app):
    config = """
        const thread = { thread_id: "elsewhere", created_at: "", updated_at: "", status: "idle" }
        export default { threadsStore: { listThreads: async () => [thread] } }
    """
    write_files(app.root, {"b4.config.ts": config, ".b4/threads.sqlite": "stale"})
    listed = json.loads(run("threads", "list", "--json", cwd=app.root).stdout)
    assert [thread["thread_id"] for thread in listed] == ["elsewhere"]


@pytest.mark.skipif(not recordings.FOLDER, reason="B4TUI_RECORDINGS names no folder")
def test_an_app_with_nothing_installed_lists_its_threads_and_keeps_its_files(tmp_path):
    files = {"b4.config.ts": "export default {}", "package.json": '{"type": "module"}'}
    app = App(write_files(tmp_path / "bare", files), "node")
    shutil.copytree(recordings.ROOT / "state", app.state_dir, copy_function=shutil.copyfile)
    app.state_dir.chmod(0o755)
    before = (app.state_dir / "threads.sqlite").read_bytes()
    done = run("threads", "list", "--json", cwd=app.root)
    assert (done.returncode, bool(json.loads(done.stdout))) == (0, True)
    assert "the files in .b4/ are in use" in done.stderr
    assert (app.state_dir / "threads.sqlite").read_bytes() == before
