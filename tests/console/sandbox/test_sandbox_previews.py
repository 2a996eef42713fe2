"""The rule tester and the prompt's preview, in an app whose threads have sandboxes."""

from b4tui.console.context.prompt_preview import prompt_parts, tools_part
from b4tui.console.rules.rule_service import RuleService
from b4tui.console.stores import Stores
from b4tui.core.storage.journal_file import JournalFile
from b4tui.core.text.secrets import Secrets
from b4tui.runtime.loading.describe import describe
from tests.support.runtime import calls
from tests.support.sandboxed_app import SEEDED, needs_bubblewrap, sandboxed

pytestmark = needs_bubblewrap

RULES = "'allow': {'bash': ['ls']}, 'deny': {'readFile': ['secrets/']}"
CALLS = {
    ("readFile", "notes.txt"): "allow",
    ("readFile", "/workspace/notes.txt"): "allow",
    ("readFile", "/workspace/secrets/key"): "deny",
    ("readFile", "../etc/hostname"): "deny",
    ("bash", "ls"): "unknown",
}


async def test_the_tester_and_the_preview_say_what_a_sandboxed_thread_gets(serve, llm):
    runtime = await serve(sandboxed(SEEDED, mode="interactive", rules=RULES))
    description = describe(runtime.server._loaded)
    [route] = description.routes
    with Stores(runtime.app) as stores:
        service = RuleService(stores, JournalFile.of_app(runtime.app, Secrets()))
        state = service.state()
        assert {call: service.test(state, *call).decision for call in CALLS} == CALLS
        assert "every command asks" in service.findings()[0].message
        parts = prompt_parts(stores, description, route)

    for (key, given), decision in CALLS.items():
        call = ("runBash", {"command": given}) if key == "bash" else (key, {"path": given})
        llm.queue(calls(call))
        events = await runtime.send()
        ran = "allow" if events.outcomes == ["completed"] else "deny"
        assert ("unknown" if events.prompts else ran) == decision, given

    assert [part.name for part in parts if part.certainty != "exact"] == ["agents_md"]
    sent = {tool["function"]["name"]: tool["function"] for tool in llm.requests[0]["tools"]}
    shown = {tool["name"]: tool for tool in tools_part(runtime.app, route).tools}
    assert shown["runBash"]["description"] == sent["runBash"]["description"]
