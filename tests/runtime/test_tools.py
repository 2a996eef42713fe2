import json
import os

import pytest

from b4tui.runtime.tools import file_tools
from b4tui.runtime.tools.tool import ToolError
from b4tui.sdk.backends import LocalFilesystem
from tests.support.runtime import calls, say

DISK = LocalFilesystem()
BYPASS = {"permissions": {"mode": "bypass"}}


def tool(name, source):
    return {f"src/app/chat/tools/{name}.py": source}


async def test_results_are_encoded_as_in_b4(serve, llm):
    runtime = await serve(tool("give", "async def give(value): return value"))
    values = ["hi", {"result": "bare"}, {"é": [1, None]}, None]
    llm.queue(calls(*(("give", {"value": value}) for value in values)))
    contents = [result["content"] for result in (await runtime.send()).results]
    assert contents == ['"hi"', "bare", '{"é":[1,null]}', "null"]


async def test_arguments_arrive_as_their_hinted_types(serve, llm):
    source = """
        from __future__ import annotations
        from datetime import date
        from pydantic import BaseModel
        class Stay(BaseModel):
            start: date
        def book(stay: Stay, schema: int, nights: int = 2):
            return [stay, stay.start.year + nights, schema + 1]
    """
    runtime = await serve(tool("book", source))
    llm.queue(calls(("book", {"stay": {"start": "2030-01-02"}, "schema": 2**70})))
    content = (await runtime.send()).results[0]["content"]
    assert json.loads(content) == [{"start": "2030-01-02"}, 2032, 2**70 + 1]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (("boom", {"code": "raise ValueError(os.environ['DB_PASSWORD'])"}), "ValueError: ••••••"),
        (("boom", {"code": "raise SystemExit(3)"}), "SystemExit: 3"),
        (("boom", {"code": "raise StopIteration"}), "StopIteration"),
        (("boom", {"code": "import asyncio; raise asyncio.CancelledError"}), "CancelledError"),
        (("boom", {"code": "raise ExceptionGroup('tasks', [KeyError('id')])"}), "KeyError: 'id'"),
        (("boom", {"code": "raise OSError from TimeoutError('db')"}), "by TimeoutError: db"),
        (("readFile", {"path": "."}), "It is a folder"),
        (("readFile", {"path": "no/such"}), "workspace/no/such"),
        (("deploy", {"environment": "prod"}), "env: Field required"),
        (("nope", {}), "There is no tool nope"),
        (("readFile", {"path": "a\0b"}), "null"),
    ],
)
async def test_a_failed_call_becomes_a_result(serve, llm, monkeypatch, call, told):
    monkeypatch.setenv("DB_PASSWORD", "hunter2hunter2")
    runtime = await serve(tool("boom", "import os\ndef boom(code: str): exec(code)"))
    llm.queue(calls(call))

    events = await runtime.send()

    assert (events.outcomes, events.results[0]["status"], events.text) == (
        ["failed"],
        "error",
        "OK.",
    )
    assert told in events.results[0]["content"]


async def test_sync_tools_run_side_by_side_off_the_event_loop(serve, llm):
    source = "import threading\nall_in = threading.Barrier(50)\ndef meet(): all_in.wait(20)"
    runtime = await serve(tool("meet", source))
    llm.queue(calls(*[("meet", {})] * 50))
    assert (await runtime.send()).outcomes == ["completed"] * 50


async def test_tools_see_the_dynamic_segments_after_a_resume_too(serve, llm):
    runtime = await serve(
        {
            "src/app/help/[tenant]/index.py": """
                from b4tui.sdk import Agent
                agent = Agent("openai:test", approve=["who"])
            """,
            "src/app/help/[tenant]/tools/who.py": """
                from b4tui.sdk import route_params
                def who(): return route_params()
            """,
        }
    )
    llm.queue(calls(("who", {})))
    parked = await runtime.stream("runs/stream", say("hi", "/help/[tenant]#agent", tenant="acme"))

    resumed = await runtime.answer(parked, "once")

    assert resumed.results[0]["content"] == '{"tenant":"acme"}'
    assert resumed.output["tenant"] == "acme"


