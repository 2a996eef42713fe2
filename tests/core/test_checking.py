import pytest

from b4tui.core.app.folder import App
from b4tui.core.config import parse_config
from b4tui.core.config.faults import check_config
from b4tui.core.config.keys import KEYS
from b4tui.core.env.line_faults import env_lines

LIVE = {"$instance": "Thing"}
REQUIRED = {
    "sandbox": {"provider": LIVE},
    "sandbox.network": {"mode": "deny"},
    "sandbox.security.runAsNonRoot": {"uid": 1, "gid": 1},
    "memory.vector": {"embedder": LIVE},
    "server.cors": {"origins": ["https://a.example"]},
    "build.vercel.static": {"dir": "public"},
}


def setting(name, value):
    """A config with that one key, and what its blocks require."""
    *blocks, last = name.split(".")
    config = holder = {}
    for depth, block in enumerate(blocks, 1):
        holder = holder.setdefault(block, dict(REQUIRED.get(".".join(blocks[:depth]), {})))
    holder[last] = value
    return config


def test_every_key_has_a_meaning_and_a_valid_value():
    assert [key.name for key in KEYS if not key.meaning] == []
    for key in KEYS:
        guesses = (
            [LIVE] if key.takes_instance else [60_000, True, "http", "deny", ["a"], ["node"], "*"]
        )
        values = guesses if key.default is None else [key.default]
        kind = "python" if key.name.startswith("shell") else "node"
        assert any(not check_config(setting(key.name, v), kind) for v in values), key.name


def test_all_the_defaults_together_are_valid():
    assert check_config(parse_config({}).to_json(), "python") == []


@pytest.mark.parametrize("kind", ["node", "python"])
@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("agentsMd", False, "B4_E1010"),
        ("agentsMd", LIVE, "B4_E1010"),
        ("agentsMd.writeable", False, "B4_E1010"),
        ("agentsMd.writable", "no", "B4_E1010"),
        ("memory", [], "B4_E1009"),
        ("memory.Distill", {}, "B4_E1009"),
        ("memory.distil", {}, "B4_E1009"),
        ("memory.distills", {}, "B4_E1009"),
        ("memory.destill", {}, "B4_E1009"),
        ("memory.RETRY", {}, "B4_E1009"),
        ("memory.maxattempts", 2, "B4_E1009"),
        ("memory.distill", 1, "B4_E1009"),
        ("memory.distill.maxAttempts", 2, "B4_E1009"),
        ("memory.distill.Retry", {}, "B4_E1009"),
        ("memory.distill.retry", 3, "B4_E1009"),
        ("memory.distill.retry.baseDelay", 5, "B4_E1009"),
        ("memory.distill.retry.maxAttempts", 0, "B4_E1009"),
        ("memory.distill.retry.maxAttempts", 1.5, "B4_E1009"),
        ("build.targets", ["nod"], "B4_E1003"),
        ("build.vercel", True, "B4_E1003"),
        ("build.vercel.outdir", "x", "B4_E1003"),
        ("build.vercel.reconcileVercelJson", "false", "B4_E1003"),
        ("build.reconcileVercelJson", False, "B4_E1003"),
        ("sandbox.netwrk", {}, "B4_E1002"),
        ("sandbox.stagedWorkspaces.retentionMs", 5, None),
        ("approvals.grantRetentionMs", 31_536_000_001, None),
        ("approvals.grantTtlMs", 0, None),
        ("server.agui.clientToolTtlMs", 0.5, None),
        ("server.cors", {"origins": "*", "credentials": True}, None),
        ("permissions.mode", "interactiv", None),
        ("permissions.allow.bash", "ls", None),
        ("threadsStore", "postgres", None),
    ],
)
def test_an_error_has_its_path_and_code(name, value, code, kind):
    [finding] = check_config(setting(name, value), kind)
    assert (finding.level, finding.path.removesuffix(".0"), finding.code) == ("error", name, code)


def test_hono_cannot_offload():
    config = {"build": {"targets": ["hono"]}, "toolOutput": {"previewLines": 1}}
    assert [(f.path, f.code) for f in check_config(config, "node")] == [("toolOutput", "B4_E1005")]


def test_every_fault_is_found_and_only_node_tolerates_an_unknown_key():
    config = {"permisions": {}, "env": 1, "memory": {"distill": {"reflect": {"maxRecord": 1}}}}
    levels = {f.path: f.level for f in check_config(config, "node")}
    assert levels == {
        "permisions": "warning",
        "env": "error",
        "memory.distill.reflect.maxRecord": "warning",
    }
    assert {finding.level for finding in check_config(config, "python")} == {"error"}


@pytest.mark.parametrize(
    ("text", "surprise"),
    [
        ('\ufeffA=1\r\n\r\n# note\nB = " x # y"\nC=a#b\nD=', None),
        ("export A=1", '"export"'),
        ("A=1 # note", "comment"),
        ('A="1" # note', "comment"),
        ('A="a\\nb"', "backslash"),
        ("A=${B}", "expand"),
        ("A=1\nA=2", "uses line 1"),
        ("'A'=1", "quotes"),
        ("A: 1", "not NAME=value"),
        ("KEY=abc\nsecret0=", "not NAME=value"),
        ('KEY="-----BEGIN\nsecret==\n-----END"\nB=1', "only this line"),
        ("A\0=\0001\0", "UTF-8"),
    ],
)
def test_env_lines_that_b4_misreads_are_named(tmp_path, text, surprise):
    (tmp_path / ".env").write_text(text)
    lines = env_lines(App(tmp_path, "node"), tmp_path / ".env")
    assert [surprise in line.surprise for line in lines if line.surprise] == [True] * bool(surprise)
    assert "secret" not in str(lines)
