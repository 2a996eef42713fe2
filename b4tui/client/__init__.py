"""The Agent Protocol over HTTP: the console's only way to the wire."""

import sys

# httpx imports its own command line if it can, with Click and much of Rich: 3 MB that go unused.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
