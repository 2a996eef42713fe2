import os
from contextlib import AsyncExitStack
from unittest import mock

import pytest

from tests.support.apps import write_app
from tests.support.model_server import ModelServer
from tests.support.runtime import CHAT, Runtime


@pytest.fixture(autouse=True)
def restored_environment(isolated_environment):
    """Loading an app exports its env file."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
async def serve(tmp_path, model):
    """Start the chat app, with `files` added to it. A second call restarts it."""
    async with AsyncExitStack() as stack:

        async def start(files=None, config=None):
            await stack.aclose()
            extra = {} if config is None else {"b4.config.py": f"config = {config!r}"}
            app = write_app(tmp_path / "app", {**CHAT, **(files or {}), **extra})
            return await stack.enter_async_context(Runtime.serving(app))

        yield start
