import os
from contextlib import asynccontextmanager
from unittest import mock

import pytest
from hypothesis import settings

from b4tui.core.text.safe import SECRETS

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

SETTINGS = ("B4_", "OPENAI_", "ANTHROPIC_", "OLLAMA_", "GOOGLE_", "LANGSMITH_")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's own keys, settings and folders out of every test."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.startswith(SETTINGS):
            monkeypatch.delenv(name)
    SECRETS.__init__()
    monkeypatch.delenv("NO_COLOR", raising=False)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for kind in ("CONFIG", "DATA", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))


@pytest.fixture
def llm(monkeypatch):
    """The scripted model that every `openai:` route talks to."""
    from tests.support.model_server import ModelServer

    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def chat_app(tmp_path, llm):
    """An app with a /chat agent. Add files to it before `serve_app`."""
    from tests.support.apps import write_app
    from tests.support.runtime import CHAT

    return write_app(tmp_path / "app", CHAT)


@pytest.fixture
def serve_app(chat_app):
    """Starts the chat app's real runtime in this process, as a target that a console can open."""
    from tests.support.console import attached
    from tests.support.runtime import Runtime

    @asynccontextmanager
    async def serve():
        with mock.patch.dict(os.environ):
            async with Runtime.serving(chat_app) as runtime:
                yield attached(runtime.http.base_url, chat_app)

    return serve


@pytest.fixture
async def served(serve_app):
    async with serve_app() as target:
        yield target
