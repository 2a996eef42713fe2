import subprocess
import sys

import pytest

from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall


def test_defining_a_scripted_agent_does_not_import_langchain():
    code = (
        "import sys; from b4tui.sdk import *; Agent(ScriptedModel(lambda m: Reply('hi')));"
        "assert not [name for name in sys.modules if name.startswith('lang')]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"model": None}, "model"),
        ({"model": " "}, "model"),
        ({"model": "openai:m", "approve": "deploy"}, "approve"),
        ({"model": "openai:m", "suggestions": [1]}, "suggestions"),
        ({"model": "openai:m", "system_prompt": ("a", "b")}, "system_prompt"),
    ],
)
def test_a_mistyped_argument_is_named(arguments, named):
    with pytest.raises(TypeError, match=named):
        Agent(**arguments)


async def test_a_script_streams_and_invokes_alike():
    def script(messages):
        return Reply(f"You said  {messages[-1].text}\n", "Let me see", [ToolCall("f", {"x": 1})])

    model = ScriptedModel(script).chat_model()
    first, *rest = [chunk async for chunk in model.astream("hello there")]

    assert len(rest) > 5
    for message in (first + rest, model.invoke("hello there")):
        assert message.text == "You said  hello there\n"
        assert message.additional_kwargs["reasoning_content"] == "Let me see"
        assert [(call["name"], call["args"]) for call in message.tool_calls] == [("f", {"x": 1})]
        assert message.usage_metadata["input_tokens"] == 2


def test_a_script_may_reply_with_bare_text_and_with_nothing_else():
    assert ScriptedModel(lambda _: "Hi there").chat_model().invoke("hello").text == "Hi there"
    with pytest.raises(TypeError, match="a Reply or a str, not ToolCall"):
        ScriptedModel(lambda _: ToolCall("f")).chat_model().invoke("hello")
