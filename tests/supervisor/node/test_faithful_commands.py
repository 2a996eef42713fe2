"""Commands as B4's developers expect them, in a Node app whose `b4` is the stand-in."""

import json
import signal
import subprocess

import pytest

from b4tui.core.app import folder as app_module
from b4tui.core.app.folder import NoAppError, find_app
from b4tui.core.permissions.rule_file import RuleFile
from b4tui.core.permissions.rules import Rule
from tests.support.apps import write_files
from tests.support.supervisor import processes_in
from tests.support.terminal import PROGRAM, Terminal, run


@pytest.mark.parametrize(
    "typed", ["run /garden", "run src/app/garden/index.ts --cwd .. --url http://app.invalid"]
)
def test_a_run_with_no_message_is_b4s_own(app, typed):
    done = run(*typed.split(), cwd=app.root / "src", stdin="null")
    assert done.returncode == 7
    assert json.loads(done.stdout) == {"arguments": typed.split(), "input": "null"}
    assert not app.state_dir.exists()


def test_a_header_reaches_the_runtime_that_we_start(app):
    write_files(app.root, {".env": "GATE_KEY=open-sesame"})
    refused = run("run", "/garden", "--header", "X-Gate: wrong", cwd=app.root)
    assert (refused.returncode, "Not authorized" in refused.stderr) == (1, True)
    report = json.loads(refused.stdout)
    assert report["error"]["kind"] == "server_transport_error"
    assert report["routePath"] == "src/app/garden/index.ts"
    admitted = run("threads", "show", "t-1", "--header", "X-Gate: open-sesame", cwd=app.root)
    assert "answered 404" in admitted.stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_dev_exits_with_0_on_a_signal(app, ending):
    as_a_background_job = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *PROGRAM, "dev"]
    with subprocess.Popen(as_a_background_job, cwd=app.root, stdout=subprocess.PIPE) as dev:
        assert any(line.startswith(b"Ready at") for line in dev.stdout)
        dev.send_signal(ending)
        assert dev.wait() == 0
    assert processes_in(app.root) == []


def test_the_help_lists_what_goes_to_b4():
    theirs = run("--help").stdout.partition("B4's own CLI:")[2]
    names = {line.split()[0] for line in theirs.strip().splitlines()}
    assert {"build", "test", "eval", "start", "typegen"} <= names


def test_b4s_sandbox_warnings_are_findings_and_not_part_of_an_error(app):
    write_files(app.root, {"b4.config.ts": "export default {} // openSandbox badScope"})
    findings = json.loads(run("check", "--json", cwd=app.root).stdout)["findings"]
    about_it = [(f["level"], f["message"]) for f in findings if "sandbox" in f["message"]]
    assert about_it == [("warning", "sandbox: the network is open")]


def test_a_rewritten_rule_file_has_the_version_that_b4_demands(app):
    write_files(app.root, {".b4/permissions.json": '{"allow": {}}'})
    RuleFile(app).allow([Rule("bash", "ls")])
    assert json.loads(RuleFile(app).path.read_text())["version"] == 1


@pytest.fixture
def monorepo(tmp_path):
    manifests = {
        "examples/chat/server": '\ufeff{"name": "@shop/chat"}',
        "examples/my notes/server": '{"name": "@shop/notes"}',
        "unnamed": "not JSON",
        "node_modules/template": '{"name": "template"}',
        ".git/copy": '{"name": "copy"}',
    }
    for folder, manifest in manifests.items():
        write_files(tmp_path / folder, {"package.json": manifest, "b4.config.ts": ""})
    return tmp_path


def test_a_monorepos_root_offers_its_apps_by_package_name(monorepo, monkeypatch):
    for command in ("routes", "build"):
        done = run(command, cwd=monorepo)
        assert (done.returncode, done.stderr.splitlines()[1:]) == (
            1,
            [
                "  --cwd examples/chat/server        @shop/chat",
                "  --cwd 'examples/my notes/server'  @shop/notes",
                "  --cwd unnamed                     unnamed",
            ],
        )
    monkeypatch.setattr(app_module, "SEARCH_FOLDERS", 3)
    with pytest.raises(NoAppError, match="has 1 app below"):
        find_app(monorepo)


def test_the_console_opens_the_app_that_is_picked(monorepo):
    with Terminal(cwd=monorepo) as terminal:
        terminal.see("2  @shop/notes", "Open which")
        terminal.send("9\r")
        terminal.see("Give the number")
        terminal.send("2\r")
        terminal.see("b4tui  @shop/notes")
