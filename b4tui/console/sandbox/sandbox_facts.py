"""Whether an app's threads have sandboxes, and a sandbox's limits in words."""

from __future__ import annotations

from b4tui.client.errors import ClientError
from b4tui.console.session.services import Services
from b4tui.core.app.description import value_at
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.quantities import countdown
from b4tui.protocol.messages import as_object
from b4tui.protocol.sandboxes import SandboxInfo

NO_THREAD = "This thread has not run yet. Its first run makes its sandbox."


def sandbox_block(services: Services) -> JsonObject:
    """The `sandbox` block of the app's config. Empty if it has none, or is not known."""
    description = services.connection.description
    return as_object(value_at(description.config, "sandbox")) if description else {}


def may_have_sandbox(services: Services) -> bool:
    """Whether the app has sandboxes, or is a bare server, which must be asked."""
    return services.target.app is None or bool(sandbox_block(services))


async def ask_for_sandbox(services: Services, thread_id: str) -> SandboxInfo | None:
    """The thread's sandbox, or None if the runtime does not report one, as B4 never does."""
    try:
        return await (await services.connection.client()).sandbox(thread_id)
    except ClientError:
        return None


def sandbox_limits(services: Services, info: SandboxInfo | None) -> list[str]:
    """Short phrases, the most important first. Empty if the thread is known to have no sandbox.

    Without the runtime's report they are the config's, which a thread's resolver may narrow.
    """
    if info is not None:
        return [
            *(["its files are lost"] if info.state == "lost" else []),
            *_phrases(info.network == "allow", info.timeout_ms, info.memory_mb, info.cpus),
            f"{info.pids_limit:,} processes",
            *([f"{info.disk_gb:g} GB of disk"] if info.disk_gb else []),
            info.image or info.provider,
        ]
    if not (block := sandbox_block(services)):
        return []
    is_b4 = services.target.traits.run_by_b4
    mode = value_at(block, "network", "mode") or ("allow" if is_b4 else "deny")
    given = (value_at(block, "resources", key) for key in ("timeoutMs", "memoryMb", "cpus"))
    timeout_ms, memory_mb, cpus = (n if isinstance(n, int | float) else None for n in given)
    unlimited = ["no time limit"] if is_b4 and not timeout_ms else []
    return [*_phrases(mode != "deny", timeout_ms, memory_mb, cpus), *unlimited]


def _phrases(
    network: bool, timeout_ms: float | None, memory_mb: float | None, cpus: float | None
) -> list[str]:
    phrases = (
        "with network" if network else "no network",
        f"{countdown(timeout_ms / 1000)} a command" if timeout_ms else "",
        f"{memory_mb:,g} MB" if memory_mb else "",
        f"{cpus:g} CPU" if cpus else "",
    )
    return [phrase for phrase in phrases if phrase]
