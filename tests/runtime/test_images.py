"""A tool's images, as each provider's real client sends them."""

import base64
import json

import pytest

from b4tui.core.models.images import MAX_IMAGE_BYTES, MAX_IMAGES
from b4tui.runtime.tools.content_blocks import as_rich, from_blocks
from tests.support.images import png
from tests.support.providers import (
    Anthropic,
    ChatCompletions,
    Gemini,
    HttpError,
    Ollama,
    Responses,
    Say,
    ToolCall,
)
from tests.support.providers.fleet import Fleet

IMAGE = png(150)  # Its base64 is over the threshold for offloading.
ENCODED = base64.b64encode(IMAGE).decode()
SHOT = f"""
    def shot():
        return [{{"type": "text", "text": "Shot."}}, {{"type": "image", "base64": "{ENCODED}"}}]
"""
CALLS = [ToolCall("shot", {}), ToolCall("listDir", {}), ToolCall("readFile", {"path": "a.PNG"})]


def places(value, path=()):
    """The keys that lead to each copy of the image. Gemini's client writes URL-safe base64."""
    if isinstance(value, dict):
        step = [value["role"]] if "role" in value else []
        return [p for key, item in value.items() for p in places(item, (*path, *step, key))]
    if isinstance(value, list):
        return [place for item in value for place in places(item, path)]
    text = str(value).replace("-", "+").replace("_", "/")
    return [".".join(path)] if ENCODED[:4000] in text else []


async def look(root, server, source=None):
    async with Fleet.serving(root, server, tools={"shot": SHOT}, source=source) as app:
        (app.runtime.app.workspace / "a.PNG").write_bytes(IMAGE)
        server.queue(Say(calls=CALLS))
        events = await app.send(server)
        assert (events.text, (await app.send(server)).text) == ("OK.", "OK.")
    return events


@pytest.mark.parametrize(
    ("make", "place"),
    [
        (ChatCompletions, "messages.user.content.image_url.url"),
        (lambda: ChatCompletions("alternation"), "messages.user.content.image_url.url"),
        (lambda: ChatCompletions("no_tool_role"), "messages.user.content.image_url.url"),
        (Responses, "input.output.image_url"),
        (Anthropic, "messages.user.content.content.source.data"),
        (Gemini, "contents.user.parts.inlineData.data"),
        (Ollama, "messages.tool.images"),
    ],
)
async def test_an_image_reaches_each_provider_as_an_image(tmp_path, make, place):
    await look(tmp_path, server := make())
    assert places(server.requests[-1]) == [place] * 2
    assert len(server.rejected) == ("no_tool_role" in getattr(server, "rules", ()))
    assert not list(tmp_path.glob("app/workspace/tool-outputs/*"))


async def test_a_model_that_refuses_images_gets_a_note(tmp_path):
    def respond(request):
        refusal = HttpError(400, "image input is not supported")
        return refusal if "image_url" in json.dumps(request) else Say("OK.")

    await look(tmp_path, server := ChatCompletions(respond=respond))
    assert [len(places(request)) for request in server.requests] == [0, 2, 0, 0]
    assert "[Image: PNG, 66" in server.requests[-1]["messages"][3]["content"]
    assert "An attachment was left out." in server.requests[-1]["messages"][3]["content"]


async def test_a_model_whose_profile_has_no_images_is_sent_none(tmp_path):
    source = """
        from langchain_openai import ChatOpenAI
        from b4tui.sdk import Agent
        agent = Agent(ChatOpenAI(model="test", api_key="x", profile={"image_inputs": False}))
    """
    await look(tmp_path, server := ChatCompletions(), source)
    assert places(server.requests) == []


def test_what_no_provider_takes_becomes_a_note():
    def image(data):
        return {
            "type": "image",
            "base64": base64.b64encode(data).decode(),
            "mime_type": "image/gif",
        }

    blocks = [
        image(b"<svg/>"),
        image(png() + bytes(MAX_IMAGE_BYTES)),
        {"type": "image", "base64": "A"},
        {"type": "image", "url": "https://example.invalid/a.png"},
        {"type": "file", "base64": ENCODED, "mime_type": "application/pdf"},
        *[image(png())] * (MAX_IMAGES + 1),
    ]
    result = from_blocks(blocks)
    assert [block["mime_type"] for block in result.images] == ["image/png"] * MAX_IMAGES
    for told in ("not a PNG", "it is over", "valid base64", "a.png]", "/pdf) was left", "up to 10"):
        assert told in result.text
    assert as_rich([{"type": "image", "url": "a.png"}, {"type": "text", "text": "data"}]) is None
