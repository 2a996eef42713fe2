import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from tests.support.apps import write_app
from tests.support.runtime import CHAT

INDEX = "src/app/chat/index.py"
AGENT = "from b4tui.sdk import Agent\nagent = Agent('m', "
WORKFLOW = "def workflow(given): return given"
NEEDS_RULE = "import os\nconfig = {'permissions': {'allow': {'bash': [os.environ['RULE']]}}, %s}"


@pytest.fixture
def load(tmp_path):
    return lambda files, env_file=None: load_app(write_app(tmp_path, {**CHAT, **files}), env_file)


def test_routes_are_found_by_folder(load):
    folders = ["", "(admin)/users/", "docs/[...slug]/", "help/[tenant]/", "_drafts/x/", "tools/x/"]
    loaded = load({f"src/app/{folder}index.py": WORKFLOW for folder in folders})
    assert [found.route.key for found in loaded.routes] == [
        *("/#workflow", "/chat#agent", "/docs/[...slug]#workflow"),
        *("/help/[tenant]#workflow", "/users#workflow"),
    ]


def test_an_agent_describes_itself_and_its_tools(load, tmp_path):
    source = """
        from b4tui.sdk import Agent, ScriptedModel
        agent = Agent(ScriptedModel(print), description="Helps", suggestions=["Hi"])
    """
    (found,) = load({INDEX: source, "src/app/chat/tools/_helper.py": ""}).routes
    route = found.route
    assert (route.scripted, route.description, route.suggestions) == (True, "Helps", ("Hi",))
    assert route.entry_file == str(tmp_path / INDEX)
    (function,) = (tool.schema["function"] for tool in found.tools.values())
    assert (function["description"], function["parameters"]["required"]) == ("Ship it.", ["env"])


def test_a_helper_is_one_module_by_whatever_name(load):
    source = """
        import shared, src.shared
        from ... import shared as relative
        from .near import VALUE
        def workflow(given): return shared is src.shared is relative, VALUE
    """
    files = {"src/app/[...slug]/index.py": source, "src/app/[...slug]/near.py": "VALUE = 7"}
    assert load({**files, "src/shared.py": ""}).routes[0].target(None) == (True, 7)


