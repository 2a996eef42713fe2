"""The tools as models really use them: several calls at once, large files, and odd results."""

import json
import re

import pytest

from b4tui.runtime.tools import file_tools
from b4tui.runtime.tools.tool import ToolError
from b4tui.sdk.backends import LocalFilesystem
from tests.support.runtime import calls

DISK = LocalFilesystem()
BYPASS = {"permissions": {"mode": "bypass"}}
WRITE = ("writeFile", {"path": "new", "content": "a"})


def edit(old, new):
    return ("editFile", {"path": "new", "oldText": old, "newText": new})


def command(line):
    return ("runBash", {"command": line})


def tool(name, source):
    return {f"src/app/chat/tools/{name}.py": source}


async def test_workspace_calls_take_effect_in_order_beside_other_tools(serve, llm):
    source = """
        import asyncio, pathlib
        async def watch():
            while not (pathlib.Path(__file__).parents[4] / "workspace/last").exists():
                await asyncio.sleep(0.01)
    """
    runtime = await serve(tool("watch", source), BYPASS)
    edits = [edit(chr(code), chr(code + 1)) for code in range(ord("a"), ord("f"))]
    llm.queue(calls(("watch", {}), WRITE, *edits, command("cat new; touch last")))

    events = await runtime.send()

    assert events.outcomes == ["completed"] * 8
    assert json.loads(events.results[-1]["content"])["stdout"] == "f"


async def test_calls_behind_a_prompt_wait_for_it_across_a_restart(serve, llm):
    runtime = await serve()
    llm.queue(calls(command("printf a > new"), edit("a", "b"), command("cat new"), edit("b", "c")))
    parked = await runtime.send()
    assert (len(parked.prompts), parked.outcomes) == (2, [])

    runtime = await serve()
    resumed = await runtime.answer(parked, "once", "once")

    assert resumed.outcomes == ["completed"] * 4
    assert (json.loads(resumed.results[2]["content"])["stdout"], runtime.file("new")) == ("b", "c")


async def test_a_subagents_calls_wait_behind_its_prompt_too(serve, llm):
    child = """
        from b4tui.sdk import Agent
        agent = Agent("openai:test", workspace_tools=["runBash", "editFile"])
    """
    runtime = await serve({"src/app/chat/subagents/aide/index.py": child})
    llm.queue(
        calls(("task", {"subagent": "aide", "input": "go"})),
        calls(command("printf a > new"), edit("a", "b")),
    )
    await runtime.answer(await runtime.send(), "once")
    assert runtime.file("new") == "b"


async def test_a_new_message_drops_the_calls_behind_a_prompt(serve, llm):
    runtime = await serve()
    llm.queue(calls(command("true"), WRITE))
    await runtime.send()

    events = await runtime.send("never mind")

    assert (events.outcomes, runtime.file("new")) == (["denied", "cancelled"], None)
    assert "It did not run" in events.results[1]["content"]


async def test_a_link_made_by_an_earlier_call_is_seen_by_the_gates(serve, llm):
    runtime = await serve()
    llm.queue(calls(command("ln -s ../outside new"), WRITE))

    resumed = await runtime.answer(await runtime.send(), "once")

    assert [prompt["kind"] for prompt in resumed.prompts] == ["path"]
    assert not (runtime.app.root / "outside").exists()


def test_a_link_that_appears_after_the_check_is_not_followed(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("private")
    (tmp_path / "folder").symlink_to("outside")
    (tmp_path / "file").symlink_to("outside/file")
    for path in (tmp_path / "folder/file", tmp_path / "file"):
        with pytest.raises(OSError, match=re.escape(str(path))):
            DISK.read_file(path, 100)
        with pytest.raises(OSError, match=re.escape(str(path))):
            DISK.write_file(path, b"changed")
    with pytest.raises(OSError, match="folder"):
        DISK.list_dir(tmp_path / "folder")
    assert (tmp_path / "outside/file").read_text() == "private"


def test_a_binary_file_gets_a_note_and_latin_1_is_still_text(tmp_path):
    file = tmp_path / "f"
    file.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 800)
    assert re.fullmatch(
        r"\[f is not UTF-8 text \(.*\].*", file_tools.read_file(DISK, file, "f", 1, 2)
    )
    file.write_bytes("café crème\n".encode("latin-1") * 3)
    assert file_tools.read_file(DISK, file, "f", None, None).count("caf") == 3


@pytest.mark.parametrize("count", [20_000, 600_000])
def test_any_lines_of_a_long_file_can_be_read_and_edited(tmp_path, count):
    file = tmp_path / "f"
    file.write_text("".join(f"this is line {n}\n" for n in range(1, count + 1)))
    assert file_tools.read_file(DISK, file, "f", 10, 11).endswith(
        "]\nthis is line 10\nthis is line 11"
    )
    heading = f"[f lines {count}-{count} of {count}]"
    assert file_tools.read_file(DISK, file, "f", count, None) == f"{heading}\nthis is line {count}"
    with pytest.raises(ToolError, match="past the end"):
        file_tools.read_file(DISK, file, "f", count + 1, None)
    assert file_tools.edit_file(DISK, file, "f", "line 12\n", "x\n", False).endswith("line 12")


