"""Long-term memory as an agent and an HTTP client meet it."""

import pytest

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError
from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from b4tui.core.memory.store import Browse
from tests.support.memory import MEMORY_FILE, fact
from tests.support.model_server import Refusal
from tests.support.runtime import Runtime, calls, say

NAMESPACE = "workspace=app|route=/chat"
FILES = {"src/app/chat/memory.py": MEMORY_FILE}


def remembering(value, subject="acme"):
    data = {"subject": subject, "predicate": "terms", "value": value}
    return calls(("remember", {"data": data, "content": f"{subject} pays {value}"}))


async def result(runtime, llm, reply, **options):
    llm.queue(reply)
    return (await runtime.send(**options)).results[0]["content"]


def stored(runtime, **query):
    return SqliteMemoryStore(runtime.app).browse(Browse(**query)).records


async def test_only_an_approved_fact_is_recalled_or_indexed(serve, llm):
    runtime, recalling = await serve(FILES), calls(("recall", {"query": "pays"}))
    assert "pending approval" in await result(runtime, llm, remembering("net-30"))
    await result(runtime, llm, remembering("cash", "zeta"))
    assert await result(runtime, llm, recalling) == "(no memories found)"

    zeta, acme = (await runtime.http.get("/memory/candidates")).json()["candidates"]
    approved = await runtime.http.post(f"/memory/candidates/{acme['id']}/approve")
    assert approved.json()["action"] == "activated"
    paths = (f"{zeta['id']}/reject", f"{zeta['id']}/approve", f"{acme['id']}/reject")
    statuses = [(await runtime.http.post(f"/memory/candidates/{p}")).status_code for p in paths]
    assert statuses == [200, 404, 409]

    line = f"{acme['id']}: acme pays net-30"
    assert await result(runtime, llm, recalling, thread="new") == line
    assert llm.requests[-1]["messages"][0]["content"].endswith(f"\n\n- {line}")
    assert "already approved" in await result(runtime, llm, remembering("net-30"))


async def test_the_model_is_shown_the_schema_and_bad_arguments_are_answered(serve, llm):
    runtime = await serve(FILES)
    bad_data = calls(("remember", {"data": {"subject": "acme"}}))
    assert (await result(runtime, llm, bad_data)).startswith("Rejected: predicate")
    bad_time = calls(("recall", {"since": "yesterday"}))
    assert (await result(runtime, llm, bad_time)).startswith("invalid time 'yesterday'")
    tools = {tool["function"]["name"]: tool for tool in llm.requests[0]["tools"]}
    assert "predicate" in str(tools["remember"])
    assert stored(runtime) == []


async def test_with_writes_off_there_is_only_recall(serve, llm):
    await (await serve(FILES, {"memory": {"writes": "off"}})).send()
    names = {tool["function"]["name"] for tool in llm.requests[0]["tools"]}
    assert names & {"remember", "recall"} == {"recall"}


@pytest.mark.parametrize(("decision", "value"), [("once", "b"), ("always", "b"), ("deny", "a")])
async def test_in_ask_mode_a_replacement_asks(serve, llm, decision, value):
    runtime = await serve(FILES, {"memory": {"writes": "ask"}})
    assert (await result(runtime, llm, remembering("a"))).startswith("Stored memory")
    llm.queue(remembering("b"))
    parked = await runtime.send()
    [prompt] = parked.prompts
    assert (prompt["kind"], prompt["detail"]["oldContent"]) == ("memory", "acme pays a")
    answer = (await runtime.answer(parked, decision)).results[0]["content"]
    assert answer.startswith("Kept existing memory" if decision == "deny" else "Superseded")
    assert [record.data["value"] for record in stored(runtime, status="active")] == [value]
    assert runtime.saved_rules == ({"memory": [f"{NAMESPACE}|"]} if decision == "always" else {})


async def test_an_answer_does_not_cover_a_fact_that_came_later(serve, llm):
    runtime = await serve(FILES, {"memory": {"writes": "ask"}})
    await result(runtime, llm, remembering("a"))
    llm.queue(remembering("b"))
    parked = await runtime.send()
    store = SqliteMemoryStore(runtime.app)
    store.delete(parked.prompts[0]["detail"]["oldId"])
    store.put(fact("acme", "c", "active", namespace=NAMESPACE))
    [again] = (await runtime.answer(parked, "once")).prompts
    assert again["detail"]["oldContent"] == "acme terms: c"


