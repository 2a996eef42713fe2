"""Reaching a model's server, and what is said when that fails."""

import asyncio
import os
import socket
import threading

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_openai import ChatOpenAI

from b4tui.core.errors import B4Error
from b4tui.core.models.providers import PROVIDER_URLS, is_loopback, missing_key, server_url
from b4tui.runtime.models import chat_models
from tests.support.model_server import Raw, Refusal
from tests.support.providers import PROVIDERS, Anthropic, ChatCompletions, Responses, Say
from tests.support.replies import Caller, provider_server
from tests.support.runtime import say
from tests.support.waiting import eventually

PAGE = "<html><style>p {}</style><h1>Sign in</h1>\n<p>to the guest network</p></html>"
JSON = {"content-type": "application/json"}


def use_proxy(monkeypatch, url):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for kind in ("HTTP", "HTTPS", "ALL", "OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{kind}_PROXY", url)
        monkeypatch.setenv(f"{kind.lower()}_proxy", url)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_model_on_this_machine_needs_no_key_and_meets_no_proxy(provider, monkeypatch):
    with provider_server(provider) as server, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # It does not listen, so whatever goes there fails.
        for name in server.environment:
            if name.endswith("_KEY"):
                del os.environ[name]
        for scheme in ("http", "socks5"):
            use_proxy(monkeypatch, f"{scheme}://127.0.0.1:{proxy.getsockname()[1]}")
            assert (await Caller(server.model).ask()).text == "OK."


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_model_elsewhere_is_reached_through_the_proxy(provider, monkeypatch):
    monkeypatch.setattr(chat_models, "is_loopback", lambda url: False)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    with provider_server(provider) as server, provider() as proxy:
        proxy.path = server.url + server.path  # A proxy is asked for the whole URL.
        use_proxy(monkeypatch, proxy.url)
        assert (await Caller(server.model).ask()).text == "OK."
        assert (len(proxy.requests), server.requests) == (1, [])


@pytest.mark.parametrize("host", ["", ":8000", "0.0.0.0", "localhost:1", "http://[::1]:1"])
def test_ollamas_short_addresses_are_on_this_machine(host):
    assert is_loopback(server_url("ollama", {"OLLAMA_HOST": host}))


def test_a_model_elsewhere_needs_its_key():
    environment = {"ANTHROPIC_BASE_URL": "https://localhost.example"}
    assert missing_key("claude-opus-5", environment) == "ANTHROPIC_API_KEY"
    assert not is_loopback(server_url("ollama", {"OLLAMA_HOST": "gpu.example"}))


@pytest.mark.parametrize("provider", PROVIDER_URLS)
async def test_a_failure_gives_the_url_the_status_the_words_and_a_step(provider, llm):
    variable = PROVIDER_URLS[provider][-1]
    os.environ[variable] = llm.url.replace("//", "//me:hunter2-pass@")
    key = "key" if provider == "ollama" else "_API_KEY"
    answers = [
        (Raw(PAGE, 200, {"content-type": "text/html"}), "“Sign in to the guest network”", variable),
        (Raw('{"detail": "No streams"}', 200, JSON), "“No streams”", variable),
        (Raw("Bad gateway " * 9000, 502, {}), "“Bad gateway Bad", "try again"),
        (Raw('{"error": {"message": "Who?"}}', 401, JSON), "“Who?”", f"{key} in app/.env"),
        (Raw('{"error": "No such model"}', 404, JSON), "“No such model”", variable),
        (Raw('[{"error": {"message": "Slow down"}}]', 429, JSON), "“Slow down”", "Wait"),
    ]
    caller = Caller(f"{provider}:test")
    for answer, words, step in answers:
        llm.queue(answer)

        with pytest.raises(B4Error) as raised:
            await caller.ask()

        text = str(raised.value)
        assert all(p in text for p in (llm.url, f"answered {answer.status}", words, step)), text
        assert "hunter2" not in text
        assert len(text) < 900


@pytest.mark.parametrize("provider", PROVIDER_URLS)
async def test_a_server_that_is_down_is_named(provider):
    variable = PROVIDER_URLS[provider][-1]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = os.environ[variable] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(B4Error, match=f"No answer from the model at {url}.*{variable}"):
            await Caller(f"{provider}:test").ask()