@pytest.mark.parametrize("line", ["é😀 a row\n", "é😀 no line ends "])
def test_following_each_pages_advice_gives_the_whole_text(tmp_path, line):
    file, text = tmp_path / "f", line * (400_000 // len(line)) + "end"
    file.write_text(text)
    read, start, column = "", None, None
    while True:
        body = file_tools.read_file(DISK, file, "f", start, None, column).partition("\n")[2]
        page, more, advice = body.partition("\n[There is more")
        if not more:
            break
        assert 0 < len(page) <= file_tools.PAGE_CHARS
        start, column = (*map(int, re.findall(r"\d+", advice)), None)[:2]
        read += page if column else f"{page}\n"
    assert read + page == text


def test_a_huge_folder_is_listed_in_part(tmp_path):
    for number in range(file_tools.MAX_NAMES_LISTED + 3):
        (tmp_path / str(number)).touch()
    assert file_tools.list_dir(DISK, tmp_path)[file_tools.MAX_NAMES_LISTED :] == ["[and 3 more]"]


async def test_a_large_offloaded_output_is_read_a_page_at_a_time(serve, llm):
    runtime = await serve(tool("dump", "def dump(): return list(range(450_000))"))
    llm.queue(calls(("dump", {})))
    path = re.search(r"tool-outputs/\S+", (await runtime.send()).results[0]["content"])[0]
    read = {"path": path, "startColumn": file_tools.PAGE_CHARS + 1}
    llm.queue(calls(("readFile", {"path": path}), ("readFile", read)))

    first, second = (json.loads(result["content"]) for result in (await runtime.send()).results)

    assert f"startColumn={read['startColumn']}." in first
    whole = (runtime.app.workspace / path).read_text()
    assert first.split("\n")[1] + second.split("\n")[1] == whole[: 2 * file_tools.PAGE_CHARS]


async def test_a_result_is_whole_or_an_error_that_says_what_to_return(serve, llm):
    source = """
        import collections, sqlite3, pandas
        def give(code: str): return eval(code)
        def row():
            connection = sqlite3.connect(":memory:")
            connection.row_factory = sqlite3.Row
            return connection.execute("select 1 as n").fetchone()
    """
    runtime = await serve(tool("give", source))
    frame = "pandas.DataFrame({'n': range(500), 'note': 'x' * 60})"
    codes = [frame, f"{{'n': {frame}.n.to_numpy()}}", "row()", "object()", f"{frame}.groupby('n')"]
    llm.queue(calls(*(("give", {"code": code}) for code in codes)))

    table, array, row, *refused = (result["content"] for result in (await runtime.send()).results)

    assert json.loads(table).splitlines() == [
        ",n,note",
        *(f"{n},{n},{'x' * 60}" for n in range(500)),
    ]
    assert (json.loads(array), json.loads(row)) == ({"n": list(range(500))}, {"n": 1})
    assert ["The code ran" in text and "must return" in text for text in refused] == [True] * 2


async def test_what_a_signature_says_of_a_parameter_reaches_the_model(serve, llm):
    source = """
        from typing import Annotated
        from pydantic import Field
        from typing_extensions import Doc
        def find(
            city: Annotated[str, "A city"],
            street: Annotated[str, Doc("A street")] | None,
            days: Annotated[int, Field(description="How long", le=7)],
            most: int = Field(3, description="How many", ge=1),
            kind: str = Field(description="What sort"),
        ): return most
    """
    runtime = await serve(tool("find", source))
    llm.queue(calls(("find", {"city": "a", "street": "b", "days": 1, "kind": "c"})))

    assert (await runtime.send()).results[0]["content"] == "3"
    tools = {entry["function"]["name"]: entry["function"] for entry in llm.requests[0]["tools"]}
    schema = tools["find"]["parameters"]
    described = [field["description"] for field in schema["properties"].values()]
    assert described == ["A city", "A street", "How long", "How many", "What sort"]
    assert schema["required"] == ["city", "street", "days", "kind"]
    assert schema["properties"]["most"]["minimum"] == 1


async def test_a_failed_prune_does_not_hide_the_prompt(serve, llm, caplog):
    config = """
        from langgraph.checkpoint.memory import InMemorySaver
        class Saver(InMemorySaver):
            def prune(self, *args, **options): raise OSError("disk is busy")
        config = {"checkpointer": Saver()}
    """
    runtime = await serve({"b4.config.py": config})
    llm.queue(calls(("deploy", {"env": "a"})))

    resumed = await runtime.answer(await runtime.send(), "once")

    assert (resumed.outcomes, resumed.text) == (["completed"], "OK.")
    assert "disk is busy" in caplog.text


async def test_no_cut_leaves_part_of_a_secret(serve, llm, monkeypatch):
    key = "Zq8" * 3 + "x7Kp2Vb9Nm4Ls6Hd1Fg5Jt0Wc3Ye8Ua2Io7Er"
    monkeypatch.setenv("SHOP_KEY", key)
    runtime = await serve(tool("dump", f"def dump(): return '.' * 8185 + '{key}' + '.' * 40_000"))
    llm.queue(calls(("dump", {}), ("deploy", {"env": "." * 485 + key})))

    events = await runtime.send()

    assert "Zq8" not in events.results[0]["content"] + events.prompts[0]["detail"]["argsPreview"]
