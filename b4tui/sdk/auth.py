"""What `src/auth.py`, `src/middleware.py` and `src/thread_access.py` get and return."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal

ThreadAction = Literal["create", "read", "update", "delete"]

MAX_ID_CHARS = 1024


@dataclass(frozen=True, init=False, repr=False)
class Principal:
    """Who is calling: `Principal(id="ada", org="acme")`. Each claim reads as an attribute."""

    id: str
    claims: Mapping[str, Any] = field(hash=False)

    def __init__(self, id: str, **claims: Any) -> None:
        if not (isinstance(id, str) and id.strip() and id.isprintable()) or len(id) > MAX_ID_CHARS:
            raise ValueError(f"A principal's id is 1 to {MAX_ID_CHARS} printable characters.")
        object.__setattr__(self, "id", id)
        object.__setattr__(self, "claims", MappingProxyType(claims))

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["claims"][name]
        except KeyError:
            raise AttributeError(f"The principal has no claim {name!r}") from None

    def __deepcopy__(self, memo: object) -> Principal:
        return self

    def __repr__(self) -> str:
        return f"Principal(id={self.id!r})"  # A claim may be a token.


@dataclass(frozen=True)
class AuthRequest:
    """What `authenticate` gets. Header names are in lower case; `url` is the path and query."""

    headers: Mapping[str, str] = field(repr=False)
    method: str
    url: str


@dataclass(frozen=True)
class MiddlewareRequest(AuthRequest):
    principal: Principal | None
    assistant_id: str
    """The route's key, such as `/chat#agent`."""
    route_id: str
    params: Mapping[str, Any]
    body: Any
    """A copy of a POST's JSON."""


@dataclass(frozen=True)
class FinishedReply:
    """What the middleware's `after` gets, at the end of an AG-UI run."""

    assistant_id: str
    route_id: str
    thread_id: str
    run_id: str
    context: Mapping[str, Any]
    messages: list[Any]
    final_message: str


@dataclass(frozen=True)
class ThreadRecord:
    thread_id: str
    created_at: str
    updated_at: str
    status: str
    metadata: Mapping[str, Any]
    """Whatever its creator sent, so no ground for a decision."""
    owner: str | None
    """The id of the principal that created it."""
    access: Mapping[str, Any] | None
    """The stamp that the policy gave it."""


@dataclass(frozen=True)
class ThreadRequest(AuthRequest):
    """What a thread access policy gets. `thread` is None if there is no such thread."""

    principal: Principal | None
    action: ThreadAction
    operation: str
    thread_id: str | None
    thread: ThreadRecord | None
    requested_metadata: Mapping[str, Any] | None = None
    requested_workspace: Mapping[str, Any] | None = None
    resuming: bool = False


@dataclass(frozen=True)
class Rejection:
    status: int
    body: Any


@dataclass(frozen=True)
class Allowance:
    context: Mapping[str, Any]


@dataclass(frozen=True)
class Permit:
    stamp: dict[str, Any] | None


@dataclass(frozen=True)
class Denial:
    status: int | None
    body: Any


def reject(status: int, body: Any = None) -> Rejection:
    """From `authenticate` or middleware: answer with this error status, and this JSON."""
    if not isinstance(status, int) or not 400 <= status <= 599:
        raise ValueError(f"reject() takes a status from 400 to 599, not {status!r}.")
    return Rejection(status, body)


def allow(context: Mapping[str, Any] | None = None) -> Allowance:
    """From middleware: go on, with `context` as `current_run().middleware`."""
    return Allowance(MappingProxyType(dict(context or {})))


def permit(stamp: Mapping[str, Any] | None = None) -> Permit:
    """From a policy: go on. A new thread keeps the stamp, as its `access`."""
    return Permit(None if stamp is None else dict(stamp))


def deny(status: Literal[403, 404] | None = None, body: Any = None) -> Denial:
    """From a policy: refuse. By default a read gets a 404, and anything else a 403."""
    if status not in (None, 403, 404):
        raise ValueError(f"deny() takes the status 403 or 404, not {status!r}.")
    return Denial(status, body)


def owned_threads(
    owner: Callable[[Principal], str | None] | None = None,
    admins_read: Callable[[Principal], bool] | None = None,
) -> Callable[[ThreadRequest], Permit | Denial]:
    """The policy under which a thread is its creator's alone. It is the default.

    `owner` names a group that shares its threads, such as an organisation. Those for whom
    `admins_read` returns True can read every thread.
    """

    def decide(request: ThreadRequest) -> Permit | Denial:
        principal, thread = request.principal, request.thread
        if principal is None:
            return deny()
        if request.action == "read" and admins_read and admins_read(principal) is True:
            return permit()
        if not (name := owner(principal) if owner else principal.id):
            return deny()
        if request.action == "create":
            stamp, staged = {"ownerId": name}, request.requested_workspace
            return permit(stamp) if not staged or stamp in staged.get("uploadedBy", ()) else deny()
        if thread is None:
            return deny(404)
        recorded = (thread.access or {}).get("ownerId") if owner else thread.owner
        return permit() if recorded == name else deny()

    return decide
