from tests.support.model_server import Refusal, Reply
from tests.support.runtime import calls

CUSTOM = """
    async def count(text): return 10
    def summarize(messages, model, previous_summary):
        return f"{previous_summary}+{model}:{','.join(m.text for m in messages)}"
    config = {"summarization": {
        "enabled": True, "maxTokens": 50, "keepRecentTurns": 0,
        "tokenCounter": count, "summarize": summarize,
    }}
"""


def summarizing(**settings):
    return {"summarization": {"enabled": True, "maxTokens": 1, "keepRecentTurns": 2, **settings}}


def seen(llm, index=-1):
    return [message["content"] for message in llm.requests[index]["messages"]]


async def talk(runtime, *texts):
    return [await runtime.send(text) for text in texts][-1]


async def test_older_turns_are_folded_in_once_and_the_history_stays_whole(serve, llm):
    runtime = await serve(config=summarizing(model="openai:small"))
    assert "runningSummary" not in (await talk(runtime, "one", "two")).output
    llm.queue(Reply("First summary."), calls(("listDir", {})))

    events = await runtime.send("three")

    assert [request["model"] for request in llm.requests[2:]] == ["small", "test", "test"]
    assert seen(llm, 2)[1] == "human: one\n\nai: OK."
    lead = "Summary of earlier conversation:\nFirst summary."
    assert seen(llm, 3) == [f"Be brief.\n\n{lead}", "two", "OK.", "three"]
    values = (await runtime.get("/state"))["values"]
    assert values["runningSummary"] == {"summary": "First summary.", "coveredCount": 2}
    assert (len(values["messages"]), events.text) == (8, "OK.")

    await runtime.send("four")
    assert seen(llm, -2)[1] == "Summary so far:\nFirst summary.\n\nhuman: two\n\nai: OK."

    assert "runningSummary" not in (await (await serve()).send()).output
    assert seen(llm)[1] == "one"


async def test_a_failed_or_blank_summary_leaves_the_model_the_whole_history(serve, llm):
    runtime = await serve(config=summarizing(keepRecentTurns=1))
    await runtime.send("one")
    for failure in (Refusal(400, "No."), Reply(" ")):
        llm.queue(failure)
        events = await runtime.send()
        assert (events.text, seen(llm)[1], list(events.output)) == ("OK.", "one", ["messages"])


async def test_the_apps_own_functions_count_and_summarize(serve, llm):
    runtime = await serve({"b4.config.py": CUSTOM})
    assert "runningSummary" not in (await talk(runtime, "a", "b", "c")).output

    summary = (await talk(runtime, "d", "e")).output["runningSummary"]

    assert summary["summary"] == "None+openai:test:a,OK.,b,OK.,c,OK.+openai:test:d,OK."
    assert (summary["coveredCount"], seen(llm)[1:], len(llm.requests)) == (8, ["e"], 5)
