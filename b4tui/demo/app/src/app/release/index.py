from b4tui.sdk import Agent

from .model import choose_model
from .script import reply

model = choose_model(reply)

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
        "Copy the catalogue out of the workspace",
        "Which products are low on stock?",
        "Draft the release notes",
        "Deploy to staging",
        "Announce the release",
        "Export last month's orders",
        "Learn the supplier news",
        "Remember that we close in August",
        # Only the script knows the console.
        *([] if isinstance(model, str) else ["Show me a model call, a fork, an eval and a graph"]),
    ],
)
