"""The LangGraph store in the Memory panel."""

from b4tui.runtime.loading.app_loader import load_app
from tests.support.console import attached, open_screen
from tests.support.projects import write_project
from tests.support.runtime import Runtime

KEY = "sk-proj-4f9a8b7c6d5e4f3a2b1c0d9e8f7a"


async def test_a_projects_store_is_browsed_by_namespace_and_words_as_it_fills(tmp_path):
    app = write_project(tmp_path)
    store = load_app(app).store
    async with (
        Runtime.serving(app) as runtime,
        open_screen(attached(runtime.http.base_url, app), "/echo", secrets={KEY: "K"}) as screen,
    ):
        await screen.press("f4")
        await screen.see("graphs run their own")
        await screen.panel("f5")
        assert screen.app.useful_actions()
        await screen.see("The store is empty")
        assert "Review" not in screen.text
        store.put(("people", "ann"), "drink", {"likes": "green tea", "note": f"\x1b[2J{KEY}"})
        store.put(("people", "bob"), "ride", {"likes": "[bold]bikes"})
        await screen.see('"likes": "green tea"', "[bold]bikes")
        assert KEY[8:20] not in screen.text

        await screen.press("2", "u", "P", "slash")
        await screen.submit("BIKES")
        await screen.see_no("green tea")
        await screen.press("escape")
        await screen.see("green tea")
        await screen.press("n")
        await screen.see("Namespaces")
        await screen.submit("ann")
        await screen.see_no("bikes")
        await screen.press("n")
        await screen.see("Namespaces")
        await screen.submit("All")
        await screen.see("bikes")


async def test_a_b4_app_has_the_store_beside_its_memory(served):
    load_app(served.app).store.put(("notes",), "first", {"text": "kept by a tool"})
    async with open_screen(served) as screen:
        await screen.panel("f5")
        await screen.press("5")
        await screen.see("Review", "kept by a tool")
        await screen.press("right")
        await screen.see_no("kept by a tool")
