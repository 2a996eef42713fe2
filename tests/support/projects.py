"""LangGraph projects on disk."""

import json

from b4tui.core.app.folder import find_app
from tests.support.apps import write_files

ECHO = """
from langgraph.graph import START, MessagesState, StateGraph

def echo(state):
    return {"messages": [("ai", "Heard " + state["messages"][-1].content)]}

builder = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo")
graph = builder.compile()
"""


def write_project(root, files=None, **keys):
    """A folder with a `langgraph.json`, one key a line, whose graph is `/echo` unless told."""
    text = json.dumps({"graphs": {"echo": "./echo.py:graph"}, **keys}, indent=2)
    return find_app(write_files(root, {"langgraph.json": text, "echo.py": ECHO, **(files or {})}))
