from b4tui.sdk import Agent

from ...model import choose_model
from ...script import write_newsletter

agent = Agent(
    model=choose_model(write_newsletter),
    description="Writes a newsletter from the facts that it is given, and sends it to customers",
    system_prompt="Write a short, warm newsletter for a pottery shop, and send it.",
    approve=["send_newsletter"],
)
