"""Joining the streamed fragments of a reply's tool calls.

OpenAI gives each call an index, and its id and name once. Compatible servers omit, repeat or
split each of the three, so a fragment is placed by whichever of them it has, and by whether the
arguments before it are whole.
"""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolCallChunk

from b4tui.core.text.characters import well_formed
from b4tui.core.text.json_text import JsonObject
from b4tui.runtime.json_values import parse_storable

FRAGMENT_EXTRAS = "fragment_extras"
"""In a chunk's `additional_kwargs`: the `extra_content` of each of its call fragments."""


@dataclass
class CallDraft:
    id: str
    provider_id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    """The text of the arguments. No piece is empty."""
    announced: int = 0
    """How many of the pieces viewers have had."""
    attachments: dict[str, Any] = field(default_factory=dict)
    """What the provider wants back with this call, by its key in `additional_kwargs`."""

    def arguments(self) -> JsonObject:
        """The arguments, or ValueError. LangChain would mend a cut-off command and run it."""
        arguments = parse_storable("".join(self.pieces).strip() or "{}")
        if not isinstance(arguments, dict):
            raise ValueError("they are not an object")
        return arguments

    def is_whole(self) -> bool:
        last = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        if not last.rstrip().endswith("}"):  # Spares a long call a parse for each fragment.
            return False
        try:
            self.arguments()
        except ValueError:
            return False
        return True


class CallDrafts:
    def __init__(self, used_ids: set[str | None]) -> None:
        self.calls: list[CallDraft] = []
        self._used_ids = used_ids
        self._by_index: dict[int, CallDraft] = {}

    def add(self, fragment: ToolCallChunk) -> CallDraft | None:
        """The call that the fragment belongs to, unless it is blank and belongs to none."""
        index, given_id = fragment.get("index"), fragment.get("id") or None
        name, text = well_formed(fragment.get("name") or ""), fragment.get("args") or ""
        call = self._continued(index, given_id, name)
        if call is None and not (given_id or name or text):
            return None
        if call and text.lstrip().startswith("{") and call.is_whole():
            is_same_call = given_id == call.provider_id if given_id else not name
            so_far = "".join(call.pieces).strip()
            if is_same_call and so_far == text.strip():  # Sent again, whole, at the end.
                text = ""
            elif is_same_call and so_far == "{}":  # A placeholder for what follows.
                call.pieces.clear()
                call.announced = 0
            else:
                name = name or call.name
                call = None
        if call is None:
            call = CallDraft(self._unique_id(given_id), given_id)
            self.calls.append(call)
        if index is not None:
            self._by_index[index] = call
        call.provider_id = call.provider_id or given_id
        call.name = name if name.startswith(call.name) else call.name + name
        if text:
            call.pieces.append(text)
        return call

    def _continued(self, index: int | None, given_id: str | None, name: str) -> CallDraft | None:
        call = next(reversed(self.calls), None) if index is None else self._by_index.get(index)
        if call is None:
            return None
        if given_id and call.provider_id and given_id != call.provider_id:
            if known := [each for each in self.calls if each.provider_id == given_id]:
                call = known[-1]
            elif name or call.is_whole():  # Or else the server gives each fragment a new id.
                return None
        # The pieces of a name all come before the arguments.
        return None if call.pieces and call.name and name not in ("", call.name) else call

    def _unique_id(self, given: str | None) -> str:
        """An id of the call's own. Results are matched by id; local servers omit or repeat it."""
        call_id = well_formed(given or "")
        if not call_id or call_id in self._used_ids:
            call_id = secrets.token_hex(5)[:9]  # The only form that Mistral takes.
        self._used_ids.add(call_id)
        return call_id
