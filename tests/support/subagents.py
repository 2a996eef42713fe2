"""The chat app with a subagent that deploys."""

from tests.support.runtime import CHAT, calls

OPS = "src/app/chat/subagents/ops"
DEPLOY = calls(("deploy", {"env": "prod"}))


def agent(prompt, options=""):
    return f"from b4tui.sdk import Agent\nagent = Agent('openai:test', {prompt!r}, {options})"


def team(parent="", child=""):
    return {
        "src/app/chat/index.py": agent("Lead.", parent),
        f"{OPS}/index.py": agent("Ship.", f"description='Ships', approve=['deploy'], {child}"),
        f"{OPS}/tools/deploy.py": CHAT["src/app/chat/tools/deploy.py"].replace("[4]", "[6]"),
    }


def task(*inputs, to="ops"):
    return calls(*(("task", {"subagent": to, "input": text}) for text in inputs))
