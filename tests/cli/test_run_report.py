"""`run` on a server that does not list its routes, and its report."""

import asyncio
import json

from tests.support.apps import write_files
from tests.support.terminal import run

DOUBLE = "def workflow(input):\n    return 2 * input['n']"
# Of B4's `RuntimeExecutionResult`.
FIELDS = {"appRoot", "durationMs", "executionSource", "finishedAt", "mode"}
FIELDS |= {"routeId", "routePath", "startedAt", "status"}


async def test_a_route_of_any_kind_runs_and_each_failure_has_its_kind(
    chat_app, serve_app, tmp_path
):
    write_files(chat_app.root, {"src/app/double/index.py": DOUBLE})
    async with serve_app() as served:

        def b4(*words, stdin=""):
            options = {"cwd": tmp_path, "stdin": stdin}
            return asyncio.to_thread(run, "run", *words, "--url", served.address.url, **options)

        plain, passed, failed, unknown, prose = await asyncio.gather(
            b4("/double", '{"n": 2}'),
            b4("/double", stdin='{"n": 2}'),
            b4("/double"),
            b4("/triple"),
            b4("/double", "two"),
        )
    assert (plain.returncode, plain.stdout, plain.stderr) == (0, "4\n", "")
    report = json.loads(passed.stdout)
    assert (report["output"], report["mode"], report.keys() > FIELDS) == (4, "workflow", True)
    for done, kind in ((failed, "execution_error"), (unknown, "route_resolution_error")):
        assert (done.returncode, json.loads(done.stdout)["error"]["kind"]) == (1, kind)
    assert (prose.returncode, "give JSON" in prose.stderr) == (1, True)