async def test_with_nobody_to_ask_a_fact_is_replaced(serve, llm):
    config = {"memory": {"writes": "ask"}, "permissions": {"mode": "non-interactive"}}
    runtime = await serve(FILES, config)
    await result(runtime, llm, remembering("a"))
    assert (await result(runtime, llm, remembering("b"))).startswith("Superseded")


async def test_tenants_are_kept_apart_and_a_missing_one_has_no_memory(serve, llm):
    config = """
        from b4tui.sdk import route_params
        scope = lambda route_path, app_root: {"tenant": route_params().get("tenant")}
        config = {"memory": {"writes": "auto", "resolveScope": scope}}
    """
    files = {
        "b4.config.py": config,
        "src/app/[tenant]/index.py": "from b4tui.sdk import Agent\nagent = Agent('openai:test')",
        "src/app/[tenant]/memory.py": MEMORY_FILE.replace('"workspace", "route"', '"tenant"'),
    }
    runtime = await serve(files)

    async def run(reply, thread, **params):
        llm.queue(reply)
        body = say("go", "/[tenant]#agent", **params)
        return (await runtime.stream("runs/stream", body, thread=thread)).results[0]["content"]

    await run(remembering("a"), "1", tenant="x|y")
    assert [record.namespace for record in stored(runtime)] == ["tenant=x%7Cy"]
    assert await run(calls(("recall", {})), "2", tenant="z") == "(no memories found)"
    assert (await run(remembering("b"), "3")).startswith("Long-term memory is unavailable")


async def test_an_embedder_finds_what_shares_no_word(serve, llm):
    config = """
        class Meanings:
            model = "toy"
            def embed_query(self, text):
                return [1, 0] if "net" in text or "invoice" in text else [0, 1]
            def embed_documents(self, texts):
                return [self.embed_query(text) for text in texts]
        config = {"memory": {"writes": "auto", "vector": {"embedder": Meanings()}}}
    """
    runtime = await serve(FILES | {"b4.config.py": config})
    await result(runtime, llm, remembering("net-30"))
    await result(runtime, llm, remembering("cash", "zeta"))
    found = await result(runtime, llm, calls(("recall", {"query": "invoice", "limit": 1})))
    assert found.endswith("acme pays net-30")


async def test_each_finished_run_leaves_an_episode_up_to_the_cap(serve, llm):
    runtime = await serve(FILES, {"memory": {"episodes": {"enabled": True, "cap": 2}}})
    await runtime.send("first")
    llm.queue(calls(("deploy", {"env": "x"})))
    parked = await runtime.send("second")
    assert len(stored(runtime)) == 1
    await runtime.answer(parked, "once")
    llm.queue(Refusal(400, "No."))
    await runtime.send("third")
    assert [(r.data["input"], r.data["outcome"], r.data["toolsUsed"]) for r in stored(runtime)] == [
        ("third", "error", []),
        ("second", "ok", ["deploy"]),
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"src/app/chat/memory.py": "memory = 1"}, "must define `memory`"),
        ({"src/app/chat/memory.py": MEMORY_FILE.replace('"route"', '"rout"')}, "scope must list"),
        (FILES | {"src/app/chat/tools/recall.py": "def recall(): ..."}, "built-in tool"),
        ({"b4.config.py": "config = {'memory': {'store': object()}}"}, "lacks put"),
        ({"b4.config.py": "config = {'memory': {'vector': {'embedder': 1}}}"}, "embed_documents"),
    ],
)
async def test_a_wrong_definition_fails_the_boot(serve, files, message):
    with pytest.raises(AppError, match=message):
        await serve(files)


async def test_an_episode_lists_only_its_own_turns_tools(serve, llm):
    runtime = await serve(FILES, {"memory": {"episodes": {"enabled": True}}})
    llm.queue(calls(("listDir", {})))
    await runtime.send("first")
    await runtime.send("second")
    assert [record.data["toolsUsed"] for record in stored(runtime)] == [[], ["listDir"]]


async def test_memories_follow_a_rename_of_the_apps_folder(serve, llm):
    app = (await serve(FILES, {"memory": {"writes": "auto"}})).app
    data = {"subject": "acme", "predicate": "terms", "value": "net-30"}
    llm.queue(calls(("remember", {"data": data, "content": "acme pays net-30"})))
    async with Runtime.serving(app) as runtime:
        await runtime.send()

    async with Runtime.serving(App(app.root.rename(app.root.with_name("shop")))) as renamed:
        await renamed.send(thread="new")

    assert "acme pays net-30" in llm.requests[-1]["messages"][0]["content"]
