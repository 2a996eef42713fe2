"""The registry that fits an app's stores."""

from __future__ import annotations

import sys
from functools import partial

from b4tui.runtime.loading.app_loader import LoadedApp
from b4tui.runtime.runners.agent.checkpoints import Checkpoints
from b4tui.runtime.runs.registry import LocalRunRegistry, RunRegistry
from b4tui.runtime.runs.thread_workspaces import ThreadWorkspaces


def open_registry(
    loaded: LoadedApp, checkpoints: Checkpoints, workspaces: ThreadWorkspaces
) -> RunRegistry:
    """The Postgres registry if the threads or their histories are there, or else the local one."""
    # An app with a Postgres store has imported this. The others must not pay for psycopg.
    if "b4tui.sdk.postgres" not in sys.modules:
        return LocalRunRegistry()
    from b4tui.runtime.memory.langgraph_store import LangGraphStore
    from b4tui.runtime.memory.user_store import UserStore
    from b4tui.runtime.runs.local_state import LocalState
    from b4tui.runtime.runs.postgres_registry import PostgresRunRegistry
    from b4tui.sdk.postgres import PostgresCheckpointer, PostgresThreadStore
    from b4tui.sdk.postgres.database import require_claim

    if isinstance(saver := loaded.config.checkpointer, PostgresCheckpointer):
        pool = saver.pool
    elif isinstance(loaded.threads, PostgresThreadStore):
        pool = loaded.threads.pool
        checkpoints.before_write = require_claim  # Another saver's transactions are its own.
    else:
        return LocalRunRegistry()
    registry = PostgresRunRegistry(pool, LocalState.of(loaded))
    assert isinstance(loaded.store, LangGraphStore | UserStore)
    loaded.store.before_use = partial(
        registry.require_one_folder,
        "The LangGraph store is a file in .b4/, which the app's other replicas cannot see. "
        "Keep this data in Postgres, or run one replica.",
    )
    loaded.rules.before_saving_to_file = partial(
        registry.require_one_folder,
        "A saved rule would be in .b4/, which the app's other replicas cannot see. "
        'Answer "once", or set permissions.store to a PostgresPermissionStore.',
    )
    if loaded.config.sandbox is None:
        workspace = workspaces.of("")
        workspace.offloader.before_save = registry.require_one_workspace
        if loaded.config.backends.filesystem is None:
            workspace.before_write = registry.require_one_workspace
    registry.open()
    return registry
