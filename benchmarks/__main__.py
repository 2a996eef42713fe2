"""Run the benchmarks, or those that are named, and print their figures as Markdown tables."""

import os
import sys
import tempfile
from importlib import import_module

from benchmarks.table import HEADING

GROUPS = (
    "screen",
    "wide",
    "reloads",
    "node_reloads",
    "runtime",
    "serving",
    "commands",
    "sandbox",
    "history",
    "replicas",
    "model_calls",
    "panels",
    "endurance",
    "memory",
    "recall",
    "vectors",
    "thread_search",
    "outputs",
    "evals",
    "features",
)

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(GROUPS):
        sys.exit(f"Name some of: {', '.join(GROUPS)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program has its bytecode.
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"HOME": home, "B4_TELEMETRY_DISABLED": "1"}
        os.environ |= {f"XDG_{kind}_HOME": home for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
        for group in sys.argv[1:] or GROUPS:
            print(f"\n### {group}\n\n{HEADING}", flush=True)
            for figure in import_module(f"benchmarks.{group}").figures():
                print(figure, flush=True)