async def test_the_failure_of_a_model_that_the_app_built_gets_a_step_too(llm):
    llm.queue(Refusal(401, "Who?"), Refusal(400, "prompt is too long"))
    caller = Caller(ChatOpenAI(model="test", api_key="test", base_url=llm.url))
    with pytest.raises(B4Error, match=rf"{llm.url}.*“Who\?” Check the API key"):
        await caller.ask()
    with pytest.raises(B4Error, match="larger context window") as raised:
        await caller.ask()
    assert isinstance(raised.value.__cause__, ContextOverflowError)


def test_a_setting_that_cannot_work_is_named(llm, monkeypatch):
    monkeypatch.setenv("OPENAI_API", "completions")
    with pytest.raises(B4Error, match="OPENAI_API must be chat or responses"):
        Caller()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", llm.url.removeprefix("http://"))
    with pytest.raises(B4Error, match="ANTHROPIC_BASE_URL must be a URL"):
        Caller("claude-opus-5")


async def test_the_responses_api_is_chosen_by_name_by_setting_or_by_the_server(monkeypatch):
    with provider_server(Responses) as server:
        assert (await Caller("gpt-5-codex").ask()).text == "OK."
        with pytest.raises(B4Error, match="answered 404"):
            await Caller("openai:alias").ask()
        monkeypatch.setenv("OPENAI_API", "Responses")
        assert (await Caller("openai:alias").ask()).text == "OK."
        monkeypatch.delenv("OPENAI_API")

        answer, paths = server.answer, []

        def redirecting(path, request):
            paths.append(path)
            return answer(path if path == server.path else "only in v1/responses", request)

        server.answer = redirecting
        caller = Caller("openai:alias")
        assert [(await caller.ask()).text for _ in range(2)] == ["OK.", "OK."]
        assert paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


async def test_a_server_without_the_responses_api_gets_chat_completions(llm):
    assert (await Caller("gpt-5-codex").ask()).text == "OK."


@pytest.mark.parametrize("provider", [ChatCompletions, Anthropic])
async def test_only_a_model_elsewhere_has_a_deadline(provider, monkeypatch):
    monkeypatch.setattr(chat_models, "REMOTE_SILENCE_S", 0.05)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("NO_PROXY", "*")
    for sdk in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"LANGCHAIN_{sdk}_STREAM_CHUNK_TIMEOUT_S", "0.05")
    with provider_server(provider) as server:
        local = Caller(server.model)
        monkeypatch.setattr(chat_models, "is_loopback", lambda url: False)
        remote = Caller(server.model)
        hold = threading.Event()
        server.respond = lambda request: Say("Slow", hold=hold)
        waiting = asyncio.create_task(local.ask())
        await eventually(lambda: server.requests and local.of("chunk"))

        with pytest.raises(B4Error, match="sent nothing for too long"):
            await remote.ask()

        hold.set()
        assert (await waiting).text == "Slow"


@pytest.mark.parametrize("provider", PROVIDER_URLS)
async def test_a_cancel_hangs_up_on_a_silent_model(provider, serve):
    requests, hung_up = [], asyncio.Event()

    async def stay_silent(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_server(stay_silent, "127.0.0.1", 0) as silent:
        port = silent.sockets[0].getsockname()[1]
        os.environ[PROVIDER_URLS[provider][-1]] = f"http://127.0.0.1:{port}"
        index = f"from b4tui.sdk import Agent\nagent = Agent('{provider}:test')"
        runtime = await serve({"src/app/chat/index.py": index})
        events, running = runtime.in_background(body=say("go"))
        await eventually(lambda: requests)

        await runtime.http.post("/threads/t/cancel")

        await running
        await eventually(hung_up.is_set)
    assert events.output == {"cancelled": True}


async def test_anthropics_token_limit_leaves_room_for_a_file():
    with provider_server(Anthropic) as server:
        for name in ("claude-haiku-4-5", "claude-not-known-yet", "qwen3"):
            await Caller(f"anthropic:{name}").ask()
    assert [request["max_tokens"] for request in server.requests] == [64_000, 32_000, 8192]


async def test_input_tokens_that_come_only_at_the_start_are_counted():
    with provider_server(Anthropic) as server:
        end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
        server.ending = lambda *_: [end | {"usage": {"output_tokens": 12}}]
        usage = (await Caller(server.model).ask()).usage_metadata
    assert (usage["input_tokens"], usage["total_tokens"]) == (120, 132)
