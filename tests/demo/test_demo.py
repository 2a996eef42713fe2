"""Each request that the sample app suggests, on the real runtime."""

import pytest

from b4tui.core.offloads.stub import parse_stub
from b4tui.demo.copying import copy_sample
from b4tui.runtime.loading.app_loader import load_app
from b4tui.sdk import ScriptedModel
from tests.support.runtime import Runtime, answers, say


@pytest.fixture
async def demo(tmp_path, monkeypatch):
    chat_model = ScriptedModel.chat_model
    monkeypatch.setattr(ScriptedModel, "chat_model", lambda m: chat_model(ScriptedModel(m.script)))
    async with Runtime.serving(copy_sample(tmp_path / "demo")) as runtime:
        yield runtime


async def ask(demo, text, decision=None):
    events = await demo.stream("runs/stream", say(text, "/release#agent"))
    assert len(events.prompts) == (decision is not None)
    return await demo.answer(events, decision) if decision else events


async def test_every_suggestion_does_what_it_says(demo):
    suggestions = load_app(demo.app).routes[1].route.suggestions
    checks, copy, stock, notes, deploy, announce, export, learn, remember, tour = suggestions

    assert "The boundary stopped it" in (await ask(demo, copy, "once")).text
    assert not (demo.app.root / "products-copy.csv").exists()
    assert "/route discount" in (await ask(demo, tour)).text

    assert "All 4 checks pass" in (await ask(demo, checks, "always")).text
    checked = await ask(demo, checks)
    assert "All 4 checks pass" in checked.text
    assert checked.results[0]["additional_kwargs"]["b4_step"]["confined"] is True
    assert "Restock the **Moss teapot** first" in (await ask(demo, stock)).text
    assert "## Fern & Kiln 1.4.0" in (await ask(demo, notes)).text
    await ask(demo, deploy, "once")
    assert demo.file("deployments.txt").endswith("1.4.0  staging\n")

    announced = await ask(demo, announce, "once")
    assert {todo["status"] for todo in announced.output["todos"]} == {"completed"}
    assert demo.file("changes/photos.md").strip() in demo.file("outbox.txt")

    exported = await ask(demo, export)
    assert len(demo.file(parse_stub(exported.results[0]["content"]).path)) > 40_000
    assert "| Count | 1200 |" in exported.text

    recall = (await ask(demo, learn)).text.split("*")[-2]
    assert "2 weeks" in (await ask(demo, recall)).text
    waiting = (await demo.http.get("/memory/candidates")).json()["candidates"]
    approvals = [await demo.http.post(f"/memory/candidates/{c['id']}/approve") for c in waiting]
    assert sorted(a.json()["action"] for a in approvals) == ["activated", "deduped", "superseded"]
    recalled = (await ask(demo, recall)).text
    assert ("3 weeks" in recalled, "2 weeks" in recalled) == (True, False)

    before = demo.file("AGENTS.md")
    await ask(demo, remember)
    assert demo.file("AGENTS.md") == f"{before}- We close in August.\n"


async def test_a_denial_is_reported_and_nothing_happens(demo):
    assert "denied" in (await ask(demo, "Deploy to production", "deny")).text
    announced = await ask(demo, "Announce the release", "deny")
    assert ("denied" in announced.text, announced.output["todos"][1]["status"]) == (True, "pending")
    assert (demo.file("deployments.txt"), demo.file("outbox.txt")) == (None, None)


async def test_other_text_gets_help_and_the_workflow_gives_a_quote(demo):
    for text in ("Hello", "Don't deploy", "Remember"):
        events = await ask(demo, text)
        assert ("scripted model" in events.text, events.results) == (True, [])
    quote = await demo.stream(
        "runs/stream", {"route": "/shipping#workflow", "input": {"grams": 1800}}
    )
    assert quote.output == {"kilos": 2, "euros": 7.0}


async def test_the_graph_asks_for_a_number(demo):
    unknown = await demo.stream("runs/stream", say("Hello", "/discount#graph"))
    assert "Name a product" in str(unknown.output)
    [prompt] = (await demo.stream("runs/stream", say("vase", "/discount#graph"))).of("interrupt")
    assert "Bud vase" in str(prompt)
    offer = await demo.stream("resume", answers([prompt], [25]))
    assert "25% off, now €16.50" in str(offer.output)
