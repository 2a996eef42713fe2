"""Whatever has happened in a thread, and on whichever provider, the next request is accepted."""

import asyncio
import os
import random
import threading

from tests.support.providers import PROVIDERS, ChatCompletions, HttpError, Say, ToolCall
from tests.support.providers.fleet import Fleet
from tests.support.runtime import Events
from tests.support.waiting import eventually

THREADS = int(os.environ.get("B4TUI_RANDOM_THREADS", "3"))
TURNS = 12
ENDINGS = ["stop"] * 10 + ["length", "filter", "refusal", "malformed", "drop"]
SUMMARIZING = {"summarization": {"enabled": True, "maxTokens": 6000, "keepRecentTurns": 3}}


def random_reply(chance, request):
    if chance.random() < 0.1:
        return HttpError(chance.choice([400, 401, 403]), "Not now.")
    word = f"w{chance.randrange(1000)}"
    calls = [
        ToolCall("listDir", {}),
        ToolCall("deploy", {"env": word}),
        ToolCall("readFile", {"path": "missing"}),
        ToolCall("writeFile", {"path": "AGENTS.md", "content": word}),
        ToolCall("writeTodos", {"todos": [{"content": word, "status": "pending"}]}),
        ToolCall("no.such tool", {}),
    ]
    return Say(
        text=chance.choice(["", "", "\n", word, f"{word} " * 600]),
        reasoning=chance.choice(["", f"Thinking of {word}."]),
        calls=chance.sample(calls, chance.choice([0, 0, 1, 1, 3]) if request.get("tools") else 0),
        end=chance.choice(ENDINGS),
    )


async def stop_in_mid_reply(app, server, chance, thread):
    reply = Say("Half", "Hm.", [ToolCall("listDir", {})], hold=threading.Event())
    server.respond = lambda request: reply if request.get("tools") else Say("A summary.")
    events, awaited = Events(), chance.choice(["chunk", "tool_call_args"])
    sending = asyncio.create_task(app.send(server, into=events, thread=thread))
    await eventually(lambda: events.of(awaited) or sending.done())
    await app.runtime.http.post(f"/threads/{thread}/cancel")
    await sending
    reply.hold.set()


async def take_turn(app, server, chance, thread):
    server.respond = lambda request: random_reply(chance, request)
    text = chance.choice(["go", "go", "go", " ", "long " * 3000])
    events = await app.send(server, text, thread=thread)
    # A prompt that is left waiting is denied by the next message.
    while events.prompts and (decision := chance.choice(["once", "deny", None])):
        events = await app.answer(server, events, decision, thread=thread)


async def test_every_server_accepts_the_next_request(tmp_path):
    servers = [
        *(provider(window=8000) for provider in PROVIDERS),
        ChatCompletions("one_system", "alternation", "short_ids"),
        ChatCompletions("reasoning_content", name="kimi-k2"),
        ChatCompletions("thought_signature", name="gemini-3"),
    ]
    async with Fleet.serving(tmp_path, *servers, config=SUMMARIZING) as app:
        for seed in range(THREADS):
            chance, thread = random.Random(seed), f"seed-{seed}"
            server = chance.choice(servers)
            for _ in range(TURNS):
                server = chance.choice(servers) if chance.random() < 0.4 else server
                happening = stop_in_mid_reply if chance.random() < 0.15 else take_turn
                await happening(app, server, chance, thread)
                assert server.rejected == [], (thread, server.model)
            for server in servers:
                server.respond = lambda request: Say("OK.")
                events = await app.send(server, thread=thread)
                assert (events.text, server.rejected) == ("OK.", []), (thread, events.output)
