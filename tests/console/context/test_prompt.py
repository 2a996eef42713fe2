"""`context` against what a model really receives."""

import json

from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
from tests.support.apps import write_files
from tests.support.console import open_model, turn
from tests.support.memory import MEMORY_FILE, fact
from tests.support.terminal import run

KIB = 1024


async def test_it_prints_exactly_what_the_model_gets(chat_app, serve_app, llm):
    write_files(
        chat_app.root, {"src/app/chat/memory.py": MEMORY_FILE, "src/app/chat/plan.md": "- [ ] Go"}
    )
    SqliteMemoryStore(chat_app).put(fact("a", "1", "active", namespace="workspace=app|route=/chat"))
    notes, background = chat_app.workspace / "AGENTS.md", chat_app.root / "src/app/chat/memory.md"
    received = []
    async with serve_app() as target, open_model(target) as model:
        for letter, extra in ((None, 0), (" ", 0), ("x", 0), ("x", 1)):
            if letter:
                notes.write_text(letter * (64 * KIB + extra))
                background.write_text(letter * (32 * KIB + extra))
            await turn(model, "go")
            received.append(llm.requests[-1]["messages"][0]["content"])
            printed = json.loads(run("context", "/chat", "--json", cwd=chat_app.root).stdout)
            assert printed["systemPrompt"] == received[-1]
    offered = [tool["function"] for tool in llm.requests[-1]["tools"]]
    assert [{key: tool[key] for key in offered[0]} for tool in printed["tools"]] == offered
    assert {"runBash", "writeTodos", "recall"} <= {tool["name"] for tool in offered}
    missing, blank, at_limit, over = received
    assert missing == blank
    assert "a terms: 1" in missing
    assert ("x" * 64 * KIB in at_limit, over.count("not loaded"), "xx" in over) == (True, 2, False)
