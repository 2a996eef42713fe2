import json
import os

from b4tui.core.offloads.stub import parse_stub
from tests.support.runtime import CHAT, calls

SOURCE = "def NAME(size: int): return {'result': ('row\\n' * size)[:size]}"
TOOLS = {f"src/app/chat/tools/{name}.py": SOURCE.replace("NAME", name) for name in ("dump", "keep")}


def dump(*sizes):
    return calls(*(("dump", {"size": size}) for size in sizes))


def contents(events):
    return [result["content"] for result in events.results]


def outputs(runtime):
    return sorted((runtime.app.workspace / "tool-outputs").iterdir())


async def test_an_output_past_the_threshold_is_saved_and_can_be_read_whole(serve, llm):
    runtime = await serve(TOOLS)
    llm.queue(dump(40_000, 40_001, 200_000))

    at_limit, over, huge = map(parse_stub, contents(await runtime.send()))

    assert (at_limit, over.chars, over.preview) == (None, 40_001, "\n".join(["row"] * 10))
    assert huge.path == "tool-outputs/dump-call_1_2.txt"
    assert len(json.dumps(llm.requests[-1])) < 60_000
    file = runtime.app.workspace / huge.path
    os.utime(file, (0, 0))
    llm.queue(calls(("readFile", {"path": huge.path})))
    assert json.loads(*contents(await runtime.send())) == "row\n" * 50_000
    assert file.stat().st_mtime > 0


async def test_exempt_tools_and_agents_that_cannot_read_keep_their_output(serve, llm):
    config = {
        "toolOutput": {"offloadThresholdChars": 5, "previewLines": 1, "noOffloadTools": ["keep"]}
    }
    llm.queue(calls(("dump", {"size": 8}), ("keep", {"size": 8}), ("listDir", {})))
    stub, *whole = contents(await (await serve(TOOLS, config)).send())
    assert (parse_stub(stub).preview, list(map(parse_stub, whole))) == ("row", [None, None])

    index = CHAT["src/app/chat/index.py"].replace("approve=", "workspace_tools=[], approve=")
    runtime = await serve({"src/app/chat/index.py": index}, config)
    llm.queue(dump(8))
    assert contents(await runtime.send()) == ["row\nrow\n"]


async def test_collection_follows_a_write_unless_it_is_throttled(serve, llm):
    for throttle, left in ((0, 1), (60_000, 2)):
        settings = {"offloadThresholdChars": 5, "maxBytes": 10, "gcThrottleMs": throttle}
        runtime = await serve(TOOLS, {"toolOutput": settings})
        llm.queue(dump(8), dump(9))
        await runtime.send()
        assert len(outputs(runtime)) == left

    runtime = await serve(TOOLS, {"toolOutput": {"offloadThresholdChars": 5, "ttlMs": 60_000}})
    expired, fresh = outputs(runtime)
    os.utime(expired, (0, 0))
    llm.queue(dump(8))
    await runtime.send()
    assert (expired.exists(), fresh.exists()) == (False, True)


async def test_a_failed_save_leaves_a_preview_and_says_why(serve, llm):
    runtime = await serve({**TOOLS, "workspace/tool-outputs": "a file"})
    llm.queue(dump(50_000))
    events = await runtime.send()
    assert (events.outcomes, "Offloading failed: " in contents(events)[0]) == (["completed"], True)


async def test_a_link_among_the_outputs_is_no_way_out_of_the_workspace(serve, llm):
    runtime = await serve({"private": "private", "workspace/tool-outputs/a": ""})
    (runtime.app.workspace / "tool-outputs/link").symlink_to("../../private")
    llm.queue(calls(("readFile", {"path": "tool-outputs/link"})))
    assert (await runtime.send()).prompts[0]["kind"] == "path"
