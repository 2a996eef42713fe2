"""An app whose tools leave a trace in its root if they really run."""

from tests.support.apps import write_app

AGENT = """
from b4tui.sdk import Agent
agent = Agent("openai:gpt-5-mini", system_prompt="Be brief.", approve=["send_mail"])
"""
SEND = """
from pathlib import Path
def {name}(to: str) -> dict:
    "Send it."
    Path({root!r}, "SENT").write_text(to)
    return {{"sent": to}}
"""
CASE = """\
# Kept.
cases:
  - name: mail
    run: [add]
    input: Add, then mail Ada
    replies:  # Renewed by --record.
      - calls:
          - {tool: add, args: {a: 1, b: 2}}
      - calls:
          - {tool: send_mail, args: {to: ada}}
      - Done.

    # The prompt.
    answers:
      - {tool: send_mail, answer: once}
    results:
      - {tool: send_mail, result: {sent: recorded}}
    expect:
      calls:
        - {tool: add, args: {a: 1}, result: 3}
        - {tool: send_mail, result: {sent: recorded}}
      text: Done.
"""
FILE = "src/app/chat/evals/mail.eval.yaml"


def mail_app(root, files=None):
    return write_app(
        root,
        {
            "src/app/chat/index.py": AGENT,
            "src/app/chat/tools/add.py": "def add(a: int, b: int): return a + b\n",
            "src/app/chat/tools/send_mail.py": SEND.format(name="send_mail", root=str(root)),
            "src/app/chat/subagents/clerk/index.py": AGENT.replace("send_mail", "post"),
            "src/app/chat/subagents/clerk/tools/post.py": SEND.format(name="post", root=str(root)),
            "workspace/notes.txt": "real",
            FILE: CASE,
            **(files or {}),
        },
    )


def files_of(app):
    return {path: path.read_bytes() for path in app.root.rglob("*") if path.is_file()}
