"""An app with one of each thing that a build has to carry."""

import json


def config(**keys):
    """A config with a store for memory, which the `langsmith` target needs."""
    return f"""
        from pathlib import Path
        from b4tui.core.app.folder import App
        from b4tui.core.memory.sqlite.sqlite_store import SqliteMemoryStore
        store = SqliteMemoryStore(App(Path(__file__).parent, "python"))
        config = {keys!r} | {{"memory": {{"store": store}}}}
    """


SHIPPED = {
    "b4.config.py": config(permissions={"deny": {"tool": ["wipe"]}}),
    ".env": "GREETING=from-the-env-file\n",
    "workspace/notes.txt": "one\n",
    "src/app/shop/[tenant]/index.py": '''
        import json
        from b4tui.sdk import Agent, Reply, ScriptedModel, ToolCall

        def script(messages):
            """A message is JSON: for each reply, its calls. The last reply repeats the results."""
            start = max(i for i, message in enumerate(messages) if message.type == "human")
            replies, since = json.loads(messages[start].text), messages[start:]
            if (made := sum(message.type == "ai" for message in since)) < len(replies):
                return Reply(tool_calls=[ToolCall(*call) for call in replies[made]])
            return Reply(" | ".join(m.text for m in since if m.type == "tool") or "Hello there")

        model = ScriptedModel(script)
        agent = Agent(model, "Be brief.", approve=["deploy", "wipe"])
    ''',
    "src/app/shop/[tenant]/memory.py": """
        from b4tui.sdk import Memory
        from pydantic import BaseModel
        class Fact(BaseModel):
            subject: str
            predicate: str
            value: str
        memory = Memory(kind="semantic", schema=Fact, scope=["workspace", "route"])
    """,
    "src/app/shop/[tenant]/subagents/helper/index.py": """
        from b4tui.sdk import Agent
        from ...index import model
        agent = Agent(model, description="Helps.", approve=["deploy"])
    """,
    "src/tools/deploy.py": '''
        from pathlib import Path
        from b4tui.sdk import current_run
        def deploy(env: str) -> str:
            """Ship it."""
            run = current_run()
            with (Path(__file__).parents[2] / "workspace/deployed").open("a") as log:
                log.write(env + "\\n")
            return f"{env} for {run.params['tenant']} by {run.principal and run.principal.org}"
    ''',
    "src/tools/wipe.py": '''
        def wipe() -> str:
            """Destroy."""
            return "wiped"
    ''',
    "src/tools/ask.py": '''
        from langgraph.types import interrupt
        def ask() -> str:
            """Ask."""
            return f"got {interrupt('Which?')['size']}"
    ''',
    "src/app/count/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from b4tui.sdk import current_run
        class State(TypedDict):
            n: int
            thread: str
        def add(state):
            return {"n": state["n"] + 1, "thread": current_run().thread_id}
        graph = StateGraph(State).add_node(add).add_edge(START, "add").compile()
    """,
    "src/app/double/index.py": """
        def workflow(given):
            return {"n": given["n"] * 2}
    """,
}
AUTH = {
    "src/auth.py": """
        from b4tui.sdk import Principal
        shared = ["store", "workspace"]
        def authenticate(request):
            if name := request.headers.get("x-user"):
                return Principal(id=name, org=f"{name}-org")
    """
}
AGENT = "/shop/[tenant]#agent"


def script(*replies):
    """The input that makes the agent call these tools, a list of calls for each reply."""
    return {"tenant": "acme", "messages": [{"role": "user", "content": json.dumps(replies)}]}


def deploy(env):
    return "deploy", {"env": env}
