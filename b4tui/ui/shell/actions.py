"""The table of actions behind help, the palette and the composer's commands.

It is made from the bindings, so none of them falls behind. A binding with a tooltip is an action.
One with an id also has a name, which is its `/command` and its name in `keys.toml`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from textual.actions import parse
from textual.binding import Binding
from textual.dom import DOMNode
from textual.widget import Widget

from b4tui.ui.key_names import current_keys, key_name

KeyGroups = Iterable[tuple[str, DOMNode]]
"""Widgets that have bindings, each with its heading in help."""

# An answer to a prompt needs its own key, so that no slip in a list can approve.
_ONLY_BY_KEY = ("answer", "answer_edited", "interrupt")


@dataclass(frozen=True)
class BoundAction:
    group: str
    owner: DOMNode
    binding: Binding

    @property
    def command(self) -> str:
        return f"/{self.binding.id}" if self.binding.id else ""

    @property
    def keys(self) -> str:
        return ", ".join(map(key_name, current_keys(self.binding)))

    @property
    def works_now(self) -> bool:
        _, method, parameters = parse(self.binding.action)
        has_focus = not isinstance(self.owner, Widget) or self.owner.has_focus_within
        if method in _ONLY_BY_KEY or not (self.command or has_focus):
            return False
        return bool(self.owner.check_action(method, parameters))

    async def run(self, argument: str = "") -> None:
        namespace, method, parameters = parse(self.binding.action)
        call = namespace, method, (argument,) if argument else parameters
        await self.owner.app.run_action(call, self.owner)


def list_actions(groups: KeyGroups) -> list[BoundAction]:
    """The owners' actions, less those that they inherit from Textual."""
    return [
        BoundAction(title, owner, binding)
        for title, owner in groups
        for kind in type(owner).__mro__
        if kind.__module__.startswith("b4tui.")
        for binding in vars(kind).get("BINDINGS", ())
        if binding.tooltip
    ]


def most_useful_first(actions: Iterable[BoundAction], urgent: Sequence[str]) -> list[BoundAction]:
    """Those that work now: the `urgent` calls, then the key bar's, the named, and the rest."""

    def rank(action: BoundAction) -> tuple[int, ...]:
        binding = action.binding
        if binding.action in urgent:
            return 0, urgent.index(binding.action)
        if not isinstance(action.owner, Widget):
            return (3,)
        return (1 if binding.show and binding.description else 2 if binding.id else 4,)

    return sorted((action for action in actions if action.works_now), key=rank)
