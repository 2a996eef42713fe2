import json

import pytest

from b4tui.core.config.faults import check_config
from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.sandboxes.seeds import SourceBundle
from b4tui.sdk.sandbox import SeedFile
from tests.support.apps import write_app
from tests.support.runtime import CHAT
from tests.support.sandboxed_app import SEEDED, sandboxed
from tests.support.terminal import run

FUNCTION = "lambda thread_id, metadata, staged: staged"


def seeded(directory="workspace", include=("notes.txt",), beside=None, **more):
    source = {"directory": directory, "include": include, **more}
    return sandboxed(f"'workspace': { ({'source': source} | (beside or {})) }")


def extra(path, **fields):
    return seeded(files=[{"path": path, **(fields or {"text": ""})}])


def linked(target):
    return seeded(beside={"environmentLinks": [{"path": "link", "target": target}]})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (sandboxed(provider="object()"), "sandbox.provider: must be a sandbox provider"),
        (sandboxed(provider="BubblewrapSandbox"), "sandbox.provider: must be a sandbox provider"),
        (sandboxed("'resources': {'cpus': 1}"), "cannot enforce sandbox.resources.cpus"),
        (sandboxed("'resources': {'diskGb': 1}"), "cannot enforce sandbox.resources.diskGb"),
        (sandboxed("'network': {'mode': 'allow', 'denylist': ['a']}"), "network.denylist"),
        (sandboxed("'network': {'mode': 'deny', 'allowlist': ['a']}"), "network.allowlist"),
        (sandboxed("'security': {'noNewPrivileges': False}"), "noNewPrivileges"),
        (sandboxed("'security': {'runAsNonRoot': {'uid': 0, 'gid': 1}}"), "names root"),
        (sandboxed(rest="'shell': {'network': True}"), "shell: is about commands on this machine"),
        (sandboxed(f"{SEEDED}, 'thread': {FUNCTION}"), "Remove sandbox.workspace"),
        (sandboxed("'thread': lambda thread: 1"), "function of (thread_id, metadata, staged)"),
        (sandboxed("'workspace': 'workspace'"), "must be a dict or a function"),
        (sandboxed("'workspaceRead': 'http'"), "needs sandbox.workspace or sandbox.thread"),
        (sandboxed(f"{SEEDED}, 'stagedWorkspaces': True"), "needs a function"),
        (sandboxed(f"{SEEDED}, 'workspaceRead': 'http'"), "needs a thread access policy"),
        (sandboxed(f"'thread': {FUNCTION}, 'stagedWorkspaces': True"), "needs a thread access"),
        (seeded(include=[]), "lacks notes.txt"),
        (seeded(include=["notes.txt", "*.md"]), "lists *.md, which is not in workspace"),
        (seeded("missing"), "cannot read missing"),
        (seeded(".."), "must be inside the app"),
        (seeded(excludeDirectories=["cache"]), "no folder workspace/cache"),
        (seeded(exclude=[]), "sandbox.workspace.source.exclude: unknown key"),
        (extra("NOTES.txt"), "NOTES.txt clashes with notes.txt"),
        (extra("notes.txt/a"), "clashes with notes.txt"),
        *((extra(path), "not a portable") for path in ("../a", "/a", "a.", "nul.txt", "é", "a\n")),
        (extra("a", file=".b4/threads.sqlite"), "outside .b4/"),
        (extra("a", file="b4.config.py", text=""), "needs either file, or text"),
        *((linked(target), "absolute path outside") for target in ("usr", "/", "/usr/../proc/1")),
        (linked("/tmp/a"), "absolute path outside"),
    ],
)
def test_what_cannot_be_served_stops_the_app_and_is_named(tmp_path, files, cause):
    with pytest.raises(AppError) as raised:
        load_app(write_app(tmp_path / "app", CHAT | files))

    assert cause in str(raised.value)


@pytest.mark.parametrize("files", [seeded(include=["link", "notes.txt"]), seeded("workspace/link")])
def test_no_link_brings_a_file_of_the_host_into_a_seed(tmp_path, files):
    app = write_app(tmp_path / "app", CHAT | files)
    (app.workspace / "link").symlink_to(tmp_path)

    with pytest.raises(AppError, match=r"not a regular file|symbolic link"):
        load_app(app)


def test_a_bundle_has_the_digest_that_b4_gives_it():
    """The value is B4's own, from packages/workspace/test/source-bundle.test.ts."""
    files = [SeedFile("bin/run", b"\xef\xbb\xbf\0\xff\x80", True), SeedFile(".gitignore", b"")]

    digest = SourceBundle.of(files).digest

    assert digest == "fc71232efd115691439b2f231d1d40e3d7a7724b3762137b2dc0129403e74306"


@pytest.mark.parametrize("kind", ["node", "python"])
def test_a_seed_may_be_plain_data(kind):
    block = {"provider": {"$instance": "P"}, "workspace": {"source": {"directory": "."}}}

    assert check_config({"sandbox": block}, kind) == []


def test_check_and_verify_try_a_sandbox_and_give_b4s_codes(tmp_path):
    prelude = (
        "class Down(BubblewrapSandbox):\n"
        "    async def preflight(self, policy): return Preflight(False, 'Start it.', ['Old.'])\n"
    )
    app = write_app(tmp_path, CHAT | sandboxed(prelude=prelude, provider="Down(scope='test')"))

    verified = run("verify", "--json", cwd=app.root)

    checks = {check["name"]: check for check in json.loads(verified.stdout)["checks"]}
    findings = {(f["level"], f["message"], f["code"]) for f in checks["config"]["findings"]}
    assert verified.returncode == 1
    assert checks["sandbox"]["error"]["message"] == "no sandbox can start. Start it. [B4_E2002]"
    assert ("error", "no sandbox can start. Start it.", "B4_E1002") in findings
    assert ("warning", "Old.", None) in findings