def test_bytecode_is_neither_read_nor_written(load, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    files = {"b4.config.py": "from lib.values import config", "lib/values.py": "config = {}"}
    load(files)
    assert list(tmp_path.rglob("*.pyc")) == []
    trusted = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(tmp_path / "lib/values.py", invalidation_mode=trusted)

    assert load({**files, "lib/values.py": "config = {'env': 'new'}"}).config.env == "new"


def test_loading_does_not_import_langchain(tmp_path):
    code = (
        "import sys, pathlib, b4tui.core.app.folder as a;"
        "import b4tui.runtime.loading.app_loader as loader;"
        "assert loader.load_app(a.App(pathlib.Path(sys.argv[1])), None).routes;"
        "assert not [name for name in sys.modules if name.startswith('lang')]"
    )
    subprocess.run([sys.executable, "-c", code, write_app(tmp_path, CHAT).root], check=True)


def test_the_bridge_describes_an_agent_without_langgraph(tmp_path):
    code = (
        "import sys, pathlib, b4tui.core.app.folder as a, b4tui.runtime.process.bridge as bridge;"
        "assert bridge._read(a.App(pathlib.Path(sys.argv[1])), None)[1].routes[0].tools;"
        "assert not {'langgraph', 'jsonschema'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write_app(tmp_path, CHAT).root], check=True)


@pytest.mark.parametrize(
    ("key", "flag", "used"),
    [
        ("", None, ".env"),
        ("'env': 'named'", None, "named"),
        ("'env': 'na' + 'med'", None, "named"),
        ("'env': 'named'", Path("flag"), "flag"),
    ],
)
def test_one_env_file_is_loaded_and_the_config_sees_it(load, tmp_path, key, flag, used):
    files = {name: f"RULE={name}\nFROM_{name[-1]}=1" for name in (".env", "named", "flag")}

    loaded = load({**files, "b4.config.py": NEEDS_RULE % key}, flag)

    assert (loaded.config.permissions.allow, loaded.env_file) == ({"bash": [used]}, tmp_path / used)
    assert [name for name in os.environ if name.startswith("FROM_")] == [f"FROM_{used[-1]}"]


def test_the_process_environment_wins_even_when_empty(load, monkeypatch):
    monkeypatch.setenv("RULE", "")
    load({".env": "RULE=file"})
    assert os.environ["RULE"] == ""


def test_a_missing_env_file_is_an_error_only_when_asked_for(load, tmp_path):
    assert load({}).env_file == tmp_path / ".env"
    with pytest.raises(AppError, match="--env-file"):
        load({}, Path("typo"))


@pytest.mark.parametrize(
    ("file", "source", "line", "message"),
    [
        ("b4.config.py", "x = 1\nconfig = {", 2, "SyntaxError"),
        ("b4.config.py", "import json\njson.loads('')", 2, "JSONDecodeError"),
        ("b4.config.py", "\nraise SystemExit(1)", 2, "SystemExit"),
        ("b4.config.py", "", None, "must define `config`"),
        ("b4.config.py", "config = []", 1, "must be a dict"),
        ("b4.config.py", "config = {'permissions': {\n'alow': {}}}", 2, 'mean "allow"'),
        ("b4.config.py", "config = {'appDir': '..'}", 1, "inside the app"),
        ("b4.config.py", "config = {'appDir': 'nope'}", 1, "no folder nope"),
        ("b4.config.py", "config = {\n'sandbox': {}}", 2, "sandbox.provider: is required"),
        ("b4.config.py", "config = {'permissions': {'store': object()}}", 1, "lacks load, match"),
        ("src/auth.py", "", None, "must define `authenticate(request)`"),
        pytest.param("src/app/chat/plan.md", "x" * 65_537, None, "64 KiB", id="long plan"),
        ("src/app/chat/subagents/a/index.py", WORKFLOW, None, "subagent must define `agent`"),
        ("src/app/chat/tools/task.py", "def task(): pass", None, "built-in tool"),
        (INDEX, f"{AGENT}approve_subagents=['a'])", None, 'lists "a", which this agent lacks'),
        (INDEX, f"{AGENT}workspace_tools=['readfile'])", None, 'Did you mean "readFile"?'),
        ("b4.config.py", "config = {'backends': {'exec': 1}}", 1, "int lacks run_command"),
        ("b4.config.py", "config = {'summarization': {'summarize': len}}", 1, "previous_summary"),
        (INDEX, "chain = 1", None, "must be a LangChain runnable"),
        (INDEX, "", None, "must define `agent`"),
        (INDEX, "agent = {}", None, "must be a b4tui.sdk.Agent"),
        (INDEX, "from b4tui.sdk import *\nagent = Agent('m', approve='x')", 2, "list of strings"),
        (
            INDEX,
            "from b4tui.sdk import *\nagent = Agent('m', approve=['Deploy'])",
            None,
            '"deploy"',
        ),
        (INDEX, f"from b4tui.sdk import *\nagent = Agent('m')\n{WORKFLOW}", None, "Keep one"),
        ("src/app/chat/(twin)/index.py", WORKFLOW, None, "/chat is defined in src/app/chat too"),
        ("src/app/chat/tools/ship.py", "def other(): pass", None, "function named ship"),
        ("src/app/chat/tools/ship.py", "\ndef ship(*args): pass", 2, "cannot take *args"),
        ("src/app/chat/tools/ship.py", "def ship(to: 'Port'): pass", 1, "Port"),
        ("src/app/chat/tools/ship-it.py", "", None, "Rename this file"),
        (".env", "A=1\n\nB='open", 3, "NAME=value"),
    ],
)
def test_a_fault_names_its_place(load, file, source, line, message):
    with pytest.raises(AppError) as caught:
        load({file: source})
    assert (caught.value.file, caught.value.line) == (file, line)
    assert message in caught.value.message


def test_a_fault_in_a_helper_is_placed_in_the_helper(load):
    with pytest.raises(AppError, match=r"^src/helper\.py:2: ZeroDivisionError") as caught:
        load({INDEX: "import helper", "src/helper.py": "\n1 / 0"})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
