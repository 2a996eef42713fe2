"""Evaluating an app's config with the env file loaded, though the config itself names that file."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from b4tui.core.app.folder import PYTHON_CONFIG, App
from b4tui.core.config import Config, ConfigError, parse_config
from b4tui.core.config.langgraph_project import LangGraphProject
from b4tui.core.env.env_file import env_path, read_env_file
from b4tui.core.errors import AppError
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.loading.instance_checks import check_instances


@dataclass(frozen=True)
class EvaluatedConfig:
    config: Config
    env_file: Path
    importer: AppImporter
    project: LangGraphProject | None = None


def evaluate_config(app: App, env_file: Path | None) -> EvaluatedConfig:
    """Leaves the env file's variables in `os.environ`, except those that were set already."""
    if env_file is not None:
        env_file = env_path(app, env_file)
        if not env_file.exists():
            raise AppError(f"There is no env file {env_file}. Check the path given to --env-file.")
    if app.traits.lists_graphs:
        return _read_project(app, env_file)
    expected = env_file or env_file_in_source(app)
    exported = _export(app, expected)
    evaluated = _evaluate(app, expected)
    actual = env_file or env_path(app, evaluated.config.env)
    if actual == expected:
        return evaluated
    # The name was computed, so the config has seen the wrong file's values.
    for name in exported:
        os.environ.pop(name, None)
    _export(app, actual)
    return _evaluate(app, actual)


def config_fault(app: App, error: ConfigError) -> AppError:
    """The error, at the line of its key where the source spells that out."""
    line, _ = _locate(app, error.path)
    return AppError(str(error), PYTHON_CONFIG, line)


def _read_project(app: App, env_file: Path | None) -> EvaluatedConfig:
    """A LangGraph project has the default config, but for its env file."""
    project = LangGraphProject.read(app)
    env_file = env_file or env_path(app, project.env_file)
    _export(app, env_file)
    config = parse_config({"env": project.env_file})
    return EvaluatedConfig(config, env_file, AppImporter(app.root, project.folders), project)


def _export(app: App, env_file: Path) -> list[str]:
    if app.deployed and env_file != app.config_file:  # A `langgraph.json` may hold the variables.
        return []
    fresh = {k: v for k, v in read_env_file(app, env_file).items() if k not in os.environ}
    os.environ.update(fresh)
    return list(fresh)


def _evaluate(app: App, env_file: Path) -> EvaluatedConfig:
    importer = AppImporter(app.root)
    module = importer.import_file(app.config_file)
    if not hasattr(module, "config"):
        raise AppError("This file must define `config`, such as `config = {}`.", PYTHON_CONFIG)
    try:
        config = parse_config(module.config)
        check_instances(config)
        if config.sandbox is not None:
            from b4tui.runtime.sandboxes.settings import check_sandbox

            check_sandbox(app, config, config.sandbox)
        return EvaluatedConfig(config, env_file, importer)
    except ConfigError as error:
        raise config_fault(app, error) from error


def env_file_in_source(app: App) -> Path:
    if app.traits.lists_graphs:
        with suppress(AppError):  # Evaluating the file reports it.
            return env_path(app, LangGraphProject.read(app).env_file)
        return env_path(app)
    match _locate(app, ["env"]):
        case _, ast.Constant(value=str(name)):
            return env_path(app, name)
    return env_path(app)


def _locate(app: App, path: Sequence[str]) -> tuple[int | None, ast.expr | None]:
    """The line of the deepest key of `path` in the dict literal, and the value if all are there."""
    try:
        statements = ast.parse(app.config_file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return None, None  # Evaluating the file reports it.
    line, node = None, None
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name("config")]) | ast.AnnAssign(ast.Name("config")):
                line, node = statement.lineno, statement.value
    for wanted in path:
        entries = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
        node = None
        for key, value in entries:
            if isinstance(key, ast.Constant) and key.value == wanted:
                line, node = key.lineno, value
    return line, node
