"""An app's stores on Postgres, over one connection pool. Making them connects to nothing."""

from b4tui.core.errors import StoreError

try:
    import langgraph.checkpoint.postgres  # noqa: F401  (it imports psycopg and its pool)
except ImportError as error:
    from b4tui.core.app.install_command import install_extra

    raise StoreError(
        f"The Postgres stores need an extra. Run: {install_extra('postgres')}"
    ) from error

from b4tui.sdk.postgres.checkpoints import PostgresCheckpointer
from b4tui.sdk.postgres.client_tools import PostgresClientToolCallStore
from b4tui.sdk.postgres.grants import PostgresGrantStore
from b4tui.sdk.postgres.memory import PostgresMemoryStore
from b4tui.sdk.postgres.permissions import PostgresPermissionStore
from b4tui.sdk.postgres.pool import create_pool
from b4tui.sdk.postgres.threads import PostgresThreadStore

__all__ = [
    "PostgresCheckpointer",
    "PostgresClientToolCallStore",
    "PostgresGrantStore",
    "PostgresMemoryStore",
    "PostgresPermissionStore",
    "PostgresThreadStore",
    "create_pool",
]
