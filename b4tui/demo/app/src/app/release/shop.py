"""Where the tools find the shop's files."""

from pathlib import Path

WORKSPACE = Path(__file__).parents[3] / "workspace"
