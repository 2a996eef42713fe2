"""What one user's agent keeps or is allowed does not reach another's."""

import re

import pytest

from b4tui.core.errors import StoreError
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Browse
from b4tui.runtime.auth.caller import Caller, calling_as
from b4tui.runtime.loading.app_loader import load_app
from b4tui.sdk import Principal
from tests.support.apps import write_app
from tests.support.memory import MEMORY_FILE
from tests.support.runtime import CHAT, calls
from tests.support.users import auth, called_by, tool_result

FACT = {"data": {"subject": "me", "predicate": "pin", "value": "1234"}, "content": "pin is 1234"}
APP = "workspace=app|route=/chat"
PRIVATE = "ada-private-words"
TOOLS = {
    "src/app/chat/tools/dump.py": f'''
        def dump() -> str:
            """Much text."""
            return "{PRIVATE}" + "filler" * 20_000
    ''',
    "src/app/chat/tools/keep.py": '''
        from b4tui.sdk import current_run
        def keep() -> str:
            """Write from code."""
            try:
                current_run().fs.write_file("kept.txt", "x")
            except PermissionError:
                return "refused"
            return "written"
    ''',
    "src/app/chat/tools/note.py": '''
        from typing import Annotated
        from langgraph.prebuilt import InjectedStore
        from langgraph.store.base import BaseStore
        def note(text: str, store: Annotated[BaseStore, InjectedStore()]) -> str:
            """Add a note, and list all."""
            store.put(("notes",), text, {})
            return " ".join(sorted(item.key for item in store.search(())))
    ''',
}


@pytest.mark.parametrize(
    ("shared", "resolver", "namespace", "bob_recalls"),
    [
        ([], "None", f"{APP}|user=ada", False),
        ([], "lambda route_path, app_root: {'user': 'from a param'}", f"{APP}|user=ada", False),
        ([], "lambda principal, **_: {'user': principal.id.upper()}", f"{APP}|user=ADA", False),
        (["memory"], "None", APP, True),
    ],
)
async def test_memory_is_each_users_own(serve, llm, shared, resolver, namespace, bob_recalls):
    memory = f"'writes': 'auto', 'episodes': {{'enabled': True}}, 'resolveScope': {resolver}"
    memory = memory.removesuffix(", 'resolveScope': None")
    files = {
        "src/app/chat/memory.py": MEMORY_FILE,
        "b4.config.py": f"config = {{'memory': {{{memory}}}}}",
    }
    runtime = await serve(auth(f"shared = {shared}") | files)
    await tool_result(runtime, llm, "ada", "remember", **FACT)
    records = SqliteMemoryStore(runtime.app).browse(Browse()).records
    assert {(r.kind, r.namespace) for r in records} == {
        (kind, namespace) for kind in ("semantic", "episodic")
    }
    assert "pin is 1234" in await tool_result(runtime, llm, "ada", "recall", query="pin")
    await tool_result(runtime, llm, "bob", "recall", query="pin")
    assert ("pin is 1234" in str(llm.requests[-1])) == bob_recalls
    assert (await runtime.http.get("/memory/candidates")).status_code == 403


@pytest.mark.parametrize(("shared", "bob_sees"), [([], "b"), (["store"], "a b")])
async def test_store_items_are_each_users_own(serve, llm, shared, bob_sees):
    runtime = await serve(auth(f"shared = {shared}") | TOOLS)
    assert await tool_result(runtime, llm, "ada", "note", text="a") == "a"
    assert await tool_result(runtime, llm, "bob", "note", text="b") == bob_sees


