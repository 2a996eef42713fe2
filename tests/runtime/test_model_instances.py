"""A chat model that the app built gets the care that a model string gets."""

import socket

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI

from b4tui.core.errors import B4Error
from tests.runtime.test_model_connections import PAGE, use_proxy
from tests.support.model_server import Raw
from tests.support.providers import Anthropic, ChatCompletions, HttpError, Ollama, Say, ToolCall
from tests.support.providers.fleet import Fleet
from tests.support.replies import Caller

BUILDERS = {
    ChatCompletions: lambda url, **own: ChatOpenAI(base_url=f"{url}/v1", api_key="k", **own),
    Anthropic: lambda url, **own: ChatAnthropic(base_url=url, api_key="k", **own),
    Ollama: lambda url, **own: ChatOllama(base_url=url, **own),
}


@pytest.mark.parametrize("rule", ["reasoning_content", "thought_signature"])
async def test_what_a_server_wants_back_is_sent_back(tmp_path, rule):
    server = ChatCompletions(rule)
    source = f"""
        from langchain_openai import ChatOpenAI
        from b4tui.sdk import Agent
        agent = Agent(ChatOpenAI(model="m", base_url="{server.url}/v1", api_key="k"), "Be brief.")
    """
    async with Fleet.serving(tmp_path, server, source=source) as app:
        server.queue(Say(reasoning="Hm.", calls=[ToolCall("listDir", {})]), Say("Done."))
        assert ((await app.send(server)).text, server.rejected) == ("Done.", [])


@pytest.mark.parametrize("provider", BUILDERS)
async def test_a_local_one_meets_no_proxy_and_its_failures_are_explained(provider, monkeypatch):
    with provider() as server, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        use_proxy(monkeypatch, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("OPENAI_PROXY", "ANTHROPIC_PROXY"):  # These become settings of the instance.
            monkeypatch.delenv(name)
        own = BUILDERS[provider](server.url, model="m", temperature=0.25)
        kind, caller = type(own), Caller(own)
        call = ToolCall("listDir", {"path": '{"a": 1}'})
        server.queue(Say(reasoning="Hm.", calls=[call]), HttpError(404, "No such model."))
        assert (await caller.ask()).tool_calls[0]["args"] == call.args
        assert "".join(caller.of("reasoning")) == "Hm."
        with pytest.raises(B4Error, match=f"{server.url}.* answered 404: “No such model.”"):
            await caller.ask()
    assert ("0.25" in str(server.requests[0]), server.rejected, type(own)) == (True, [], kind)
    assert getattr(caller.model, "stream_chunk_timeout", None) is None


async def test_a_setting_of_the_app_is_kept():
    with Ollama() as server:
        await Caller(BUILDERS[Ollama](server.url, model="m", reasoning="low")).ask()
        timed = Caller(BUILDERS[ChatCompletions](server.url, model="m", stream_chunk_timeout=5))
    assert (server.requests[0]["think"], timed.model.stream_chunk_timeout) == ("low", 5)


async def test_an_answer_that_is_no_stream_is_quoted(llm):
    llm.queue(Raw(PAGE, headers={"content-type": "text/html"}))
    with pytest.raises(B4Error, match="200 with text/html, not a stream: “Sign in"):
        await Caller(ChatOpenAI(model="m", api_key="k", base_url=llm.url)).ask()
