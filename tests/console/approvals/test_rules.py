"""The tester against the runtime, the commands, and a rule that B4 writes back."""

import json
import shutil

from hypothesis import given, settings
from hypothesis import strategies as st

from b4tui.console.rules.rule_service import RuleService
from b4tui.console.stores import Stores
from b4tui.core.app.folder import App
from b4tui.core.permissions.rules import Entry
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from tests.support.apps import write_files
from tests.support.runtime import Runtime, bash, calls
from tests.support.supervisor import save
from tests.support.terminal import run

COMMANDS = st.sampled_from(
    ["echo", "echo a", "echo  a b", "echoes", "true", "'true'", "X=1 true", "echo $(true)"]
)
LINES = st.builds(
    str.join,
    st.sampled_from(["; ", " && ", " | ", "\n"]),
    st.lists(COMMANDS, min_size=1, max_size=3),
)
PATHS = st.sampled_from(
    ["notes.txt", "../b4.config.py", "../src", "x/../../src/app", "link", "link/app", "../.env"]
)
EFFECTS = st.sampled_from(["allow", "allow", "deny"])
RULES = st.one_of(
    st.tuples(EFFECTS, st.just("bash"), st.sampled_from(["echo", "echo a", "true", "e", ""])),
    st.tuples(EFFECTS, st.just("readFile"), st.sampled_from(["ROOT/", "ROOT/src", "ROOT/src/"])),
    st.tuples(EFFECTS, st.just("readFile"), st.sampled_from(["workspace/", "src/", "notes.txt"])),
    st.tuples(EFFECTS, st.sampled_from(["exactBash", "hostBash"]), COMMANDS),
)
CASES = st.tuples(
    st.lists(RULES, min_size=3, max_size=6),
    st.tuples(st.just("bash"), LINES) | st.tuples(st.just("readFile"), PATHS),
)


def examples(strategy, count):
    """Drawn beforehand, since each is then tried on one running server."""
    drawn = []
    settings(max_examples=count)(given(strategy)(lambda example: drawn.append(example)))()
    return drawn


def book_of(stores):
    return RuleService(stores, JournalFile.of_app(stores.app, Secrets()))


async def test_the_tester_and_the_runtime_always_agree(chat_app, llm):
    (chat_app.workspace / "link").symlink_to("../src")
    seen = set()
    with Stores(chat_app) as stores:
        rule_service = book_of(stores)
        async with Runtime.serving(chat_app) as runtime:
            for thread, (rules, (key, candidate)) in enumerate(examples(CASES, 80)):
                rule_service.file.path.unlink(missing_ok=True)
                rule_service.file.change(
                    Entry(e, k, p.replace("ROOT", str(chat_app.root))) for e, k, p in rules
                )
                llm.queue(bash(candidate) if key == "bash" else calls((key, {"path": candidate})))
                events = await runtime.send(thread=str(thread))
                actual = (
                    "unknown"
                    if events.prompts
                    else "deny"
                    if events.outcomes == ["denied"]
                    else "allow"
                )
                assert rule_service.test(rule_service.state(), key, candidate).decision == actual, (
                    rules,
                    candidate,
                )
                seen.add((key, actual))
    assert len(seen) == 6


def test_a_revoked_rule_that_b4_writes_back_is_noticed(tmp_path):
    app = App(write_files(tmp_path, {"b4.config.ts": "", "package.json": "{}"}), "node")
    rule = Entry("allow", "bash", "curl")
    with Stores(app) as stores:
        rule_service = book_of(stores)
        rule_service.change([rule])
        shutil.copy(rule_service.file.path, tmp_path / "in b4s memory")
        rule_service.change(remove=[rule])
        assert rule_service.state().returned == []
        shutil.copy(tmp_path / "in b4s memory", rule_service.file.path)
        assert rule_service.state().returned == [rule]
        rule_service.change([rule])
        assert rule_service.state().returned == []


def test_rules_are_changed_and_tested_from_a_script(chat_app):
    def permissions(*words):
        return run("permissions", *words, cwd=chat_app.root)

    save(chat_app, "b4.config.py", 'config = {"permissions": {"deny": {"bash": ["git push"]}}}')
    assert permissions("allow", "bash", "sh").returncode == 1
    assert permissions("allow", "bash", "git").returncode == 0
    assert permissions("test", "bash", "git log").stdout.split("\n")[0] == "allow"
    assert (
        permissions("test", "bash", "git log; git push").stdout
        == 'deny\ndeny bash "git push", from the config\n'
    )
    assert "b4.config.py" in permissions("remove", "bash", "git push").stderr
    permissions("remove", "bash", "git")
    assert [
        rule["source"] for rule in json.loads(permissions("list", "--json").stdout)["rules"]
    ] == ["config"]


def test_a_parked_prompt_is_answered_from_a_script_and_logged(chat_app, llm):
    def approvals(*words):
        return run("approvals", *words, cwd=chat_app.root, check=True).stdout

    save(chat_app, "b4.config.py", 'config = {"approvals": {"grants": "required"}}')
    llm.queue(bash("touch a"))
    assert run("run", "/chat", "go", cwd=chat_app.root).returncode == 1
    listed = approvals("list", "--json")
    assert "b4ag_" not in listed
    assert (
        approvals("answer", json.loads(listed)[0]["interruptId"], "always", "--rule", "touch")
        == "OK.\n"
    )
    [decision] = json.loads(approvals("log", "--json"))
    assert (decision["asked"], decision["answer"], decision["rules"]) == (
        "touch a",
        "always",
        ["touch"],
    )
    assert [grant["state"] for grant in json.loads(approvals("grants", "--json"))] == ["answered"]
    assert approvals("prune", "--retention", "1") == "pruned: 1\n"


def test_check_names_dead_rules_and_the_rule_that_makes_commands_ask(chat_app):
    rules = [
        ("deny", "readFile", "private/"),
        ("deny", "readFile", "*.pem"),
        ("allow", "bash", "ls"),
    ]
    with Stores(chat_app) as stores:
        rule_service = book_of(stores)
        rule_service.change([Entry(*rule) for rule in rules])
        dead, asking = map(str, rule_service.findings())
        remark = rule_service.state().remark(Entry(*rules[2]))

    assert '"*.pem" is dead' in dead
    assert ('"private/"' in asking, "every command asks" in asking) == (True, True)
    assert remark.startswith("suspended")
