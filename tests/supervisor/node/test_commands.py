"""`b4` in a Node app: our commands with B4's opinion, and B4's own for the rest."""

import json

import pytest

from tests.support.apps import write_files
from tests.support.terminal import run


def findings(app):
    done = run("check", "--json", cwd=app.root)
    listed = json.loads(done.stdout)["findings"]
    return done.returncode, {f["path"]: (f["level"], f["code"]) for f in listed}


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        ("build --clean", "build --clean"),
        ("threads tail t-1 --json", "threads tail t-1 --json"),
        ("memory reflect --dry-run", "memory --cwd ROOT reflect --dry-run"),
        ("memory --cwd .. consolidate", "memory --cwd ROOT consolidate"),
        ("memory --cwd=.. reflect", "memory --cwd ROOT reflect"),
        ("--cwd .. typegen", "typegen --cwd .."),
        ("client-tools prune", "client-tools --cwd ROOT prune"),
    ],
)
def test_what_we_lack_goes_to_the_apps_cli(app, typed, passed):
    done = run(*typed.split(), cwd=app.root / "src", stdin="piped")
    arguments = [word.replace("ROOT", str(app.root)) for word in passed.split()]
    assert (done.returncode, json.loads(done.stdout)) == (
        7,
        {"arguments": arguments, "input": "piped"},
    )


def test_check_has_our_findings_and_b4s(app):
    write_files(app.root, {"b4.config.ts": "export default { futureKey: 1 }", ".env": "export A=1"})
    warning = ("warning", None)
    expected = dict.fromkeys(("futureKey", ".env:1", "OPENAI_API_KEY", "b4 check"), warning)
    assert findings(app) == (0, expected)

    files = {
        "b4.config.ts": """// badScope
            export default { agentsMd: false, permissions: { allow: { bash: "ls" } } }
        """,
        ".env": "OPENAI_API_KEY=x",
        ".b4/permissions.json": "\ufeff{}",
    }
    write_files(app.root, files)
    done = run("check", cwd=app.root)
    assert done.returncode == 1
    for expected in (
        "error: agentsMd: must be an object, not a boolean. [B4_E1010]",
        "error: permissions.allow.bash: must be an array, not a string.",
        "byte order mark",
        "Invalid tool scope: no such tool See the docs [B4_E1001]",
    ):
        assert expected in done.stderr


def test_without_b4_check_says_so_and_verify_still_reports(app):
    report = json.loads(run("verify", "--json", cwd=app.root).stdout)
    assert [check["name"] for check in report["checks"]] == ["typegen", "config"]
    (app.root.parent / "node_modules/.bin/b4").unlink()
    assert "B4 is not installed" in run("check", cwd=app.root, check=True).stderr
    report = json.loads(run("verify", "--json", cwd=app.root).stdout)
    assert (report["status"], report["checks"][2]["missingEnvVars"]) == (
        "passed",
        ["OPENAI_API_KEY"],
    )
