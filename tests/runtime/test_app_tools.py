"""LangChain's tools, injected parameters and `current_run()`, through the real runtime."""

import json

import pytest

from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from tests.support.apps import write_app
from tests.support.runtime import calls, say

IMPORTS = """
from dataclasses import dataclass
from typing import Annotated, Any, Optional
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import *
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, ToolException
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, field_validator
from b4tui.sdk import Agent, current_run
"""
KINDS = '''
@tool
def add(a: int, b: int = 1) -> int:
    """Add."""
    return a + b

@tool(response_format="content_and_artifact")
async def search(query: str):
    """Search."""
    return "2 hits", {"rows": ["unseen-row"]}

class Tags(BaseModel):
    tags: list[str]

    @field_validator("tags", mode="before")
    @classmethod
    def split(cls, value):
        return value.split(",")

class Tagger(BaseTool):
    name: str = "tag-it"
    description: str = "Tag."
    args_schema: Any = Tags

    def _run(self, tags, run_manager: "OnlyForTypeChecking" = None):
        return tags

def refuse(city: str):
    """Refuse."""
    raise ToolException(f"No {city}.")

schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
tools = [
    add,
    search,
    Tagger(),
    StructuredTool(name="big", description="Big.", args_schema=schema, func=lambda n: "x\\n" * n),
    Tool("shout", str.upper, "Shout."),
    StructuredTool.from_function(refuse),
    StructuredTool.from_function(refuse, name="handled", handle_tool_error="Try Rome."),
]
agent = Agent("openai:test", tools=tools, approve=["add"])
'''
INJECTED = '''
@dataclass
class Context:
    user_id: str

def whoami(
    note: str,
    user_id: Annotated[str, InjectedToolArg],
    runtime: ToolRuntime[Context],
    config: RunnableConfig,
    call_id: Annotated[str, InjectedToolCallId],
    messages: Annotated[list, InjectedState("messages")],
    store: Annotated[Any, InjectedStore()],
    tier: Optional[Annotated[str, InjectedToolArg]] = "free",
):
    """Say who."""
    store.put(("notes",), "last", {"note": note})
    return {
        "user": [user_id, runtime.context.user_id, config["configurable"]["user_id"]],
        "run": [config["configurable"]["thread_id"], current_run().thread_id, tier],
        "call": [call_id, runtime.tool_call_id, messages[-1].tool_calls[0]["id"]],
        "stored": runtime.store.get(("notes",), "last").value,
    }

class Aliased(BaseModel):
    user_id: Annotated[str, InjectedToolArg] = Field("nobody", alias="user")

@tool(args_schema=Aliased)
def aliased(user_id):
    """Aliased."""
    return user_id

agent = Agent("openai:test", tools=[WRAP(whoami), aliased])
'''


def chat(source, folder="chat"):
    return {f"src/app/{folder}/index.py": IMPORTS + source}


def offered(llm):
    functions = (tool["function"] for tool in llm.requests[0]["tools"])
    return {function["name"]: function["parameters"] for function in functions}


def contents(events):
    return [result["content"] for result in events.results]


async def test_each_kind_of_langchain_tool_passes_the_gates_and_is_offloaded(serve, llm):
    runtime = await serve(chat(KINDS))
    llm.queue(
        calls(
            ("search", {"query": "q"}),
            ("tag-it", {"tags": "a,b"}),
            ("shout", {"input": "hi"}),
            ("refuse", {"city": "Oz"}),
            ("handled", {"city": "Oz"}),
            ("big", {"n": "many"}),
            ("big", {"n": 30_000}),
        ),
        calls(("add", {"a": "one"})),
        calls(("add", {"a": 2})),
    )
    parked = await runtime.send()
    *small, refused, handled, invalid, big, unasked = contents(parked)
    assert small == ["2 hits", '["a","b"]', "HI"]
    assert [text.split("\n")[0] for text in (refused, handled)] == [
        "Error: No Oz.",
        "Error: Try Rome.",
    ]
    assert "n: 'many' is not of type 'integer'" in invalid
    assert "tool-outputs/" in big
    assert "Invalid arguments for add. a:" in unasked
    assert contents(await runtime.answer(parked, "once")) == ["3"]
    assert offered(llm)["add"]["required"] == ["a"]
    assert "unseen-row" not in json.dumps(llm.requests)