def test_a_users_part_of_the_store_acts_as_a_whole_store_does(tmp_path):
    def exercise(store, name):
        for namespace in (("a",), ("a", "b"), ("c", "b"), ("gone",)):
            store.put(namespace, "k", {"by": name})
        store.delete(("gone",), "k")
        lists = ({}, {"max_depth": 1}, {"prefix": ("*", "b")}, {"suffix": ("*", "a")}, {"limit": 1})
        found = [store.get(("a",), "k"), *store.search(("a",)), *store.search(())]
        assert {item.value["by"] for item in found} == {name}
        return sorted(i.namespace for i in found), [store.list_namespaces(**o) for o in lists]

    expected = exercise(load_app(write_app(tmp_path / "plain", CHAT)).store, "anyone")
    store = load_app(write_app(tmp_path / "users", CHAT | auth())).store
    for name in ("ada.a", "ada", "ADA", "ada%2Ea", "*", "a?a", "[a]da"):
        with calling_as(Caller(Principal(name))):
            assert exercise(store, name) == expected, name
    with pytest.raises(StoreError, match="runs for no user"):
        store.search(())


async def test_always_makes_a_rule_only_for_those_who_may_save_one(serve, llm):
    runtime = await serve(auth('def can_save_rules(principal): return principal.id == "root"'))
    for user, rules in (("ada", {}), ("bob", {}), ("root", {"tool": ["deploy"]})):
        llm.queue(calls(("deploy", {"env": user})))
        parked = await called_by(runtime, user).send()
        assert parked.prompts[0].get("allowAlways", True) == bool(rules)
        await runtime.answer(parked, "always")
        assert (runtime.file("deployed").split()[-1], runtime.saved_rules) == (user, rules)
        await runtime.http.delete("/threads/t")


async def test_an_offloaded_output_is_read_only_by_its_user(serve, llm):
    runtime = await serve(auth() | TOOLS)
    [path] = set(
        re.findall(r"tool-outputs/[\w-]+\.txt", await tool_result(runtime, llm, "ada", "dump"))
    )
    assert PRIVATE in await tool_result(runtime, llm, "ada", "readFile", path=path)
    for spelling in (path, f"./x/../{path}", str(runtime.app.workspace / path)):
        result = await tool_result(runtime, llm, "bob", "readFile", path=spelling)
        assert "own outputs" in result
    assert "own outputs" in await tool_result(runtime, llm, "bob", "listDir", path="tool-outputs")


@pytest.mark.parametrize("mode", ["interactive", "bypass"])
async def test_the_workspace_is_read_only_and_nothing_beyond_it_is_reached(serve, llm, mode):
    config = {"permissions": {"mode": mode, "allow": {"bash": ["touch"]}}}
    runtime = await serve(auth() | TOOLS, config)
    for tool, args, expected in (
        ("readFile", {"path": "notes.txt"}, "three"),
        ("listDir", {}, "notes.txt"),
        ("writeFile", {"path": "AGENTS.md", "content": "x"}, "read-only"),
        ("editFile", {"path": "notes.txt", "oldText": "one", "newText": "x"}, "read-only"),
        ("keep", {}, "refused"),
        ("runBash", {"command": "touch x"}, "turned off"),
        ("runBash", {"command": "touch x", "unconfined": True}, "turned off"),
        ("readFile", {"path": "../.b4/threads.sqlite"}, "only a rule"),
        ("listDir", {"path": ".."}, "only a rule"),
        ("writeFile", {"path": "../src/auth.py", "content": ""}, "only a rule"),
    ):
        assert expected in await tool_result(runtime, llm, "ada", tool, **args), (tool, args)
    assert [file.name for file in runtime.app.workspace.iterdir()] == ["notes.txt"]


async def test_a_shared_workspace_is_writable_and_only_rules_reach_past_it(serve, llm, tmp_path):
    (manual := tmp_path.resolve() / "manual.txt").write_text("for all")
    config = {"permissions": {"allow": {"readFile": [str(manual)]}}}
    runtime = await serve(auth('shared = ["workspace"]') | TOOLS, config)
    for user, tool, args, expected in (
        ("ada", "keep", {}, "written"),
        ("bob", "listDir", {}, "kept.txt"),
        ("bob", "readFile", {"path": str(manual)}, "for all"),
        ("bob", "readFile", {"path": "../.b4/threads.sqlite"}, "only a rule"),
        ("bob", "runBash", {"command": "ls", "unconfined": True}, "only a rule"),
    ):
        assert expected in await tool_result(runtime, llm, user, tool, **args), (tool, args)
