"""A real model if there is an API key, else a script."""

import os
from collections.abc import Callable
from typing import Any

from b4tui.sdk import Reply, ScriptedModel


def choose_model(script: Callable[[list[Any]], Reply]) -> str | ScriptedModel:
    if os.environ.get("OPENAI_API_KEY"):
        return "openai:" + os.environ.get("OPENAI_MODEL", "gpt-5-mini")
    return ScriptedModel(script, tokens_per_second=45)
