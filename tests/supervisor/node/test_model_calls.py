"""The module that `b4 dev` loads records model calls, and passes on the app's stderr."""

import json
import threading
from contextlib import suppress

import httpx
import pytest

from b4tui.console.model_calls.call_list import Tokens
from b4tui.core.model_calls.call_files import CallFiles
from b4tui.core.text.json_text import dump_json
from tests.supervisor.node import test_real_b4 as real
from tests.support.apps import write_files
from tests.support.model_calls import growing_requests, listed, opened, stored
from tests.support.model_server import Refusal, Reply, held
from tests.support.runtime import say
from tests.support.supervisor import supervised
from tests.support.terminal import run
from tests.support.waiting import eventually

model, real_app = real.model, real.app


async def work(url, method="POST", action="/runs/wait", **body):
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        return (await http.request(method, f"{url}/threads/work{action}", json=body)).json()


def asking(llm, request, **options):
    return {"url": f"{llm.url}/chat/completions", "body": dump_json(request), **options}


async def test_calls_to_models_are_recorded_and_nothing_else(app, llm):
    requests = list(growing_requests(20, 5000))
    last = requests[-1] | {"stream_options": {"include_usage": True}}
    release = threading.Event()
    llm.queue(*[Reply("Ça va.")] * 20, Refusal(503, "Busy."), Reply("Now."), held(release))
    others = [
        {"url": f"{llm.url}/embeddings", "body": '{"model":"private-0"}'},
        {"url": f"{llm.url}/responses", "body": '{"make":"Fiat","model":"private-1"}'},
    ]
    keyed = {"url": f"{llm.url}/v1/messages?key=private-2", "headers": {"x-key": "private-3"}}
    async with supervised(app) as running:
        url = (await running.next("ready")).url
        done = await work(url, fetches=[*(asking(llm, r) for r in requests), *others])
        ends = [asking(llm, last), asking(llm, last), asking(llm, last, abort=True)]
        ended = await work(url, fetches=[*ends, asking(llm, last) | keyed])
        release.set()
        await eventually(lambda: sum(bool(call.ended) for call in listed(app, "work")) == 23)

        *plain, retried, cancelled, lost = opened(app, "work")
        assert [record.request_text for record in plain] == list(map(dump_json, requests))
        assert done["answers"][0] == [200, plain[0].call.url, plain[0].reply_text]
        assert (plain[0].reply[0].text, plain[0].call.ending) == ("Ça va.", "stop")
        assert plain[0].call.started <= plain[0].call.first_token <= plain[0].call.ended
        assert (retried.call.turn, retried.call.tokens) == (2, Tokens(120, 12))
        assert [attempt.ending for attempt in retried.call.retries] == ["HTTP 503"]
        assert (cancelled.call.outcome, ended["answers"][2]) == ("cancelled", "AbortError")
        assert lost.call.ending == "HTTP 404"
        assert b"private-" not in stored(app, "work")
        assert len(stored(app, "work")) < 1.5 * len(dump_json(last))
        assert done["options"] == [None]

        await work(url, "DELETE", "")
        await eventually(lambda: not CallFiles(app, "work").folder.exists())


async def test_a_failure_to_record_and_a_crash_reach_the_log(app, llm):
    write_files(app.root, {".b4/tui/calls": "A file is in the way."})
    async with supervised(app) as running:
        url = (await running.next("ready")).url

        def logged(text):
            return eventually(lambda: any(text in line.text for line in running.supervisor.log))

        done = await work(url, fetches=[asking(llm, next(growing_requests(1, 5)))])
        assert "OK." in done["answers"][0][2]
        await logged("[app] Could not record a model call")
        with pytest.raises(httpx.TransportError):
            await work(url, crash="Out of compost")
        await logged("Error: Out of compost")
        await logged("crashingTimer")


@pytest.mark.skipif(not real.INSTALLED, reason="B4TUI_NODE_APP names no app")
@pytest.mark.timeout(300)
def test_on_a_real_b4_the_record_is_what_the_server_got(real_app, model):
    def command(*words):
        ran = run(*words, cwd=real_app.root)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    index = real_app.root / "src/app/garden/index.ts"
    index.write_text(index.read_text().replace('delegation: { default: "approve" },', ""))
    command("run", "/garden", "hello")
    thread = json.loads(command("threads", "list", "--json"))[0]["thread_id"]
    CallFiles(real_app, thread).delete()  # Turns are numbered by the thread, not by its records.
    command("run", "/garden", "ask fern", "--thread", thread)

    printed = json.loads(command("threads", "calls", thread, "--json"))
    assert [call["request"] for call in printed] == model.requests[1:]
    folder = real_app.root / "src/app/garden"
    lead, child, last = opened(real_app, thread, route_folder=folder)
    callers = [(each.call.turn, each.call.caller, each.call.ending) for each in (lead, child, last)]
    assert callers == [(2, "agent", "tool_calls"), (2, "botanist", "stop"), (2, "agent", "stop")]
    assert child.call.task_call_id == lead.reply[0].call_id
    notes = next(part for part in lead.system if part.file == folder / "memory.md")
    assert notes.text.endswith("Answer briefly.")
    command("threads", "delete", thread, "--yes")
    assert listed(real_app, thread) == []


@pytest.mark.skipif(not real.INSTALLED, reason="B4TUI_NODE_APP names no app")
@pytest.mark.timeout(300)
async def test_on_a_real_b4_a_summary_is_named_and_a_crash_has_its_stack(real_app, model):
    summaries = "summarization: { enabled: true, maxTokens: 1, keepRecentTurns: 1 }"
    crashing = """
        export const workflow = async () => {
          setTimeout(function crashingTimer() { throw new Error("Out of compost") })
          return {}
        }
    """
    files = {"b4.config.ts": f"export default {{ {summaries} }}", "src/app/x/index.ts": crashing}
    write_files(real_app.root, files)
    async with supervised(real_app) as running:
        url = (await running.next("ready")).url
        for text in ("one", "two"):
            await work(url, **say(text, "/garden#agent"))
        with suppress(httpx.TransportError):
            await work(url, route="/x#workflow", input={})
        await eventually(lambda: any("crashingTimer" in ln.text for ln in running.supervisor.log))
    callers = [(call.turn, call.caller) for call in listed(real_app, "work")]
    assert callers == [(1, "agent"), (2, "summary"), (2, "agent")]
    assert [record.request for record in opened(real_app, "work")] == model.requests
