"""The runtime as the fork server's program: all that can be done before there is an app.

Each fork inherits the result, so nothing here may keep a thread, a descriptor or a secret.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module, invalidate_caches
from itertools import chain

from b4tui.runtime.process.lazy_libraries import defer_unused_modules

# What the libraries import only as a request or a run first needs it.
_FIRST_USE = (
    "anyio._backends._asyncio",
    "b4tui.runtime.tools.langchain_tools",
    "encodings.utf_8_sig",
    "langchain_core.messages.block_translators.langchain_v0",
    "langchain_core.tracers.stdout",
)
_HTTP = ("httpcore2", "jiter", "truststore")
# What an app with each need would import as it loads, or in its first model call. Ollama's
# client is left out, since it reads OLLAMA_HOST as it is imported, before any env file is.
_BY_NEED = {
    "openai": (
        *_HTTP,
        "b4tui.runtime.models.openai_chat",
        "openai.resources.chat.chat",
        "openai.types.chat.chat_completion_chunk",
    ),
    "anthropic": (*_HTTP, "b4tui.runtime.models.anthropic_chat", "anthropic.resources.messages"),
    "google_genai": ("langchain_google_genai",),
    "graphs": ("langgraph.prebuilt",),  # `langchain.agents` would bring NumPy, and its threads.
}

defer_unused_modules()

from b4tui.core.config.block import ConfigBlock  # noqa: E402
from b4tui.runtime.loading.imported_files import remember_libraries  # noqa: E402
from b4tui.runtime.process.host import main  # noqa: E402
from b4tui.runtime.process.uvicorn_server import import_protocols  # noqa: E402
from b4tui.runtime.tools.workspace import build_signatures  # noqa: E402
from b4tui.sdk.backends.boundary.probe import engine_fault  # noqa: E402

__all__ = ["main", "prepare"]

import_protocols()
build_signatures()
for block in ConfigBlock.__subclasses__():
    block.model_rebuild()
if engine_fault(False):  # A success stays cached. A fault may be temporary, so it does not.
    engine_fault.cache_clear()


def prepare(needs: Iterable[str]) -> None:
    for module in chain(_FIRST_USE, *(_BY_NEED.get(need, ()) for need in needs)):
        with suppress(ImportError):  # If a run needs it, the run says what to install.
            import_module(module)
    invalidate_caches()  # A folder on the path may have been made since.
    remember_libraries()
