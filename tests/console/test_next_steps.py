"""A run that fails for a known cause names the next step."""

from b4tui.core.app.routes import Route
from tests.support.apps import write_files
from tests.support.console import attached, blocks, open_model, turn
from tests.support.model_server import Reply
from tests.support.runtime import calls

FILES = {
    "src/app/chat/tools/chart.py": (
        'def chart() -> str:\n    """Draw a chart."""\n    import absent_charts\n'
    ),
    "src/app/sum/index.py": "def workflow(given):\n    import absent_sums\n",
}


def notices(conversation):
    return [block["text"] for block in blocks(conversation, "notice")]


async def test_an_import_in_mid_run_and_a_routes_missing_kind(chat_app, serve_app, llm):
    write_files(chat_app.root, FILES)
    llm.queue(calls(("chart", {}), ("chart", {})), Reply("It failed."))
    async with serve_app() as target:
        async with open_model(target) as model:
            (advice,) = notices(await turn(model, "draw"))
            assert "install what has `absent_charts`" in advice
            assert "pip install" not in str(llm.requests)
            model.threads.new(Route("/sum", "workflow"))
            assert "install what has `absent_sums`" in notices(await turn(model, "{}"))[-1]
        async with open_model(attached(target.address.url), "/sum") as model:
            assert "give its kind: /sum#workflow" in notices(await turn(model, "{}"))[-1]
