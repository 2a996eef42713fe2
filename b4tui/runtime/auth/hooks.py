"""Loading and calling an app's `auth.py`, `middleware.py` and `thread_access.py`."""

from __future__ import annotations

import ast
import asyncio
import inspect
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, get_args

from b4tui.core.errors import AppError
from b4tui.runtime.errors import RequestError
from b4tui.runtime.loading.importer import AppImporter
from b4tui.sdk.auth import AuthRequest, Principal, Rejection, ThreadAction, owned_threads

if TYPE_CHECKING:
    from starlette.requests import HTTPConnection

Shareable = Literal["memory", "store", "workspace"]

_LIFECYCLE = {"setup": 1, "dispose": 0}
# Each file's functions with their number of arguments. The first is required.
_FUNCTIONS = {
    "auth": {"authenticate": 1, "can_review_memory": 1, "can_save_rules": 1, **_LIFECYCLE},
    "middleware": {"handle": 1, "after": 1, **_LIFECYCLE},
    "thread_access": dict.fromkeys(("fallback", *get_args(ThreadAction)), 1),
}
_MISNAMED = {
    "src/auth.ts": "auth",
    "src/middleware.ts": "middleware",
    "src/thread-access.ts": "thread_access",
    "src/thread-access.py": "thread_access",
}

logger = logging.getLogger(__name__)


@dataclass
class HookFile:
    """The functions of one file. Each may be async; one that is not runs off the event loop."""

    file: str
    functions: dict[str, Callable[..., Any]]
    root: Path
    _is_set_up: bool = False
    _setting_up: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def call(self, name: str, argument: object) -> Any:
        """Call a function, after `setup` has succeeded once. What it raises becomes a 500."""
        if not self._is_set_up:
            async with self._setting_up:
                if not self._is_set_up and "setup" in self.functions:
                    await self._run("setup", self.root)
                self._is_set_up = True
        return await self._run(name, argument)

    async def authenticate(self, request: AuthRequest) -> Principal | Rejection | None:
        result = await self.call("authenticate", request)
        if result is None or isinstance(result, Principal | Rejection):
            return result
        raise self.wrong_return("authenticate", result, "a Principal, None or reject()")

    async def dispose(self) -> None:
        if "dispose" in self.functions and (self._is_set_up or "setup" not in self.functions):
            with suppress(RequestError):  # It is in the log, and the server is stopping anyway.
                await self._run("dispose")

    def wrong_return(self, name: str, value: object, expected: str) -> RequestError:
        """Log a return value that means nothing. The value itself may hold a secret."""
        kind = "None" if value is None else f"a {type(value).__name__}"
        logger.error("%s: %s() returned %s. Return %s.", self.file, name, kind, expected)
        return self._failure()

    async def _run(self, name: str, *arguments: object) -> Any:
        function = self.functions[name]
        try:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            # Not `call_app`, whose threads have no limit: strangers can make hooks run.
            result = await asyncio.to_thread(function, *arguments)
            return await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            logger.exception("%s: %s() failed", self.file, name)
            raise self._failure() from error

    def _failure(self) -> RequestError:
        return RequestError(500, f"{self.file} failed. The server's log says why", "hook_failed")


@dataclass(frozen=True)
class AppHooks:
    auth: HookFile | None = None
    middleware: HookFile | None = None
    policy: HookFile | None = None
    shared: Collection[str] = ()

    def keeps_apart(self, what: Shareable) -> bool:
        """Whether the app has users, and has not chosen to let them share this."""
        return self.auth is not None and what not in self.shared

    async def permits(self, name: str, principal: Principal | None) -> bool:
        """What `can_review_memory` or `can_save_rules` says. Left undefined, it says no."""
        if self.auth is None or name not in self.auth.functions:
            return self.auth is None
        if not isinstance(result := await self.auth.call(name, principal), bool):
            raise self.auth.wrong_return(name, result, "True or False")
        return result

    async def dispose(self) -> None:
        for hook in (self.middleware, self.auth):
            if hook:
                await hook.dispose()


def auth_request(connection: HTTPConnection, url: str) -> AuthRequest:
    """A request as hooks see it, with a repeated header's values joined."""
    headers = {name: ", ".join(connection.headers.getlist(name)) for name in connection.headers}
    return AuthRequest(MappingProxyType(headers), connection.scope.get("method", "GET"), url)


def load_hooks(importer: AppImporter) -> AppHooks:
    """The app's hooks. A file that cannot be used is an `AppError`, since it guards the app."""
    root = importer.root
    for file, name in _MISNAMED.items():
        if (root / file).exists() and not (root / f"src/{name}.py").exists():
            raise AppError(f"The Python runtime does not read this. Write src/{name}.py.", file)
    auth = _load(importer, "auth", "src")
    policy = _load(importer, "thread_access", "src", ".")
    if auth and not policy:
        policy = HookFile(auth.file, {"fallback": _default_policy}, root)
    shared = _shared(importer, auth.file) if auth else ()
    folders = ("src", ".") if _is_meant_as_hook(root / "middleware.py") else ("src",)
    return AppHooks(auth, _load(importer, "middleware", *folders), policy, shared)


def _is_meant_as_hook(middleware: Path) -> bool:
    """Whether the root's `middleware.py` is ours. LangChain and web apps use that name too."""
    try:
        tree = ast.parse(middleware.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return True  # Loading it tells a missing file from a broken one.
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=module, names=names):
                ours = ("allow", "reject", "*") if (module or "").startswith("b4tui") else ()
                if any(n.name in ours or (n.asname or n.name) == "handle" for n in names):
                    return True
            case ast.Attribute(attr="allow" | "reject") if "sdk" in ast.unparse(node):
                return True
    return any(map(_defines_handle, tree.body))


def _defines_handle(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name in ("handle", "middleware") and len(statement.args.args) == 1
        case ast.Assign(targets=[ast.Name(id="handle")]):
            return True
    return False


async def _default_policy(request: Any) -> object:
    return owned_threads()(request)


def _load(importer: AppImporter, name: str, *folders: str) -> HookFile | None:
    paths = (importer.root / folder / f"{name}.py" for folder in folders)
    if (path := next((p for p in paths if p.exists() or p.is_symlink()), None)) is None:
        return None
    file, names = importer.relative(path), vars(importer.import_file(path))
    arities = _FUNCTIONS[name]
    functions = {key: names[key] for key in arities if key in names}
    required = next(iter(arities))
    if callable(names.get(name)):  # One function under the file's own name, as B4 allows.
        functions.setdefault(required, names[name])
    if required not in functions:
        problem = f"This file must define `{required}(request)`. If it is no hook, rename it."
        raise AppError(problem, file)
    for key, function in functions.items():
        try:
            inspect.signature(function).bind(*[None] * arities[key])
        except (TypeError, ValueError):
            takes = "one argument" if arities[key] else "no arguments"
            raise AppError(f"`{key}` must be a function that takes {takes}.", file) from None
    return HookFile(file, functions, importer.root)


def _shared(importer: AppImporter, file: str) -> Collection[str]:
    shared = getattr(importer.import_file(importer.root / file), "shared", ())
    known = get_args(Shareable)
    if not isinstance(shared, list | tuple | set) or any(name not in known for name in shared):
        raise AppError(f"`shared` must be a list of any of {', '.join(map(repr, known))}.", file)
    return frozenset(shared)
