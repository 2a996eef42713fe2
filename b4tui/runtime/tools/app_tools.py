"""Making a tool from what an app gives: a plain function or a LangChain tool."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Collection
from typing import Any

from b4tui.runtime.tools.tool import Tool

TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What every provider accepts."""


def is_tool(source: object) -> bool:
    """Whether `make_tool` takes this."""
    return _is_langchain_tool(source) or (
        callable(source) and inspect.isroutine(inspect.unwrap(source))
    )


def make_tool(
    source: Any,
    name: str | None = None,
    *,
    params: Collection[str] = (),
    state_keys: Collection[str] = (),
) -> Tool:
    """A tool under `name`, or else its own. Raises TypeError for what cannot be served.

    `params` and `state_keys` name the route's dynamic segments and the fields of its state,
    from which injected parameters are filled.
    """
    if not is_tool(source):
        raise TypeError(f"a tool is a function or a LangChain tool, not {type(source).__name__}")
    name = name or (source.name if _is_langchain_tool(source) else source.__name__)
    if not TOOL_NAME.fullmatch(name):
        raise TypeError(
            f'"{name}" cannot be a tool\'s name, which has up to 64 ASCII letters, digits, _ and '
            "-, and starts with a letter or _"
        )
    # Every injected type imports this. An app that has none is described without LangGraph.
    if "langchain_core.runnables.config" not in sys.modules:
        return Tool.from_function(name, source)
    from b4tui.runtime.tools.injection import Injector
    from b4tui.runtime.tools.langchain_tools import function_tool, langchain_tool

    make = langchain_tool if _is_langchain_tool(source) else function_tool
    try:
        return make(name, source, Injector(params, state_keys))
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from error


def _is_langchain_tool(source: object) -> bool:
    module = sys.modules.get("langchain_core.tools.base")
    return module is not None and isinstance(source, module.BaseTool)
