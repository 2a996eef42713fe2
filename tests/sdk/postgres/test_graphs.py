"""Graph threads on the Postgres stores of `docs/postgres.md`."""

from b4tui.protocol import events as ev
from b4tui.protocol.decoder import decode_state
from tests.runtime.test_graph_routes import (
    KINDS,
    answer,
    chat,
    files,
    pending,
    resume_body,
    reviewed,
    sent,
)
from tests.support.postgres import GUIDE_FILES
from tests.support.runtime import calls


async def test_graphs_park_restart_resume_and_fork(serve, llm, url, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url)
    app = files(reviewed()) | {"b4.config.py": GUIDE_FILES["b4.config.py"]}
    for kind, code in KINDS.items():
        app |= files(code, kind)
    runtime = await serve(app)
    llm.queue(calls(("ship", {"env": "prod"})))
    prompts = (await chat(runtime, "go \0")).prompts
    asked = {}
    for kind in KINDS:
        body = {"route": f"/{kind}#graph", "input": {"log": []}}
        asked[kind] = (await runtime.stream("runs/stream", body, thread=kind)).of("interrupt")

    runtime = await serve(app)
    for kind, questions in asked.items():
        events = await runtime.stream(
            "resume", resume_body(questions, {"payload": "yes"}), thread=kind
        )
        assert events.output == {"log": [2, "yes"]}, kind
    assert await pending(runtime) == prompts
    assert (await answer(runtime, prompts, {"payload": "once"})).outcomes == ["completed"]
    await chat(runtime, "two")
    assert decode_state(await runtime.get("/state")).history[0] == ev.UserMessage("go \0")

    await runtime.server._service.runner("/g#graph").fork_turns("t", "copy", 1)
    assert (await runtime.http.delete("/threads/t")).status_code == 204
    body = {"route": "/g#graph", "input": {"messages": [{"role": "user", "content": "other"}]}}
    await runtime.stream("runs/stream", body, thread="copy")
    assert [text for role, text in sent(llm) if role == "user"] == ["go \0", "other"]
    await chat(runtime, "anew")
    assert (sent(llm), runtime.file("ran")) == ([("user", "anew")], "prod ")
