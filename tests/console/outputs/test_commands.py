"""`outputs list` and `outputs show`."""

import json

from b4tui.console.outputs.listing import DEFAULTS
from b4tui.core.config.model import ToolOutput
from tests.support.terminal import run

MASK = "••••••‹SHOP_TOKEN›"


def test_the_defaults_are_the_configs():
    assert DEFAULTS.items() <= ToolOutput().model_dump(by_alias=True).items()


def test_list_follows_the_apps_limits(app, put):
    config = 'config = {"toolOutput": {"maxBytes": 1024, "ttlMs": 7_230_000}}'
    (app.root / "b4.config.py").write_text(config)
    empty = run("outputs", "list", cwd=app.root)
    assert (empty.stdout, empty.stderr[:11]) == ("", "No outputs.")
    for name, age in [("new-call_1.txt", 0), ("a-b-call_2.txt", 90), ("old-call_3.txt", 9000)]:
        put("x" * 1000, name, age)
    put("my notes", "mine.txt", 9001)
    (app.state_dir / "offloaded/mine.txt.8").unlink()
    table = run("outputs", "list", cwd=app.root)
    assert [" ".join(line.split()) for line in table.stdout.splitlines()[1:]] == [
        "new-call_1.txt new 1,000 B now 2 h",
        "a-b-call_2.txt a-b 1,000 B 1m over the limit",
        "old-call_3.txt old 1,000 B 2h past its time",
        "mine.txt mine.txt 8 B 2h kept",
    ]
    assert table.stderr == "4 outputs · 2.9 KiB of 1 KiB\n"
    listed = json.loads(run("outputs", "list", "--json", cwd=app.root).stdout)
    assert [output["overMaxBytes"] for output in listed] == [False, True, True, False]
    expected = {"path": "tool-outputs/new-call_1.txt", "bytes": 1000, "threadId": None}
    assert expected.items() <= listed[0].items()


def test_show_is_safe_and_masks_the_env_files_secrets(app, put):
    (app.root / ".env").write_text("SHOP_TOKEN=tok-0123456789\n")
    name = put(json.dumps("\x1b[2Jone\ntok-0123456789\n" * 2000)).name
    assert run("outputs", "show", name, cwd=app.root).stdout == f"␛[2Jone\n{MASK}\n" * 2000
    raw = run("outputs", "show", f"tool-outputs/{name}", "--raw", cwd=app.root).stdout
    assert raw == '"' + f"\\u001b[2Jone\\n{MASK}\\n" * 2000 + '"'
    (app.root / "b4.config.py").write_text("a broken config")
    put('["\u202e","tok-0123456789"]')
    shown = run("outputs", "show", name, cwd=app.root).stdout
    assert shown == f'[\n  "\\u202e",\n  "{MASK}"\n]\n'
    refused = run("outputs", "show", "../../.env", cwd=app.root)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "is not a file in workspace/tool-outputs/" in refused.stderr
