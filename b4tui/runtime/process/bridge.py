"""The bridge: evaluates an app as the runtime would, reports it, and calls its custom stores."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from b4tui.core.app.description import AppDescription, Fault, value_at
from b4tui.core.app.folder import App
from b4tui.core.config import ConfigError
from b4tui.core.env.env_file import DEFAULT_ENV_FILE, env_path
from b4tui.core.errors import AppError
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.config_file import evaluate_config
from b4tui.runtime.loading.describe import describe, describe_config, stores_in, written_config
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.memory.distiller import Distiller
from b4tui.runtime.process.lazy_libraries import defer_unused_modules
from b4tui.runtime.process.supervisor_channel import SupervisorChannel
from b4tui.runtime.store_calls import forward


def main() -> NoReturn:
    defer_unused_modules()
    channel = SupervisorChannel()
    with channel.loading(channel.receive()) as (app, env_file):
        config, description = _read(app, env_file)
    channel.report(description)
    stores = stores_in(config) | {"distiller": Distiller(config, description.env_file)}
    # One loop for every call, since a store's connections belong to the loop that opened them.
    with asyncio.Runner() as runner:
        while True:
            call = channel.receive()
            try:
                store = stores[call["store"]]
                value = runner.run(forward(call["store"], store, call["method"], call["arguments"]))
                channel.send("returned", value=value)
            except Exception as error:
                channel.send("raised", message=f"{type(error).__name__}: {error}")


def _read(app: App, env_file: Path | None) -> tuple[Any, AppDescription]:
    try:
        loaded = load_app(app, env_file, keep_broken=True)
    except AppError as error:
        config = _config_alone(app, env_file)
        name = value_at(config, "env")
        env_file = env_path(app, env_file or (name if isinstance(name, str) else DEFAULT_ENV_FILE))
        fault = Fault(error.message, error.file, error.line)
        return config, replace(describe_config(app, config, env_file), fault=fault)
    loaded.mcp_servers.refresh()  # So that `check` reports the servers as they are now.
    description = describe(loaded)
    if loaded.config.sandbox is not None:
        from b4tui.runtime.sandboxes.settings import preflight

        found = preflight(app, loaded.config, loaded.config.sandbox)
        description = replace(description, findings=(*description.findings, *found))
    return written_config(loaded.config), description


def _config_alone(app: App, env_file: Path | None) -> Any:
    """The config of an app that does not load. Raises `AppError` if even that has no value."""
    if app.traits.lists_graphs:
        return written_config(evaluate_config(app, env_file).config)
    try:
        importer = evaluate_config(app, env_file).importer
    except AppError as error:
        if not isinstance(error.__cause__, ConfigError):
            raise
        importer = AppImporter(app.root)
    return importer.import_file(app.config_file).config


if __name__ == "__main__":
    main()
