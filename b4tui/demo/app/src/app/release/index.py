from b4tui.sdk import Agent

from .model import choose_model
from .script import reply

agent = Agent(
    model=choose_model(reply),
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
        "Announce the release",
        "Export last month's orders",
        "Learn the supplier news",
        "What do you know about suppliers?",
        "Remember that we close in August",
    ],
)
