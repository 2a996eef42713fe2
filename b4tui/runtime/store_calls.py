"""Calling a Python app's custom store by B4's method names, with JSON going in and coming out."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from pydantic.alias_generators import to_camel, to_snake
from pydantic_core import to_jsonable_python

from b4tui.core.approvals.grants import Grant
from b4tui.core.memory.changes import Change, ConflictError, Lookup
from b4tui.core.memory.records import Embedding, Record, Source
from b4tui.core.memory.store import Browse, MemoryStore, Search
from b4tui.core.text.json_text import JsonObject
from b4tui.sdk.stores import GrantStore, PermissionsStore, ThreadsStore

Call = Callable[..., Any]
"""Takes the store's method and then the JSON arguments."""
_PROTOCOL_MODULES = {
    p.__module__ for p in (ThreadsStore, PermissionsStore, GrantStore, MemoryStore)
}


def methods_of(name: str, store: object) -> list[str]:
    return [method for method in _CALLS.get(name, ()) if _member(store, method) is not None]


async def forward(name: str, store: object, method: str, arguments: Sequence[Any]) -> Any:
    """Call one of a store's methods. A name that is no method, such as `mode`, gives its value."""
    member = _member(store, method)
    result = _CALLS[name][method](member, *arguments) if callable(member) else member
    return _to_json(method, await result if inspect.isawaitable(result) else result)


def _member(store: object, method: str) -> Any:
    """The store's method, or None if it has only the empty one of its protocol."""
    member = getattr(store, to_snake(method), None)
    inherited = getattr(member, "__module__", "") in _PROTOCOL_MODULES
    return None if inherited else member


def _snake(given: JsonObject | None) -> JsonObject:
    return {to_snake(key): value for key, value in (given or {}).items()}


def _camel(given: Mapping[str, Any]) -> JsonObject:
    return {to_camel(key): value for key, value in given.items()}


def _known(kind: type, given: JsonObject | None) -> JsonObject:
    names = {field.name for field in fields(kind)}
    return {key: value for key, value in _snake(given).items() if key in names}


def _plain(method: Call, *arguments: Any) -> Any:
    return method(*arguments)


def _by_keyword(method: Call, options: JsonObject | None = None) -> Any:
    return method(**_snake(options))


def _issue(method: Call, grant: JsonObject) -> Any:
    return method(Grant(**_known(Grant, grant)))


def _browse(method: Call, query: JsonObject | None = None) -> Any:
    return method(Browse(**_known(Browse, query)))


def _put(method: Call, record: JsonObject, options: JsonObject | None = None) -> Any:
    return method(Record.from_json(record), _embedding(options, "embedding", "embeddingModel"))


def _search(method: Call, query: JsonObject) -> Any:
    embedding = _embedding(query, "queryEmbedding", "embedderId")
    return method(Search(**_tuples(_known(Search, query)), embedding=embedding))


def _update(method: Call, record_id: str, patch: JsonObject) -> Any:
    source = {"source": Source(**patch["source"])} if "source" in patch else {}
    return method(record_id, _tuples(_snake(patch)) | source)


def _rows(method: Call, ids: list[str]) -> Any:
    return [row.to_json() for row in method(ids).values()]


def _find(method: Call, lookup: JsonObject) -> Any:
    return method(Lookup(**lookup))


def _apply(method: Call, pairs: JsonObject, written: list[str]) -> bool:
    """Apply a change, or return False for a conflict."""
    change = Change.from_json(pairs)
    try:
        method(Change(change.before, {id: change.after[id] for id in written}))
    except ConflictError:
        return False
    return True


def _embedding(given: JsonObject | None, vector: str, model: str) -> Embedding | None:
    return Embedding.of(given[vector], given[model]) if given and vector in given else None


def _tuples(given: JsonObject) -> JsonObject:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in given.items()}


def _to_json(method: str, result: Any) -> Any:
    match result:
        case (outcome, grant) if method == "consume":
            return {"outcome": outcome} | ({"record": _to_json("", grant)} if grant else {})
        case Record():
            return result.to_json()
        case Grant():
            return _camel(asdict(result))
        case tuple() if hasattr(result, "_asdict"):
            return {key: _to_json("", value) for key, value in _camel(result._asdict()).items()}
        case list() | tuple():
            return [_to_json("", item) for item in result]
    return to_jsonable_python(result, fallback=lambda array: array.tolist())


_CALLS: dict[str, dict[str, Call]] = {
    "threads": {
        "createThread": _by_keyword,
        "getThread": _plain,
        "listThreads": _plain,
        "deleteThread": _plain,
        "updateStatus": _plain,
        "updateMetadata": _plain,
    },
    "permissions": dict.fromkeys(
        ("mode", "load", "match", "addAllow", "pathDenials", "listRules", "changeRules"), _plain
    ),
    "grants": {
        "issue": _issue,
        "get": _plain,
        "listForThread": _plain,
        "consume": _by_keyword,
        "voidOutstanding": _by_keyword,
        "prune": _by_keyword,
    },
    "clientTools": {"prune": _by_keyword},
    "memory": {
        "put": _put,
        "get": _plain,
        "search": _search,
        "update": _update,
        "supersede": _plain,
        "delete": _plain,
        "listCandidates": _plain,
        "browse": _browse,
        "stats": _by_keyword,
        "prune": _by_keyword,
        "rows": _rows,
        "find": _find,
        "apply": _apply,
    },
    "distiller": {"complete": _plain},
    "embedder": dict.fromkeys(("id", "embed", "embedQuery"), _plain),
}
