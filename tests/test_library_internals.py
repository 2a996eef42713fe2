"""The private APIs that the source uses. Each test fails if its library moves them."""

import asyncio
import inspect
import io
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn
from dotenv.parser import parse_stream
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.func import entrypoint
from langgraph.types import interrupt
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from b4tui.runtime.approvals import tool_questions
from b4tui.runtime.loading.graph_factory import GraphFactory, open_graph
from b4tui.runtime.models import anthropic_chat, ollama_chat, openai_chat
from b4tui.runtime.models.model_internals import provider_and_name
from b4tui.runtime.process.uvicorn_server import QuickServer


@pytest.mark.parametrize(
    ("ours", "method", "first_parameter"),
    [
        (openai_chat.CompatibleChat, "_astream", "args"),
        (openai_chat.CompatibleChat, "_get_request_payload", "input_"),
        (openai_chat.CompatibleChat, "_convert_chunk_to_generation_chunk", "chunk"),
        (anthropic_chat.MessagesChat, "_make_message_chunk_from_anthropic_event", "event"),
        (ollama_chat.NativeOllamaChat, "_astream", "messages"),
        (ollama_chat.NativeOllamaChat, "_acreate_chat_stream", "messages"),
    ],
)
def test_each_override_replaces_a_method_of_its_library(ours, method, first_parameter):
    assert method in vars(ours)
    theirs = getattr(ours.__base__, method)
    assert list(inspect.signature(theirs).parameters)[1] == first_parameter


@pytest.mark.parametrize(
    ("module", "model_class", "provider", "client"),
    [
        (openai_chat, ChatOpenAI, "openai", "root_async_client"),
        (anthropic_chat, ChatAnthropic, "anthropic", "_async_client"),
        (ollama_chat, ChatOllama, "ollama", "_async_client"),
    ],
)
def test_a_models_name_and_http_client_are_within_reach(
    module, model_class, provider, client, unused_tcp_port
):
    url = f"http://127.0.0.1:{unused_tcp_port}"
    key = {} if provider == "ollama" else {"api_key": "unused"}
    chat = module.adopt(model_class(model="small", base_url=url, **key))

    assert provider_and_name(chat) == (provider, "small")
    http = getattr(chat, client)._client
    assert not http.trust_env
    assert "b4tui.runtime.models.traffic" in {h.__module__ for h in http.event_hooks["response"]}


def test_langgraphs_scratchpad_feeds_interrupts_and_its_durability_can_be_reset():
    @entrypoint(checkpointer=InMemorySaver())
    def asks(given):
        assert get_config()["configurable"][tool_questions.CONFIG_KEY_DURABILITY] == "sync"
        tool_questions.supply_values({"answers": [{"value": None}, {"value": "second"}]})
        return [interrupt("one?"), interrupt("two?")]

    config = {"configurable": {"thread_id": "t"}}
    assert asks.invoke({}, config, durability="sync") == [None, "second"]


@pytest.mark.parametrize("to_run", [True, False])
async def test_a_factory_gets_langgraphs_own_server_runtime(to_run):
    def make(runtime: "ServerRuntime"):  # noqa: F821
        assert (runtime.store, runtime.execution_runtime is not None) == ("store", to_run)
        return entrypoint()(lambda given: "ran")

    async with open_graph(GraphFactory.of(make), {}, "store", to_run=to_run) as graph:
        assert await graph.ainvoke({}) == "ran"


def test_dotenvs_parser_gives_each_lines_place_and_fault():
    good, bad = parse_stream(io.StringIO("A=1\nB='open\n"))
    assert (good.key, good.value, good.error) == ("A", "1", False)
    assert (bad.error, bad.original.line, bad.original.string) == (True, 2, "B='open\n")


async def test_uvicorn_calls_each_override_and_gives_each_connection_its_own_state():
    ready, ended, states = asyncio.Event(), asyncio.Event(), []

    async def note_state(request):
        states.extend(request.scope["state"].values())
        return PlainTextResponse("served")

    async def end_runs():
        ended.set()

    server = QuickServer(Starlette(routes=[Route("/", note_state)]), 0, ready.set, end_runs)
    assert {"capture_signals", "main_loop", "shutdown"} <= set(vars(uvicorn.Server))
    handler = signal.getsignal(signal.SIGTERM)
    serving = asyncio.create_task(server.serve())
    try:
        async with asyncio.timeout(30):
            await ready.wait()
            url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
            async with (
                httpx.AsyncClient(trust_env=False) as one,
                httpx.AsyncClient(trust_env=False) as other,
            ):
                for client in (one, one, other):
                    assert (await client.get(url)).text == "served"
                server.stopping.set()
                await serving
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
    finally:
        serving.cancel()
        signal.signal(signal.SIGTERM, handler)
    assert ended.is_set()
    assert not server.server_state.connections
    assert states[0] is states[1] is not states[2]


@pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")
def test_seccompy_loads_the_program_that_a_subclass_gives():
    from b4tui.sdk.backends.boundary.linux import _CompiledFilter

    # Only our program is empty. If another were loaded, it would bind only this thread.
    with ThreadPoolExecutor(1) as thread, pytest.raises(ValueError, match="non-empty"):
        thread.submit(_CompiledFilter(b"").load).result()
