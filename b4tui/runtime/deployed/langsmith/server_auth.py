"""An app's `src/auth.py` as a LangGraph server's `Auth`: each thread is its creator's alone."""

from __future__ import annotations

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk import Auth
from starlette.requests import HTTPConnection

from b4tui.core.threads.ownership import OWNER_KEY
from b4tui.runtime.auth.graph_user import USER_KEY
from b4tui.runtime.auth.hooks import HookFile, auth_request
from b4tui.sdk.auth import Principal


def server_auth(hook: HookFile) -> Auth:
    auth = Auth()

    @auth.authenticate
    async def authenticate(scope: dict[str, Any]) -> Any:
        connection = HTTPConnection(scope)
        url = f"{connection.url.path}?{connection.url.query}".removesuffix("?")
        result = await hook.authenticate(auth_request(connection, url))
        if isinstance(result, Principal):
            return {**result.claims, "identity": result.id}
        # The server passes on no other status than these two.
        raise Auth.exceptions.HTTPException(403 if result and result.status != 401 else 401)

    auth.on(_authorize)
    return auth


async def _authorize(ctx: Auth.types.AuthContext, value: Any) -> bool | dict[str, Any]:
    """Callers may list the graphs and use their own threads. The store and crons are closed."""
    if ctx.resource == "assistants":
        return ctx.action in ("read", "search")
    if ctx.resource != "threads" or _writes_state(ctx.action, value):
        return False
    owned = {OWNER_KEY: ctx.user.identity}
    if ctx.action in ("create", "create_run", "update"):
        if value.get("metadata") is None:
            value["metadata"] = {}
        value["metadata"].update(owned)
    return owned


def _writes_state(action: str, value: Any) -> bool:
    """The state holds the answers to approval requests, so a forged one would beat a deny rule."""
    if action == "update":
        return "metadata" not in value
    command = (value.get("kwargs") or {}).get("command") or {}
    return bool(command.get("update") or command.get("goto"))


def principal_of(config: RunnableConfig) -> Principal | None:
    """The caller that the server has put in a run's config. A client cannot set that key."""
    if (user := config.get("configurable", {}).get(USER_KEY)) is None:
        return None
    own = ("identity", "is_authenticated")
    return Principal(user["identity"], **{name: user[name] for name in user if name not in own})
