"""What differs between kinds of app. Code asks for the trait it depends on, never for the kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from b4tui.core.permissions.rules import Dialect

AppKind = Literal["python", "node", "langgraph"]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How one kind of app is run. The defaults are those of this package's own runtime."""

    config_name: str
    run_by_b4: bool = False
    """B4's program loads, serves and checks the app, from the packages in `package.json`."""
    lists_graphs: bool = False
    """The config is a `langgraph.json`. The app has graphs only: no agent, workspace or memory."""
    expands_env: bool = False
    """`${NAME}` in the env file stands for that variable."""
    env_syntax: Literal["dotenv", "node"] = "dotenv"
    dialect: Dialect = "words"
    """How a rule's pattern is matched."""
    guards_access: bool = True
    """Commands are confined, and protected paths and links are checked, before any rule."""
    owns_rule_file: bool = False
    """The runtime writes the saved rules from a copy in its memory, and reads only plain UTF-8."""
    reports_mode: bool = True
    """The loaded app says which permissions mode is in force."""
    tracks_threads: bool = True
    """Each thread names the process that runs it, and the runtime lists the requests that wait."""
    stores_answers_first: bool = True
    """An answer is stored before its call starts, so a request that still waits never ran."""
    keeps_plain_runs: bool = True
    """A thread holds the input and output of routes that are no agents."""
    streams_nested_errors: bool = True
    """An event is sent when a subagent's tool throws."""
    guards_port: bool = True
    """The port refuses the machine's other users."""
    vouches_for_outputs: bool = True
    """A receipt marks each tool output that the runtime itself saved."""
    pins_workspace_name: bool = True
    """Memories stay under the app's first name when its folder is renamed."""
    memory_transactions: bool = True
    """A custom memory store may offer `rows`, `find` and `apply`."""


TRAITS: dict[AppKind, Traits] = {
    "python": Traits(config_name="b4.config.py"),
    "langgraph": Traits(config_name="langgraph.json", lists_graphs=True, expands_env=True),
    "node": Traits(
        config_name="b4.config.ts",
        run_by_b4=True,
        env_syntax="node",
        dialect="prefix",
        guards_access=False,
        owns_rule_file=True,
        reports_mode=False,
        tracks_threads=False,
        stores_answers_first=False,
        keeps_plain_runs=False,
        streams_nested_errors=False,
        guards_port=False,
        vouches_for_outputs=False,
        pins_workspace_name=False,
        memory_transactions=False,
    ),
}

NO_RULES_FOR_GRAPHS = (
    "Rules govern a B4 agent's tools, and a LangGraph project's graphs run their own. "
    "To be asked first, call interrupt() or add HumanInTheLoopMiddleware."
)
