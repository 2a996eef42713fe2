"""The rules in Postgres, from the Rules panel and the `permissions` commands."""

import asyncio
import json
from unittest import mock

from b4tui.console.rules.rule_service import RuleService
from b4tui.console.stores import Stores
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from b4tui.sdk.postgres import PostgresPermissionStore
from tests.support.apps import write_app
from tests.support.console import attached, open_screen
from tests.support.postgres import GUIDE_FILES, sql
from tests.support.runtime import CHAT, Runtime, calls
from tests.support.terminal import run

CONFIG = GUIDE_FILES["b4.config.py"]
RULES = "SELECT effect, key, pattern FROM b4tui_rules ORDER BY id"


def test_a_change_reports_only_what_it_changed_and_keeps_any_text(pool):
    store = PostgresPermissionStore(pool)
    odd = {"effect": "deny", "key": "tool", "pattern": "a\0'%s \ud83d", "source": "saved"}
    absent = odd | {"effect": "allow"}
    assert store.change_rules([odd, odd], [absent]) == ([odd], [])
    assert (store.list_rules(), store.match("tool", odd["pattern"])) == ([odd], "deny")
    assert store.change_rules([], [odd, odd]) == ([], [odd])
    assert store.match("tool", odd["pattern"]) == "unknown"


async def test_rules_are_listed_edited_and_removed_with_no_sql(url, pool, llm, tmp_path):
    own = {"b4.config.py": CONFIG, ".env": f"DATABASE_URL={url}\n"}
    app = write_app(tmp_path / "app", CHAT | own)

    async def command(*arguments):
        done = await asyncio.to_thread(run, "permissions", *arguments, cwd=app.root)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async with Runtime.serving(app) as runtime:
        llm.queue(calls(("deploy", {"env": "a"})))
        await runtime.answer(await runtime.send(), "always")
        listed = json.loads(await command("list", "--json"))["rules"]
        assert [(r["pattern"], r["source"]) for r in listed] == [
            ("ls", "config"),
            ("deploy", "saved"),
        ]

        with mock.patch("b4tui.console.rules.rules_model.STORE_POLL_S", 0.05):
            async with open_screen(attached(runtime.http.base_url, app)) as screen:
                await screen.panel("f4")
                await screen.see("deploy")
                await screen.press("down")
                await screen.see("From the app's store.")
                await screen.press("e")
                await screen.see("Edit the rule")
                await screen.press("end")
                await screen.submit("All")
                await screen.see('added allow tool "deployAll"')
                assert sql(url, RULES) == [("allow", "tool", "deployAll")]
                await screen.press("d")
                await screen.until(lambda: sql(url, RULES) == [])
                PostgresPermissionStore(pool).add_allow("tool", "fromAnotherReplica")
                await screen.see("fromAnotherReplica")

        llm.queue(calls(("deploy", {"env": "b"})))
        assert (await runtime.send()).prompts
    assert 'Added allow tool "deployAll"' in await command("undo")
    assert sql(url, RULES)[-1] == ("allow", "tool", "deployAll")
    assert not (app.state_dir / "permissions.json").exists()


def test_with_the_database_away_check_passes_and_a_listing_says_why_not(tmp_path):
    env = f"DATABASE_URL=postgresql://app@/app?host={tmp_path}\n"
    app = write_app(tmp_path / "app", CHAT | {"b4.config.py": CONFIG, ".env": env})
    with Stores(app) as stores:
        rule_service = RuleService(stores, JournalFile.of_app(app, Secrets()))
        assert "Cannot connect to Postgres" in rule_service.state().problem
        assert rule_service.findings() == []
