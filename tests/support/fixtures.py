"""The fixtures that several folders share. Each imports what it needs, to keep start-up short."""

import os
import shutil
from contextlib import AsyncExitStack, asynccontextmanager
from unittest import mock

import pytest

from b4tui.core.text.safe import SECRETS
from tests.support.apps import write_app

SETTINGS = ("B4_", "OPENAI_", "ANTHROPIC_", "OLLAMA_", "GOOGLE_", "LANGSMITH_", "PG")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's own keys, settings and folders out of every test."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name.startswith(SETTINGS) or name == "DATABASE_URL":
            monkeypatch.delenv(name)
    SECRETS.__init__()
    monkeypatch.delenv("NO_COLOR", raising=False)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for kind in ("CONFIG", "DATA", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    with mock.patch.dict(os.environ):  # Loading an app exports its env file.
        yield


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


@pytest.fixture
async def serve(tmp_path, llm):
    """Start the chat app, with `files` added to it. A second call restarts it."""
    from tests.support.runtime import CHAT, Runtime

    async with AsyncExitStack() as stack:

        async def start(files=None, config=None):
            await stack.aclose()
            extra = {} if config is None else {"b4.config.py": f"config = {config!r}"}
            app = write_app(tmp_path / "app", {**CHAT, **(files or {}), **extra})
            return await stack.enter_async_context(Runtime.serving(app))

        yield start


@pytest.fixture(scope="session")
def postgres_server():
    from tests.support.postgres import Server, missing

    if not (shutil.which("postgres") and shutil.which("initdb")):
        missing("postgres and initdb are not on PATH")
    with Server.running() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """Of an empty database."""
    yield postgres_server.new_database()
    postgres_server.drop_databases()
