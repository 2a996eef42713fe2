"""What `check` advises when a model's package is not installed."""

from b4tui.console.config.app_check import _environment
from b4tui.core.app.description import AppDescription
from b4tui.core.app.folder import App


def test_the_finding_gives_the_command(tmp_path):
    description = AppDescription((), {}, tmp_path / ".env", missing_packages=("langchain-ollama",))
    [finding] = _environment(App(tmp_path), description, [], {}, {})
    assert ".venv/bin/python -m pip install langchain-ollama" in str(finding)