async def test_workspace_tools_need_a_workspace_and_can_be_replaced(serve, llm):
    runtime = await serve(tool("listDir", "def listDir(): return 'mine'"))
    llm.queue(calls(("listDir", {})))
    assert (await runtime.send()).results[0]["content"] == '"mine"'
    runtime.app.workspace.rename(runtime.app.root / "elsewhere")
    await runtime.send()

    first, last = ({t["function"]["name"] for t in llm.requests[i]["tools"]} for i in (0, -1))
    assert last == {"deploy", "listDir"}
    assert first - last == {"readFile", "writeFile", "editFile", "runBash"}


async def test_no_path_leaves_the_workspace_unasked(serve, llm):
    runtime = await serve({"workspace-2/file": "outside"})
    root, workspace = runtime.app.root, runtime.app.workspace
    links = {"up": "..", "dangling": "../new", "loop": "loop"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    paths = ["../new", str(root / "new"), "up/new", "dangling", "../workspace-2/new"]
    paths += ["missing/../up/new", "loop/../up/new"]
    llm.queue(calls(*(("writeFile", {"path": path, "content": "x"}) for path in paths)))

    events = await runtime.send()

    assert len(events.prompts) + events.outcomes.count("failed") == len(paths)
    assert list(root.rglob("new")) == []


async def test_read_only_guidance_cannot_be_written_by_any_name(serve, llm):
    runtime = await serve({"workspace/AGENTS.md": "Rules"}, {"agentsMd": {"writable": False}})
    (runtime.app.workspace / "alias").symlink_to("AGENTS.md")
    writes = [("writeFile", {"path": p, "content": ""}) for p in ("x/../AGENTS.md", "alias")]
    llm.queue(calls(*writes, ("editFile", {"path": "AGENTS.md", "oldText": "R", "newText": ""})))

    assert (await runtime.send()).outcomes == ["failed"] * 3
    assert runtime.file("AGENTS.md") == "Rules"
    assert "# Project guidance" in llm.requests[0]["messages"][0]["content"]


async def test_parallel_edits_of_one_file_all_land(serve, llm):
    runtime = await serve({"workspace/list": "".join(f"<{n}>" for n in range(20))})
    edits = [{"path": "list", "oldText": f"<{n}>", "newText": "."} for n in range(20)]
    llm.queue(calls(*(("editFile", edit) for edit in edits)))
    await runtime.send()
    assert runtime.file("list") == "." * 20


def test_reading_ranges_and_limits(tmp_path):
    file = tmp_path / "f"
    file.write_text("\ufeffone\ntwo\u2028\nthree\n")
    assert file_tools.read_file(DISK, file, "f", None, None) == "one\ntwo\u2028\nthree\n"
    assert file_tools.read_file(DISK, file, "f", 2, 9) == "[f lines 2-3 of 3]\ntwo\u2028\nthree"
    for start, end, fault in ((4, None, "past the end"), (3, 2, "after endLine")):
        with pytest.raises(ToolError, match=fault):
            file_tools.read_file(DISK, file, "f", start, end)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        file_tools.read_file(DISK, tmp_path / "pipe", "pipe", None, None)


def test_editing_is_exact_and_keeps_the_files_form(tmp_path):
    file = tmp_path / "f"
    file.write_bytes(b"\xef\xbb\xbfaaa\r\nb\r\nc\r\n")
    file.chmod(0o755)
    for old, fault in (("aa", "more than once"), ("z", "not found")):
        with pytest.raises(ToolError, match=fault):
            file_tools.edit_file(DISK, file, "f", old, "x", False)

    assert (
        file_tools.edit_file(DISK, file, "f", "b\nc", "d\ne", False)
        == "replaced 1 occurrence in f at line 2"
    )
    assert file.read_bytes() == b"\xef\xbb\xbfaaa\r\nd\r\ne\r\n"
    assert file.stat().st_mode & 0o777 == 0o755

    assert file_tools.write_file(DISK, file, "f", "é\n" * 22) == "wrote 66 bytes to f"
    assert file_tools.edit_file(DISK, file, "f", "é", "e", True).endswith("19, 20, and 2 more")
