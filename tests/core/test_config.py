import pytest

from b4tui.core.config import ConfigError, parse_config, permissions_mode
from b4tui.core.errors import AppError


class Pool:
    dsn = "postgres://user:hunter2hunter2@db"


def test_defaults_are_filled_in_under_b4s_names():
    config = parse_config({"toolOutput": {"previewLines": 3}}).to_json()
    assert config["appDir"] == "src/app"
    assert config["toolOutput"]["previewLines"] == 3
    assert config["toolOutput"]["offloadThresholdChars"] == 40_000
    assert config["memory"]["recall"]["recencyHalfLifeMs"] == 1_209_600_000
    assert parse_config(config).to_json() == config


def test_instances_are_named_and_opaque():
    pool = Pool()
    config = parse_config({"checkpointer": pool, "memory": {"resolveScope": len}})
    assert config.checkpointer is pool
    assert config.to_json()["checkpointer"] == {"$instance": "Pool"}
    assert config.to_json()["memory"]["resolveScope"] == {"$instance": "len"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"permisions": {}}, 'permisions: unknown key. Did you mean "permissions"?'),
        ({"app_dir": "x"}, 'app_dir: unknown key. Did you mean "appDir"?'),
        ({"agentsMd": {"writeable": False}}, "agentsMd.writeable: unknown key. Did you mean"),
        ({"agentsMd": {"zzz": 1}}, "Use one of: writable."),
        ({"agentsMd": False}, "agentsMd: must be a dict, not bool."),
        ({"agentsMd": {"writable": "false"}}, "agentsMd.writable: must be True or False"),
        ({"permissions": {"mode": "interactiv"}}, 'Did you mean "interactive"?'),
        ({"permissions": {"deny": {"Bash": []}}}, "permissions.deny.Bash: unknown key. Did you"),
        ({"permissions": {"allow": {"bash": "ls"}}}, "permissions.allow.bash: must be a list"),
        ({"approvals": {"grantRetentionMs": 0}}, "must be greater than 0"),
    ],
)
def test_a_fault_names_its_key(given, message):
    with pytest.raises(ConfigError) as caught:
        parse_config(given)
    assert message in str(caught.value)


def test_the_variable_overrides_the_mode_and_a_typo_in_it_is_refused():
    config = parse_config({"permissions": {"mode": "bypass"}})
    assert permissions_mode(config, {"B4_PERMISSIONS_MODE": ""}) == "bypass"
    assert permissions_mode(config, {"B4_PERMISSIONS_MODE": "interactive"}) == "interactive"
    with pytest.raises(AppError, match='mean "interactive"'):
        permissions_mode(config, {"B4_PERMISSIONS_MODE": "Interactive"})