@pytest.mark.parametrize("wrap", ["tool", ""])
async def test_injected_parameters_are_filled_hidden_and_cannot_be_set(serve, llm, wrap):
    runtime = await serve(chat(INJECTED.replace("WRAP", wrap), "u/[user_id]"))
    forged = [
        {"note": "n", key: "someone-else"} for key in ("user_id", "tier", "config", "call_id")
    ]
    llm.queue(
        calls(
            ("whoami", {"note": "n"}),
            ("aliased", {}),
            ("aliased", {"user": "someone-else"}),
            *(("whoami", args) for args in forged),
        )
    )
    events = await runtime.stream("runs/stream", say("go", "/u/[user_id]#agent", user_id="ann"))
    first, aliased, *refused = contents(events)
    assert json.loads(first) == {
        "user": ["ann"] * 3,
        "run": ["t", "t", "free"],
        "call": [events.results[0]["tool_call_id"]] * 3,
        "stored": {"note": "n"},
    }
    assert aliased == "ann"
    assert ["Extra inputs are not permitted" in text for text in refused] == [True] * 5
    assert [list(offered(llm)[n]["properties"]) for n in ("whoami", "aliased")] == [["note"], []]


@pytest.mark.parametrize(
    ("decorator", "parameter", "told"),
    [
        ("@tool", "user_id: Annotated[str, InjectedToolArg]", "injected parameter user_id"),
        ("", "user_id: Annotated[str, InjectedToolArg]", "injected parameter user_id"),
        ("@tool", "cart: Annotated[list, InjectedState('cart')]", 'state\'s "cart"'),
        ("@tool", "runtime: ToolRuntime[Context]", "runtime.context.tenant"),
        ("@tool(return_direct=True)", "", "return_direct"),
        ("@tool('look up')", "", '"look up" cannot be'),
    ],
)
def test_a_tool_that_cannot_be_served_fails_the_load_by_name(tmp_path, decorator, parameter, told):
    source = f"""
class Context(BaseModel):
    tenant: str
{decorator}
def look({parameter}):
    "Look."
agent = Agent("openai:test", tools=[look])
"""
    with pytest.raises(AppError, match=told):
        load_app(write_app(tmp_path, chat(source)))


async def test_a_command_updates_the_state_and_a_langchain_tool_can_ask(serve, llm):
    source = '''
@tool
def move(to: str, runtime: ToolRuntime):
    """Move."""
    if to == "away":
        return Command(goto="away")
    message = ToolMessage(f"Was {runtime.state['place']}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [message], "place": interrupt(f"To {to}?")})
agent = Agent("openai:test", tools=[move])
'''
    state = "from pydantic import BaseModel\nclass State(BaseModel):\n    place: str = 'home'"
    runtime = await serve(chat(source) | {"src/app/chat/state.py": state})
    llm.queue(calls(("move", {"to": "away"}), ("move", {"to": "town"})))
    parked = await runtime.send()
    assert "a Command with `goto`" in contents(parked)[0]
    assert "To town?" in json.dumps(parked.prompts)
    done = await runtime.answer(parked, "Rome")
    assert (contents(done), done.output["place"]) == (["Was home."], "Rome")


async def test_a_constraint_judges_what_a_langchain_tool_will_get(serve, llm):
    source = KINDS + (
        'agent = Agent("openai:test", tools=tools, constrain={"tag-it": lambda args: '
        '"b" not in args["tags"] or f"Not {args}."})'
    )
    runtime = await serve(chat(source))
    llm.queue(calls(("tag-it", {"tags": "a,b"})))
    assert "Not {'tags': ['a', 'b']}." in contents(await runtime.send())[0]


async def test_the_files_of_a_run_follow_the_path_rules(serve, llm, tmp_path):
    source = '''
def files(method: str, args: list):
    """Use files."""
    return getattr(current_run().fs, method)(*args)
agent = Agent("openai:test", tools=[files])
'''
    root = (tmp_path / "app").resolve()
    rules = {
        "deny": {"readFile": [f"{root}/workspace/private/"]},
        "allow": {"readFile": [f"{root}/open/"]},
    }
    extra = {".env": "A=1", "workspace/private/a": "a", "open/b": "b", "closed": "c"}
    runtime = await serve(chat(source) | extra, {"permissions": rules})
    (root / "workspace/link").symlink_to(root / "closed")
    attempts = [
        ("write_file", ["new/one.txt", "é"], "null"),
        ("read_file", ["../open/b"], '"b"'),
        ("list_dir", [], "notes.txt"),
        ("read_file", ["private/a"], "A rule denies"),
        ("read_file", ["../.env"], "No rule allows"),
        ("read_binary_file", ["link"], "No rule allows"),
        ("write_file", ["../closed", "x"], "No rule allows"),
        ("list_dir", [".."], "No rule allows"),
    ]
    llm.queue(calls(*(("files", {"method": m, "args": args}) for m, args, _ in attempts)))
    for text, (*_, expected) in zip(contents(await runtime.send()), attempts, strict=True):
        assert expected in text
    assert (runtime.file("new/one.txt"), runtime.file("../closed")) == ("é", "c")
