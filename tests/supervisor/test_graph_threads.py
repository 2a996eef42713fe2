"""A graph's synchronous nodes in a real runtime process."""

from tests.support.runtime import connect
from tests.support.supervisor import probe_app, supervised

FAN_OUT = """
    import threading
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Send
    everyone = threading.Barrier(40, timeout=20)
    builder = StateGraph(MessagesState).add_node("wait", lambda _: print(everyone.wait()))
    graph = builder.add_conditional_edges(START, lambda _: [Send("wait", {})] * 40).compile()
"""


async def test_a_fan_out_of_synchronous_nodes_runs_at_once(tmp_path):
    app = probe_app(tmp_path, {"src/app/fan/index.py": FAN_OUT})
    async with supervised(app) as runtime:
        url = (await runtime.next("ready")).url
        async with connect(url.rpartition(":")[2]) as http:
            body = {"route": "/fan#graph", "input": {"messages": []}}
            assert (await http.post("/threads/t/runs/wait", json=body)).json() == {"messages": []}
