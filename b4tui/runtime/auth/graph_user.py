"""The principal in the form that LangGraph's own server gives to a graph."""

from __future__ import annotations

from typing import Any

from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.auth.caller import current_caller
from b4tui.runtime.errors import RequestError

USER_KEY = "langgraph_auth_user"


class GraphUser(dict[str, Any]):
    """LangGraph's `BaseUser`, whose fields read both as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return f"GraphUser(identity={self['identity']!r})"  # A claim may be a token.


def user_config() -> JsonObject:
    """The keys of `configurable` that name the caller, if there is one."""
    if (principal := current_caller().principal) is None:
        return {}
    defaults = {"display_name": principal.id, "permissions": ()}
    user = GraphUser(defaults, **principal.claims)
    user.update(identity=principal.id, is_authenticated=True)
    return {USER_KEY: user, f"{USER_KEY}_id": principal.id}


def refuse_claimed_user(settings: JsonObject) -> None:
    """Refuse a `context` or `configurable` in which a client says who it is."""
    for name, given in settings.items() if current_caller().principal else ():
        if key := next((key for key in given if key.startswith("langgraph_auth_")), None):
            raise RequestError(400, f"{name} cannot set {key}, which src/auth.py decides")
