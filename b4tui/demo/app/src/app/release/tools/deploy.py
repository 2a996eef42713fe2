from datetime import UTC, datetime
from typing import Literal

from ..shop import WORKSPACE


def deploy(environment: Literal["staging", "production"]) -> dict[str, str]:
    """Deploy the current version. In this sample, that adds a line to deployments.txt."""
    version = (WORKSPACE / "VERSION").read_text(encoding="utf-8-sig").strip()
    record = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC  {version}  {environment}"
    with (WORKSPACE / "deployments.txt").open("a", encoding="utf-8") as file:
        print(record, file=file)
    return {"version": version, "environment": environment, "record": record}
