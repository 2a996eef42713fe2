import os

from b4tui.sdk import Agent, Reply, ScriptedModel

# With no key in .env, a script answers in the model's place.
script = ScriptedModel(lambda messages: Reply(f"You said: {messages[-1].text}"))

agent = Agent(
    model="openai:gpt-5-mini" if os.environ.get("OPENAI_API_KEY") else script,
    system_prompt="You are a helpful assistant.",
)
