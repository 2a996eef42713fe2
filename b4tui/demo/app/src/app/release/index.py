import os

from b4tui.sdk import Agent, ScriptedModel

from .script import reply

model: str | ScriptedModel
if os.environ.get("OPENAI_API_KEY"):
    model = "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5-mini")
else:
    model = ScriptedModel(reply, tokens_per_second=45)

agent = Agent(
    model=model,
    description="Release assistant for Fern & Kiln, a small pottery shop",
    system_prompt=(
        "You help the owner of Fern & Kiln release their web shop. Get facts from your tools and "
        "keep answers short. When a call is denied, say so and do not try another way."
    ),
    approve=["deploy"],
    suggestions=[
        "Run the release checks",
        "Which products are low on stock?",
        "Draft the release notes",
        "Deploy to staging",
    ],
)
