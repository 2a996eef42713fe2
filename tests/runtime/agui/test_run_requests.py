import json

import grimp
import pytest

from tests.support.agui import OPEN_PANEL, PANEL_CALL, opened, path_of, post, result, run, user
from tests.support.providers import PROVIDERS, Say, ToolCall
from tests.support.providers.fleet import Fleet
from tests.support.runtime import calls, fault
from tests.support.subagents import team

SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "integer"}},
    "required": ["score"],
    "additionalProperties": False,
}
PLAIN = {
    "src/app/flow/index.py": "def workflow(given):\n    return given",
    "src/app/closed/index.py": team()["src/app/chat/index.py"],
}


def tool(**changes):
    return {"tools": [OPEN_PANEL | changes]}


def many(count, **changes):
    return {"tools": [OPEN_PANEL | changes | {"name": f"t{n}"} for n in range(count)]}


def nested(levels):
    return {"type": "object", "properties": {"a": nested(levels - 1)}} if levels > 1 else {}


def doubling(count):
    """A small schema that has 2 ** count values once its references are written out."""
    both = ({"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(count))
    return {"$ref": "#/$defs/0", "$defs": {str(n): each for n, each in enumerate(both)}}


REFUSED = [
    ({"threadId": " "}, 422, "invalid_thread_id"),
    ({"threadId": "a/b"}, 422, "invalid_thread_id"),
    ({"runId": "r" * 257}, 422, "invalid_run_id"),
    ({"protocolVersion": "2.0"}, 400, "unsupported_protocol_version"),
    ({"state": None}, 422, "invalid_state"),
    ({"state": []}, 422, "invalid_state"),
    ({"route": "/closed#agent", **tool()}, 422, "client_tools_not_allowed"),
    ({"forwardedProps": []}, 422, "forwarded_props_not_allowed"),
    ({"forwardedProps": {"model": "x"}}, 422, "forwarded_props_not_allowed"),
    ({"forwardedProps": {"responseSchema": "x"}}, 422, "invalid_response_schema"),
    (tool(name="a b"), 422, "invalid_client_tool_name"),
    (tool(name="a\n"), 422, "invalid_client_tool_name"),
    (tool(name="client_a"), 422, "invalid_client_tool_name"),
    (tool(name="a" * 58), 422, "invalid_client_tool_name"),
    ({"tools": [OPEN_PANEL] * 2}, 422, "duplicate_client_tool"),
    (tool(parameters={"type": "string"}), 422, "invalid_client_tool"),
    (tool(parameters={"properties": 5}), 422, "invalid_client_tool"),
    (tool(description="d" * 1025), 422, "client_tool_too_large"),
    (tool(parameters={"title": "t" * 8192}), 422, "client_tool_too_large"),
    (tool(parameters=doubling(16)), 422, "client_tool_too_large"),
    (tool(parameters=nested(9)), 422, "client_tool_too_deep"),
    (many(33), 422, "client_tool_budget_exceeded"),
    (many(32, description="d" * 1024), 422, "client_tool_budget_exceeded"),
    ({"route": "/flow#workflow", **tool()}, 422, "client_tools_not_supported"),
    (
        {"route": "/flow#workflow", "forwardedProps": {"responseSchema": SCHEMA}},
        422,
        "response_schema_not_supported",
    ),
    ({"messages": []}, 422, "invalid_envelope"),
    ({"route": "/nope#agent"}, 404, "Unknown route: /nope#agent"),
    ({"threadId": 5}, 400, "Invalid RunAgentInput. threadId: Input should be a valid string"),
    ({"padding": "x" * 2**23}, 413, "payload_too_large"),
]
TAKEN = [
    {"tools": [], "forwardedProps": {}, "state": {}, "context": [], "route": "/closed#agent"},
    {"protocolVersion": "1.7", "unknown": 1, "threadId": "a b \ud83d"},
    {"forwardedProps": {"locale": "nb"}},
    {"forwardedProps": {"anything": 1}, "route": "/flow#workflow"},
    tool(name="a" * 57, parameters=nested(8)),
    {"tools": [{"name": "bare", "description": ""}]},
    many(32),
]


async def test_what_an_envelope_may_hold(serve, llm):
    props = {"*": ["responseSchema"], "/chat": ["locale"], "/flow": True}
    config = opened(clientTools=["/chat", "/flow"], clientForwardedProps=props)
    runtime = await serve(PLAIN, config)

    responses = [await post(runtime, **fields) for fields, *_ in REFUSED]

    assert list(map(fault, responses)) == [tuple(expected) for _, *expected in REFUSED]
    assert [responses[n].json()["error"]["code"] for n in (0, 9)] == ["B4_E5401", "B4_E5402"]
    assert (llm.requests, (await runtime.http.get("/threads/t")).status_code) == ([], 404)
    for fields in TAKEN:
        assert (await run(runtime, **fields)).outcome == {"type": "success"}


async def test_capabilities_follow_the_config(serve):
    runtime = await serve(team() | PLAIN, opened(clientForwardedProps=["/chat", "/flow"]))
    routes = ("/chat#agent", "/closed#agent", "/flow#workflow")
    found = [(await runtime.http.get(path_of(route))).json() for route in routes]

    assert [each["tools"]["clientProvided"] for each in found] == [True, False, False]
    assert [each["output"]["structuredOutput"] for each in found] == [True, False, False]
    assert [each["humanInTheLoop"]["approvals"] for each in found] == [True, True, False]
    assert found[0]["multiAgent"]["subagents"] == [{"name": "ops", "description": "Ships"}]
    assert (await runtime.http.get(path_of("/nope#agent"))).status_code == 404


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_provider_takes_client_tools_and_two_a_response_schema(tmp_path, provider):
    server, config = provider(), opened(clientTools=["/r0"], clientForwardedProps=["/r0"])
    async with Fleet.serving(tmp_path, server, config=config) as fleet:
        fields = {"route": "/r0#agent", "tools": [OPEN_PANEL]}
        with_schema = fields | {"forwardedProps": {"responseSchema": SCHEMA}}
        takes_it = server.model.startswith(("openai", "anthropic"))
        if not takes_it:
            refused = await post(fleet.runtime, **with_schema)
            assert fault(refused) == (422, "response_schema_not_supported")
        fields = with_schema if takes_it else fields
        server.queue(Say(calls=[ToolCall(*PANEL_CALL)]), Say('{"score":7}'), Say("Plain."))
        [call_id] = (await run(fleet.runtime, **fields)).pending
        assert (await run(fleet.runtime, result(call_id), **fields)).text == '{"score":7}'
        await run(fleet.runtime, route="/r0#agent")

    assert server.rejected == []
    bound, later = server.requests[-2:]
    named = {"name": "b4_response", "strict": True, "schema": SCHEMA}
    assert takes_it == (
        bound.get("response_format") == {"type": "json_schema", "json_schema": named}
        or bound.get("text") == {"format": {"type": "json_schema", **named}}
        or bound.get("output_config") == {"format": {"type": "json_schema", "schema": SCHEMA}}
    )
    assert "additionalProperties" not in json.dumps({**later, "tools": None})


async def test_another_user_cannot_answer_for_the_owner(serve, llm):
    auth = """
        from b4tui.sdk import Principal
        def authenticate(request):
            return Principal(id=request.headers["who"]) if "who" in request.headers else None
    """
    runtime = await serve({"src/auth.py": auth}, opened())
    ann, bob = {"who": "ann"}, {"who": "bob"}
    llm.queue(calls(PANEL_CALL))
    [call_id] = (await run(runtime, tools=[OPEN_PANEL], headers=ann)).pending

    assert (await post(runtime, result(call_id, "nobody's"))).status_code == 401
    for message in (result(call_id, "bob's"), user()):
        assert fault(await post(runtime, message, headers=bob)) == (403, "thread_access_denied")
    await run(runtime, result(call_id, "ann's"), headers=ann)
    assert llm.requests[-1]["messages"][-1]["content"] == "ann's"


async def test_a_client_gets_no_traceback_or_printed_text(serve, llm):
    source = "def fail():\n    print('PRINTED')\n    raise ValueError('no')"
    runtime = await serve({"src/app/chat/tools/fail.py": source})
    llm.queue(calls(("fail", {})))

    stream = json.dumps(await run(runtime))

    assert '"failed"' in stream
    assert "PRINTED" not in stream
    assert "fail.py" not in stream


def test_only_an_agui_request_imports_the_package():
    options = {"include_external_packages": True, "exclude_type_checking_imports": True}
    graph = grimp.build_graph("b4tui", cache_dir=None, **options)
    importers = graph.find_downstream_modules("ag_ui")
    assert importers
    assert all(name.startswith("b4tui.runtime.agui.") for name in importers)


async def test_a_dynamic_route_takes_its_parameters_from_the_state(serve, llm):
    files = {
        "src/app/echo/[tenant]/index.py": """
            from b4tui.sdk import current_run
            def workflow(given):
                return {"params": current_run().params, "keys": sorted(given)}
        """,
        "src/middleware.py": """
            from b4tui.sdk import allow, reject
            def handle(request):
                return allow() if request.params == {"tenant": "acme"} else reject(403)
        """,
    }
    runtime = await serve(files)
    route, state = "/echo/[tenant]#workflow", {"tenant": "acme", "other": 1}
    stream = await run(runtime, route=route, state=state)
    assert stream[-1]["result"] == {"params": {"tenant": "acme"}, "keys": ["messages", "tenant"]}
    assert (await post(runtime, route=route, state={"tenant": "rival"})).status_code == 403
