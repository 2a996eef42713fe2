"""`exit()` in app code, in a real runtime process."""

import httpx

from tests.runtime.test_graph_routes import files
from tests.support.apps import write_app
from tests.support.runtime import CHAT
from tests.support.supervisor import supervised

EXITS = {
    "interrupt#graph": "def node(state): raise KeyboardInterrupt",
    "sync#graph": "def node(state): exit(3)",
    "async#graph": "async def node(state): exit(3)",
    "task#graph": "async def quit(): exit(3)\nasync def node(state): await asyncio.gather(quit())",
}
GRAPH = """
from sys import exit
graph = StateGraph(Log).add_node(node).add_edge(START, "node").compile()
"""


async def test_an_exit_in_a_node_fails_only_its_run(tmp_path, llm):
    code = dict(CHAT)
    for key, node in EXITS.items():
        code |= files(node + GRAPH, key.partition("#")[0])
    async with supervised(write_app(tmp_path / "app", code)) as process:
        url = (await process.next("ready")).url
        async with httpx.AsyncClient(base_url=url, timeout=30, trust_env=False) as http:
            for key in EXITS:
                body = {"route": f"/{key}", "input": {"log": []}}
                response = await http.post("/threads/t/runs/stream", json=body)
                error = "KeyboardInterrupt" if "interrupt" in key else "The route called exit(3)."
                assert f'{{"output":{{"error":"{error}"}}}}' in response.text, key
            assert (await http.get("/threads/t")).json()["status"] == "idle"
