import pytest

from b4tui.core.threads.client_tool_calls import SqliteClientToolCallStore
from b4tui.sdk.postgres import PostgresClientToolCallStore
from b4tui.sdk.testing.client_tools import ClientToolCallStoreContract
from tests.support.agui import OPEN_PANEL, PANEL_CALL, result, run
from tests.support.runtime import calls


class TestOnFile(ClientToolCallStoreContract):
    @pytest.fixture
    def store(self, chat_app):
        chat_app.make_state_dirs()
        return SqliteClientToolCallStore(chat_app)


class TestOnPostgres(ClientToolCallStoreContract):
    @pytest.fixture
    def store(self, pool):
        return PostgresClientToolCallStore(pool)


async def test_an_app_keeps_its_records_in_postgres(serve, llm, url, pool):
    config = f"""
        from b4tui.sdk.postgres import PostgresClientToolCallStore, create_pool
        store = PostgresClientToolCallStore(create_pool({url!r}))
        config = {{"server": {{"agui": {{"clientTools": ["/chat"], "clientToolStore": store}}}}}}
    """
    runtime = await serve({"b4.config.py": config})
    llm.queue(calls(PANEL_CALL))
    [call_id] = (await run(runtime, tools=[OPEN_PANEL])).pending

    assert (await run(runtime, result(call_id))).text == "OK."
    assert PostgresClientToolCallStore(pool).get("t", call_id).result == "opened"
    assert not (runtime.app.state_dir / "client-tool-calls.sqlite").exists()
