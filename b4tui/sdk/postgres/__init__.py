"""An app's stores on Postgres, over one connection pool. Making them connects to nothing."""

from b4tui.core.errors import StoreError

try:
    import langgraph.checkpoint.postgres  # noqa: F401  (it imports psycopg and its pool)
except ImportError as error:
    raise StoreError(
        "The Postgres stores need an extra. In the app's environment, run: "
        "pip install 'b4tui[postgres]'"
    ) from error

from b4tui.sdk.postgres.checkpoints import PostgresCheckpointer
from b4tui.sdk.postgres.grants import PostgresGrantStore
from b4tui.sdk.postgres.memory import PostgresMemoryStore
from b4tui.sdk.postgres.permissions import PostgresPermissionStore
from b4tui.sdk.postgres.pool import create_pool
from b4tui.sdk.postgres.threads import PostgresThreadStore

__all__ = [
    "PostgresCheckpointer",
    "PostgresGrantStore",
    "PostgresMemoryStore",
    "PostgresPermissionStore",
    "PostgresThreadStore",
    "create_pool",
]
