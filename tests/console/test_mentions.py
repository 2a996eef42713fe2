"""`@path` in a message, from the keys to what the model gets."""

import base64
import json

from b4tui.console.threads.mentions import MAX_TEXT_BYTES
from tests.support.apps import write_files
from tests.support.console import blocks, open_model, open_screen, turn
from tests.support.images import png
from tests.support.runtime import bash

SECRET = "hunter2-hunter2-hunter2"


def last_sent(llm):
    return llm.requests[-1]["messages"][-1]["content"]


async def test_a_path_is_completed_and_its_file_attached(served, llm):
    write_files(served.app.workspace, {"docs/a plan.md": "\ufeffThe plan.", "docs/b.md": ""})
    (served.app.root / "shot.png").write_bytes(png())
    async with open_screen(served) as screen:
        await screen.type("See @do")
        await screen.see("See @docs/")
        await screen.press("tab")
        await screen.see(r"See @docs/a\ plan.md")
        await screen.press("down")
        await screen.see("See @docs/b.md")
        await screen.press("up", "tab")
        await screen.submit(", @shot.png and @bob.")
        await screen.see("Attached docs/a plan.md (12 B), shot.png (")
        await screen.until(lambda: llm.requests and not screen.model.threads.current.busy)
        thread = screen.model.threads.current.thread_id
    typed, text, _, image = last_sent(llm)
    assert typed["text"] == r"See @docs/a\ plan.md, @shot.png and @bob."
    assert ">\nThe plan.\n</attachment>" in text["text"]
    assert image["image_url"]["url"].endswith(base64.b64encode(png()).decode())

    async with open_screen(served, thread=thread) as screen:
        await screen.see("@shot.png and @bob.", "Attached docs/a plan.md (12 B), shot.png (")
        assert "The plan." not in screen.text


async def test_tab_in_a_path_never_goes_to_the_prompt(served, llm):
    llm.queue(bash("touch ran"))
    async with open_screen(served) as screen:
        await screen.submit("go")
        await screen.see("Tab, then:")
        composer = screen.app.focused
        await screen.type("@nothing")
        await screen.press("tab")
        assert screen.app.focused is composer
        await screen.press("space", "tab")
        assert screen.app.focused is not composer


async def test_what_is_attached_and_what_is_refused(served, llm, tmp_path):
    root = served.app.root
    write_files(
        root,
        {
            ".env": f"DB_PASSWORD={SECRET}",
            ".env.production": "A=1",
            "log.txt": f"connecting with {SECRET}",
            "long.txt": "x" * (MAX_TEXT_BYTES + 1),
            "data.bin": "\0",
            ".b4/note": "",
        },
    )
    write_files(root.parent, {"outside.txt": "out", ".ssh/id": "key"})
    (root / "workspace/settings").symlink_to(root / ".env")
    (root / "workspace/away").symlink_to(root.parent / "outside.txt")
    async with open_model(served) as model:
        for text in ("@nobody me@notes.txt @src @", "```\n@notes.txt\n```", "@" + "x" * 5000):
            await turn(model, text)
            assert last_sent(llm) == text
        await turn(model, f"@log.txt @{root.parent}/outside.txt")
        assert "connecting with ••••••" in last_sent(llm)[1]["text"]
        assert "\nout\n" in last_sent(llm)[2]["text"]

        sent = len(llm.requests)
        for name, told in {
            ".env": "an env file",
            ".env.production": "an env file",
            "settings": "an env file",
            ".b4/note": "the app's state",
            "away": "outside the app",
            f"{root.parent}/.ssh/id": "hidden",
            "long.txt": "over 256",
            "data.bin": "neither UTF-8",
        }.items():
            conversation = await turn(model, f"Read @{name}")
            assert told in blocks(conversation, "notice")[-1]["text"]
            assert f"Read @{name}" in conversation.draft
        assert len(llm.requests) == sent
    assert SECRET not in json.dumps(llm.requests)


async def test_the_text_of_a_command_attaches_nothing(served, llm):
    async with open_model(served) as model:
        conversation = await turn(model, "Hello")
        text = "A piped mail that names @notes.txt"
        conversation.send(text, {"messages": [{"role": "user", "content": text}]})
        await conversation.wait()
    assert last_sent(llm) == text
