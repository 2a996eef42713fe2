import json

from tests.support.runtime import bash, calls

REMOTE = """
    from b4tui.sdk.backends import CommandResult

    class Files(dict):
        def real_path(self, path): return path
        def read_file(self, path, max_bytes): return self[path][:max_bytes]
        def write_file(self, path, content): self[path] = content
        def list_dir(self, path): return (file.name for file in self)

    class Echo:
        async def run_command(self, command, cwd): return CommandResult(command, cwd.name, 7)

    config = {"backends": {"filesystem": Files(), "exec": Echo()}, "agentsMd": {"writable": False}}
"""


async def test_the_tools_act_on_the_backends_and_not_on_this_machine(serve, llm):
    runtime = await serve({"b4.config.py": REMOTE})
    llm.queue(
        calls(("writeFile", {"path": "a", "content": "old"})),
        calls(("editFile", {"path": "a", "oldText": "old", "newText": "new"})),
        calls(("readFile", {"path": "a"}), ("listDir", {})),
        bash("touch b"),
    )
    parked = await runtime.send()
    resumed = await runtime.answer(parked, "once")

    results = [json.loads(result["content"]) for result in parked.results + resumed.results]
    assert results[2:] == [
        "new",
        ["a"],
        {"stdout": "touch b", "stderr": "workspace", "exitCode": 7},
    ]
    assert (runtime.file("a"), runtime.file("b")) == (None, None)


async def test_the_jail_and_read_only_guidance_hold_with_any_backend(serve, llm):
    runtime = await serve({"b4.config.py": REMOTE})
    paths = ("x/../AGENTS.md", "x/../../outside")
    llm.queue(calls(*(("writeFile", {"path": path, "content": ""}) for path in paths)))
    events = await runtime.send()
    assert "read-only" in events.results[0]["content"]
    assert events.prompts[0]["detail"]["path"] == str(runtime.app.root / "outside")
