"""A graph route of two steps, with messages and a reducer, that logs each run of the first."""

GRAPH = {
    "src/app/flow/index.py": """
        import operator
        from pathlib import Path
        from typing import Annotated
        from langchain_core.messages import AIMessage
        from langgraph.graph import START, MessagesState, StateGraph

        class State(MessagesState):
            n: int
            seen: Annotated[list[str], operator.add]

        def double(state):
            with (Path(__file__).parents[3] / "workspace/ran").open("a") as log:
                log.write("x")
            return {"n": state["n"] * 2, "seen": ["double"], "messages": [AIMessage("doubled")]}

        def add(state):
            return {"n": state["n"] + 1, "seen": [state["messages"][-1].text]}

        graph = StateGraph(State).add_sequence([double, add]).add_edge(START, "double").compile()
    """
}
